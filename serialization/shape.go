package serialization

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Shape describes the wire form of a type, in JSON. It is stored beside encoded values,
// so that they can be printed without the type, or carried over to a later version of it.
type Shape string

const shapeVersion = 1

// The kinds and encodings are stored, so they never change.
const (
	formBool      = "bool"
	formInt       = "int"
	formUint      = "uint"
	formFloat     = "float"
	formString    = "string"
	formBytes     = "bytes"
	formByteArray = "bytearray"
	formTime      = "time"
	formStruct    = "struct"
	formArray     = "array"
	formPointer   = "pointer"
	formList      = "list"
	formMap       = "map"
	formOpaque    = "opaque"

	// Only protobuf messages have integers with an encoding.
	encodingPlain = "plain"
	encodingFixed = "fixed"

	encodingRegistered = "registered"
	encodingBinary     = "binary"
	encodingText       = "text"
)

// outline is a parsed Shape. Structs are in a table, so that they can refer to themselves.
type outline struct {
	Version int           `json:"version"`
	Type    *form         `json:"type"`
	Structs [][]formField `json:"structs,omitempty"`
}

// form is the wire form of one type.
type form struct {
	Kind     string `json:"kind"`
	Bits     int    `json:"bits,omitempty"`
	Len      int    `json:"len,omitempty"`
	Encoding string `json:"encoding,omitempty"`
	Name     string `json:"name,omitempty"`   // of an opaque type
	Struct   int    `json:"struct,omitempty"` // the place in the table, counted from 1
	Key      *form  `json:"key,omitempty"`
	Elem     *form  `json:"elem,omitempty"`

	fields []formField // of a struct, from the table
}

type formField struct {
	Name   string           `json:"name"`
	Number protowire.Number `json:"number"`
	Type   *form            `json:"type"`
	// Was and Drops are the declarations in the field's tag.
	Was   []string `json:"was,omitempty"`
	Drops []string `json:"drops,omitempty"`
	// Protobuf says that the field is a protobuf message's, so its number identifies it.
	Protobuf bool `json:"protobuf,omitempty"`
}

func (s Shape) parse() (*form, error) {
	var o outline
	if err := json.Unmarshal([]byte(s), &o); err != nil {
		return nil, fmt.Errorf("the description of a type is malformed: %w", err)
	}
	if o.Version != shapeVersion {
		return nil, fmt.Errorf("the description of a type has version %d, and this release reads version %d", o.Version, shapeVersion)
	}
	sound := o.link(o.Type)
	for _, f := range slices.Concat(o.Structs...) {
		sound = sound && f.Number.IsValid() && o.link(f.Type)
	}
	if !sound {
		return nil, errors.New("the description of a type is malformed")
	}
	return o.Type, nil
}

// link gives structs their fields, and reports whether f is well formed.
func (o *outline) link(f *form) bool {
	if f == nil || f.Len < 0 || f.Len > MaxTupleBytes {
		return false
	}
	switch f.Kind {
	case formBool, formString, formBytes, formByteArray, formTime, formOpaque:
		return true
	case formInt, formUint, formFloat:
		return slices.Contains([]int{8, 16, 32, 64}, f.Bits)
	case formArray, formPointer, formList:
		return o.link(f.Elem)
	case formMap:
		return o.link(f.Key) && o.link(f.Elem)
	case formStruct:
		if f.Struct >= 1 && f.Struct <= len(o.Structs) {
			f.fields = o.Structs[f.Struct-1]
			return true
		}
	}
	return false
}

func (f *form) String() string {
	switch f.Kind {
	case formInt, formUint, formFloat:
		if f.Encoding != "" {
			return fmt.Sprintf("%s%d (protobuf, %s)", f.Kind, f.Bits, f.Encoding)
		}
		return fmt.Sprint(f.Kind, f.Bits)
	case formBytes:
		return "[]byte"
	case formByteArray:
		return fmt.Sprintf("[%d]byte", f.Len)
	case formTime:
		return "time.Time"
	case formArray:
		return fmt.Sprintf("[%d]%s", f.Len, f.Elem)
	case formPointer:
		return "*" + f.Elem.String()
	case formList:
		return "[]" + f.Elem.String()
	case formMap:
		return fmt.Sprintf("map[%s]%s", f.Key, f.Elem)
	case formOpaque:
		return fmt.Sprintf("%s (%s form)", f.Name, f.Encoding)
	}
	return f.Kind
}

func (f *form) isInteger() bool { return f.Kind == formInt || f.Kind == formUint }

// isMessage reports whether a tuple of this form is written as it is, not as field 1 of a box.
func (f *form) isMessage() bool { return f.Kind == formStruct || f.Kind == formTime }

// isRepeated reports whether the form needs a box in a list or behind a pointer.
func (f *form) isRepeated() bool { return f.Kind == formList || f.Kind == formMap }

func (f *form) wire() protowire.Type {
	switch fixed := f.Kind == formFloat || f.Encoding == encodingFixed; {
	case fixed && f.Bits == 32:
		return protowire.Fixed32Type
	case fixed:
		return protowire.Fixed64Type
	case f.isInteger(), f.Kind == formBool:
		return protowire.VarintType
	}
	return protowire.BytesType
}

// signed returns the value of an integer's bits. That of a uint64 wraps around.
func (f *form) signed(bits uint64) int64 {
	switch {
	case f.Kind == formUint:
		return int64(bits)
	case f.Encoding == "":
		return protowire.DecodeZigZag(bits)
	case f.Bits == 32:
		return int64(int32(bits))
	}
	return int64(bits)
}

// eachField calls visit with every field of a message, in the order written.
func eachField(data []byte, depth int, visit func(protowire.Number, wireValue) error) error {
	if depth > protowire.DefaultRecursionLimit { // a protobuf message may go past maxDepth
		return errTooDeep
	}
	for len(data) > 0 {
		tag, wire, n := protowire.ConsumeTag(data)
		if n < 0 {
			return protowire.ParseError(n)
		}
		v, rest, err := consumeValue(data[n:], wire)
		if err == nil {
			err = visit(tag, v)
		}
		if err != nil {
			return err
		}
		data = rest
	}
	return nil
}

// eachPacked calls visit with every number in a packed list.
func eachPacked(packed []byte, wire protowire.Type, visit func(wireValue)) error {
	for len(packed) > 0 {
		v, rest, err := consumeValue(packed, wire)
		if err != nil {
			return err
		}
		visit(v)
		packed = rest
	}
	return nil
}
