// Package structs converts between Go values and the values that tuples hold, for the typed forms of the connectors.
// Each type is examined once, when the topology is built.
//
// Fields are named as encoding/json names them. Numbers keep every digit, and one that does not fit is an error.
package structs

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/decimal"
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
	decimalType  = reflect.TypeFor[decimal.Decimal]()
	numberType   = reflect.TypeFor[json.Number]()
)

// field is an exported field of a struct, or of a struct that it embeds.
type field struct {
	name                        string
	index                       []int
	typ                         reflect.Type
	omitEmpty, omitZero, quoted bool
}

// isOptional reports whether the field's zero value is left out, so that it may come back missing or null.
func (f *field) isOptional() bool { return f.omitEmpty || f.omitZero }

// fieldsOf lists a struct's fields in order. A field hides those of its name that are embedded more deeply.
func fieldsOf(t reflect.Type) ([]field, error) {
	all, err := appendFields(nil, t, nil)
	if err != nil {
		return nil, err
	}
	var visible []field
	for _, f := range all {
		hides := func(other field) bool { return other.name == f.name && len(other.index) < len(f.index) }
		if slices.ContainsFunc(all, hides) {
			continue
		}
		if slices.ContainsFunc(visible, func(other field) bool { return other.name == f.name }) {
			return nil, fmt.Errorf("%v has two fields named %q", t, f.name)
		}
		visible = append(visible, f)
	}
	if len(visible) == 0 && t.NumField() > 0 {
		return nil, fmt.Errorf("%v has no exported fields", t)
	}
	return visible, nil
}

func appendFields(fields []field, t reflect.Type, parent []int) (_ []field, err error) {
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		parts := strings.Split(tag, ",")
		index := slices.Concat(parent, f.Index)
		isFlattened := f.Anonymous && parts[0] == "" && f.Type != timeType && f.Type != decimalType
		switch {
		case tag == "-":
		case isFlattened && f.Type.Kind() == reflect.Pointer:
			return nil, fmt.Errorf("%v embeds the pointer %v; embed the value, or give the field a name", t, f.Type)
		case isFlattened && f.Type.Kind() == reflect.Struct:
			if fields, err = appendFields(fields, f.Type, index); err != nil {
				return nil, err
			}
		case f.IsExported():
			fields = append(fields, field{
				name:      cmp.Or(parts[0], f.Name),
				index:     index,
				typ:       f.Type,
				omitEmpty: slices.Contains(parts[1:], "omitempty"),
				omitZero:  slices.Contains(parts[1:], "omitzero"),
				quoted:    slices.Contains(parts[1:], "string"),
			})
		}
	}
	return fields, nil
}

// topFields returns the fields of T, which may be a pointer to a struct. Any other type has none.
func topFields[T any]() ([]field, error) {
	if t := withoutPointer(reflect.TypeFor[T]()); t.Kind() == reflect.Struct && t != timeType && t != decimalType {
		return fieldsOf(t)
	}
	return nil, nil
}

func withoutPointer(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// Names returns the names of T's fields, in the form of a stream's declared fields. It returns nil only for an invalid
// struct, whose error [NewEncoder] and [NewDecoder] give.
func Names[T any]() []string {
	fields, err := topFields[T]()
	if err != nil {
		return nil
	}
	names := []string{}
	for _, f := range fields {
		names = append(names, f.name)
	}
	return names
}

// GoPath returns the Go name of one of the fields that [Names] lists, after those of any structs that embed it. A name
// such as shop.id refers to a nested field. It returns any other name as it is.
func GoPath[T any](name string) string { return goPath(withoutPointer(reflect.TypeFor[T]()), name) }

func goPath(t reflect.Type, name string) string {
	if t.Kind() != reflect.Struct {
		return name
	}
	fields, _ := fieldsOf(t)
	i := slices.IndexFunc(fields, func(f field) bool { return f.name == name })
	if i < 0 {
		i = slices.IndexFunc(fields, func(f field) bool { return strings.HasPrefix(name, f.name+".") })
	}
	if i < 0 {
		return name
	}
	var path []string
	for depth := range fields[i].index {
		path = append(path, t.FieldByIndex(fields[i].index[:depth+1]).Name)
	}
	if rest, isNested := strings.CutPrefix(name, fields[i].name+"."); isNested {
		path = append(path, goPath(withoutPointer(fields[i].typ), rest))
	}
	return strings.Join(path, ".")
}

// CheckStruct returns an error unless T is a struct with fields, or a pointer to one.
func CheckStruct[T any]() error {
	fields, err := topFields[T]()
	if err == nil && len(fields) == 0 {
		return fmt.Errorf("%v is not a struct with exported fields", reflect.TypeFor[T]())
	}
	return err
}

// CheckScalar returns an error if T has a field of that name which can never be a number or a time.
func CheckScalar[T any](name string) error {
	fields, _ := topFields[T]()
	for _, f := range fields {
		t := withoutPointer(f.typ)
		if f.name != name || marshalerOf(t) != nil {
			continue
		}
		kinds := []reflect.Kind{reflect.Bool, reflect.Struct, reflect.Map, reflect.Slice, reflect.Array}
		if slices.Contains(kinds, t.Kind()) {
			return fmt.Errorf("field %q is a %v, which is not a number", name, f.typ)
		}
	}
	return nil
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

func errUnsupported(t reflect.Type) error {
	return fmt.Errorf("a %v cannot be stored; to skip a field, tag it with json:\"-\"", t)
}

func inField(name string, err error) error { return fmt.Errorf("field %q: %w", name, err) }
