package serialization

import (
	"bytes"
	"encoding"
	"reflect"
	"sync"
	"time"
	"unsafe"

	"google.golang.org/protobuf/proto"
)

var (
	registered sync.Map // reflect.Type to body

	protoMessageType = reflect.TypeFor[proto.Message]()
	timeType         = reflect.TypeFor[time.Time]()
)

// Register sets how T is written wherever it occurs, as a tuple or inside one.
// Encode appends to buf; decode may keep data. A zero T is not passed to encode
// unless it is in a list or behind a pointer. Call Register before building the
// topology, typically from an init function. A later call replaces an earlier one.
func Register[T any](encode func(buf []byte, v T) ([]byte, error), decode func(data []byte) (T, error)) {
	registered.Store(reflect.TypeFor[T](), body{
		put: func(buf []byte, p unsafe.Pointer, _ int) ([]byte, error) {
			// Given only the spare room, an encoder that returns a buffer of its own loses nothing.
			data, err := encode(buf[len(buf):], *(*T)(p))
			return append(buf, data...), err
		},
		get: func(data []byte, p unsafe.Pointer, _ reading) (err error) {
			*(*T)(p), err = decode(bytes.Clone(data))
			return err
		},
	})
}

// opaqueBody finds the body of a type that is not taken apart field by field.
// isMessage says that the body is itself a protobuf message.
func opaqueBody(t reflect.Type) (b body, isMessage, ok bool) {
	if custom, found := registered.Load(t); found {
		return custom.(body), false, true
	}
	switch {
	case t == timeType:
		return timeBody(), true, true
	case isProtoMessage(t) && knowsItsSchema(t):
		return protoBody(t), true, true
	}
	b, ok = marshalerBody(t)
	return b, false, ok
}

// isProtoMessage is false for a struct that merely embeds a message, whose other fields would be lost.
func isProtoMessage(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer && t.Implements(protoMessageType) && !embeds(t.Elem(), protoMessageType)
}

// knowsItsSchema is false for a dynamic message, which cannot be decoded from its Go type alone.
func knowsItsSchema(message reflect.Type) bool {
	return reflect.New(message.Elem()).Interface().(proto.Message).ProtoReflect().Descriptor() != nil
}

func embeds(t, methods reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if f.Anonymous && (f.Type.Implements(methods) || reflect.PointerTo(f.Type).Implements(methods)) {
			return true
		}
	}
	return false
}

func protoBody(t reflect.Type) body {
	return body{
		put: func(buf []byte, p unsafe.Pointer, _ int) ([]byte, error) {
			return proto.MarshalOptions{}.MarshalAppend(buf, valueAt(t, p).Interface().(proto.Message))
		},
		get: func(data []byte, p unsafe.Pointer, _ reading) error {
			m := valueAt(t, p)
			if m.IsNil() {
				m.Set(reflect.New(t.Elem()))
			}
			// The library's own depth limit holds here, since it would have encoded past maxDepth.
			return proto.UnmarshalOptions{Merge: true}.Unmarshal(data, m.Interface().(proto.Message))
		},
	}
}

// timestamp is google.protobuf.Timestamp with the zone's offset added.
type timestamp struct {
	Seconds       uint64
	Nanos         uint32
	OffsetSeconds int32
}

func timeBody() body {
	c := compiler{messages: map[reflect.Type]*message{}}
	plain, _ := c.structBody(reflect.TypeFor[timestamp]()) // three integers always compile
	return body{
		put: func(buf []byte, p unsafe.Pointer, depth int) ([]byte, error) {
			t := *(*time.Time)(p)
			_, offset := t.Zone()
			return plain.put(buf, unsafe.Pointer(&timestamp{uint64(t.Unix()), uint32(t.Nanosecond()), int32(offset)}), depth)
		},
		get: func(data []byte, p unsafe.Pointer, r reading) error {
			var stamp timestamp
			if err := plain.get(data, unsafe.Pointer(&stamp), r); err != nil {
				return err
			}
			zone := time.UTC
			if stamp.OffsetSeconds != 0 {
				zone = time.FixedZone("", int(stamp.OffsetSeconds))
			}
			*(*time.Time)(p) = time.Unix(int64(stamp.Seconds), int64(stamp.Nanos)).In(zone)
			return nil
		},
	}
}

type binaryForm interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

type textForm interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

// marshalerBody serves structs that hide their fields but marshal themselves, such as netip.Addr.
func marshalerBody(t reflect.Type) (body, bool) {
	if !hasHiddenField(t) {
		return body{}, false
	}
	if b, ok := formBody(t, binaryForm.MarshalBinary, binaryForm.UnmarshalBinary); ok {
		return b, true
	}
	return formBody(t, textForm.MarshalText, textForm.UnmarshalText)
}

func formBody[Form any](t reflect.Type, marshal func(Form) ([]byte, error), unmarshal func(Form, []byte) error) (body, bool) {
	form := reflect.TypeFor[Form]()
	return body{
		put: func(buf []byte, p unsafe.Pointer, _ int) ([]byte, error) {
			data, err := marshal(reflect.NewAt(t, p).Interface().(Form))
			return append(buf, data...), err
		},
		get: func(data []byte, p unsafe.Pointer, _ reading) error {
			return unmarshal(reflect.NewAt(t, p).Interface().(Form), data)
		},
	}, reflect.PointerTo(t).Implements(form) && !embeds(t, form)
}

func hasHiddenField(t reflect.Type) bool {
	if t.Kind() != reflect.Struct {
		return false
	}
	for f := range t.Fields() {
		if !f.IsExported() {
			return true
		}
	}
	return false
}
