package serialization

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// ShapeOf describes T, and is empty if [For] refuses T. The names of Go types are no part
// of it, except for types that encode themselves, of which nothing else is known.
func ShapeOf[T any]() Shape {
	d := describer{compiler: compiler{messages: map[reflect.Type]*message{}}, places: map[any]int{}}
	t := reflect.TypeFor[T]()
	if _, err := d.compiler.tuple(t); err != nil {
		return ""
	}
	root := d.goType(t)
	text, _ := json.Marshal(outline{shapeVersion, root, d.structs}) // plain data always marshals
	return Shape(text)
}

type describer struct {
	compiler compiler // knows the names and numbers of every struct's fields
	structs  [][]formField
	places   map[any]int
}

func (d *describer) goType(t reflect.Type) *form {
	if _, isMessage, ok := opaqueBody(t); ok {
		return d.opaque(t, isMessage)
	}
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		return &form{Kind: formInt, Bits: t.Bits()}
	case zero.CanUint():
		return &form{Kind: formUint, Bits: t.Bits()}
	case zero.CanFloat():
		return &form{Kind: formFloat, Bits: t.Bits()}
	}
	switch t.Kind() {
	case reflect.Bool:
		return &form{Kind: formBool}
	case reflect.String:
		return &form{Kind: formString}
	case reflect.Pointer:
		return &form{Kind: formPointer, Elem: d.goType(t.Elem())}
	case reflect.Map:
		return &form{Kind: formMap, Key: d.goType(t.Key()), Elem: d.goType(t.Elem())}
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint8 {
			return &form{Kind: formBytes}
		}
		return &form{Kind: formList, Elem: d.goType(t.Elem())}
	case reflect.Array:
		if t.Elem().Kind() == reflect.Uint8 {
			return &form{Kind: formByteArray, Len: t.Len()}
		}
		return &form{Kind: formArray, Len: t.Len(), Elem: d.goType(t.Elem())}
	default:
		return d.enter(t, func() []formField { return d.goFields(t) })
	}
}

func (d *describer) goFields(t reflect.Type) []formField {
	fields := []formField{}
	for f := range t.Fields() {
		if isSkipped(f) {
			continue
		}
		m := d.compiler.messages[t].members[len(fields)]
		if slices.ContainsFunc(fields, func(other formField) bool { return other.Name == m.name }) {
			m.name = fmt.Sprintf("%s#%d", m.name, m.tag) // tags can give two fields one name
		}
		tag := parseTag(f)
		fields = append(fields, formField{Name: m.name, Number: m.tag, Type: d.goType(f.Type), Was: tag.was, Drops: tag.drops})
	}
	return fields
}

// enter puts a struct in the table, unless it is there.
func (d *describer) enter(identity any, fields func() []formField) *form {
	place, begun := d.places[identity]
	if !begun {
		d.structs = append(d.structs, nil)
		place = len(d.structs)
		d.places[identity] = place
		described := fields()
		d.structs[place-1] = described
	}
	return &form{Kind: formStruct, Struct: place}
}

func (d *describer) opaque(t reflect.Type, isMessage bool) *form {
	switch {
	case isMessage && t == timeType:
		return &form{Kind: formTime}
	case isMessage:
		return d.protoMessage(reflect.New(t.Elem()).Interface().(proto.Message).ProtoReflect().Descriptor())
	}
	f := &form{Kind: formOpaque, Name: t.String(), Encoding: encodingText}
	if _, found := registered.Load(t); found {
		f.Encoding = encodingRegistered
	} else if _, ok := formBody(t, binaryForm.MarshalBinary, binaryForm.UnmarshalBinary); ok {
		f.Encoding = encodingBinary
	}
	return f
}

func (d *describer) protoMessage(m protoreflect.MessageDescriptor) *form {
	return d.enter(m.FullName(), func() []formField {
		fields := make([]formField, m.Fields().Len())
		for i := range fields {
			f := m.Fields().Get(i)
			fields[i] = formField{Name: string(f.Name()), Number: f.Number(), Type: d.protoField(f), Protobuf: true}
		}
		return fields
	})
}

func (d *describer) protoField(f protoreflect.FieldDescriptor) *form {
	if f.IsMap() {
		return &form{Kind: formMap, Key: d.protoField(f.MapKey()), Elem: d.protoField(f.MapValue())}
	}
	value := new(protoScalars[f.Kind()])
	if f.Message() != nil {
		value = d.protoMessage(f.Message())
	}
	if f.IsList() {
		return &form{Kind: formList, Elem: value}
	}
	return value
}

var protoScalars = map[protoreflect.Kind]form{
	protoreflect.BoolKind:     {Kind: formBool},
	protoreflect.StringKind:   {Kind: formString},
	protoreflect.BytesKind:    {Kind: formBytes},
	protoreflect.FloatKind:    {Kind: formFloat, Bits: 32},
	protoreflect.DoubleKind:   {Kind: formFloat, Bits: 64},
	protoreflect.EnumKind:     {Kind: formInt, Bits: 32, Encoding: encodingPlain},
	protoreflect.Int32Kind:    {Kind: formInt, Bits: 32, Encoding: encodingPlain},
	protoreflect.Int64Kind:    {Kind: formInt, Bits: 64, Encoding: encodingPlain},
	protoreflect.Sint32Kind:   {Kind: formInt, Bits: 32},
	protoreflect.Sint64Kind:   {Kind: formInt, Bits: 64},
	protoreflect.Sfixed32Kind: {Kind: formInt, Bits: 32, Encoding: encodingFixed},
	protoreflect.Sfixed64Kind: {Kind: formInt, Bits: 64, Encoding: encodingFixed},
	protoreflect.Uint32Kind:   {Kind: formUint, Bits: 32},
	protoreflect.Uint64Kind:   {Kind: formUint, Bits: 64},
	protoreflect.Fixed32Kind:  {Kind: formUint, Bits: 32, Encoding: encodingFixed},
	protoreflect.Fixed64Kind:  {Kind: formUint, Bits: 64, Encoding: encodingFixed},
}
