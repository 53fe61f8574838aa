package serialization

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/zeebo/xxh3"
)

// Key hashes some of the named fields of T. The hash depends on the values
// alone: it is the same in every process and release, and the same for 7 as an
// int, a uint8, a float64 or a json.Number.
type Key[T any] struct {
	fields []namedField
	// direct is String or Int64 when the key is one such value, found at offset.
	direct reflect.Kind
	offset uintptr
	// dynamic has the names of the fields if T is [Dynamic].
	dynamic []string
	// convert, if set, is applied to each of their values.
	convert func(any) any
}

// NewKey compiles the key made of the named fields, in that order. A type
// without fields, such as string, takes no names and is its own key.
// A name such as Shop.ID is that of a nested field.
func NewKey[T any](names ...string) (*Key[T], error) {
	if isDynamic[T]() {
		return newDynamicKey[T](names)
	}
	t := reflect.TypeFor[T]()
	known := namedFields(t)
	k := &Key[T]{}
	if len(names) == 0 {
		if len(known) > 0 {
			return nil, fmt.Errorf("no field is named; %s", describeFields(t, known))
		}
		k.fields = []namedField{{name: t.String(), typ: t}}
	}
	for _, name := range names {
		field, ok := findField(t, name)
		if !ok {
			return nil, fmt.Errorf("unknown field %q; %s", name, describeFields(t, known))
		}
		k.fields = append(k.fields, field)
	}
	for _, f := range k.fields {
		if bad := unhashablePart(f.typ, map[reflect.Type]bool{}); bad != nil {
			return nil, fmt.Errorf("field %s cannot be a key: %s has no stable hash", f.name, bad)
		}
	}
	if len(k.fields) == 1 {
		k.direct, k.offset = directAccess(t, k.fields[0].index)
	}
	return k, nil
}

// findField follows a name such as Shop.ID into structs, unless a field has that very name.
func findField(t reflect.Type, name string) (namedField, bool) {
	known := namedFields(t)
	if i := slices.IndexFunc(known, func(f namedField) bool { return f.name == name }); i >= 0 {
		return known[i], true
	}
	for _, outer := range known {
		rest, nested := strings.CutPrefix(name, outer.name+".")
		if !nested {
			continue
		}
		if inner, ok := findField(outer.typ, rest); ok {
			return namedField{name, inner.typ, slices.Concat(outer.index, inner.index)}, true
		}
	}
	return namedField{}, false
}

// Hash returns the hash of v's key. It fails only on what NewKey cannot see,
// such as a map inside an interface.
func (k *Key[T]) Hash(v *T) (uint64, error) {
	switch p := unsafe.Add(unsafe.Pointer(v), k.offset); k.direct {
	case reflect.String:
		return xxh3.HashString(*(*string)(p)), nil
	case reflect.Int64:
		return hashInt(*(*int64)(p)), nil
	}
	if k.dynamic != nil {
		return hashDynamic(any(v).(Dynamic), k.dynamic, k.convert)
	}
	tuple := reflect.ValueOf(v).Elem()
	if len(k.fields) == 1 {
		return hashValue(k.fields[0].in(tuple), 0)
	}
	return hashList(len(k.fields), func(i int) (uint64, error) { return hashValue(k.fields[i].in(tuple), 0) })
}

func directAccess(t reflect.Type, index []int) (kind reflect.Kind, offset uintptr) {
	for _, i := range index {
		if t.Kind() != reflect.Struct {
			return reflect.Invalid, 0
		}
		offset, t = offset+t.Field(i).Offset, t.Field(i).Type
	}
	switch {
	case t.Kind() == reflect.String && t != jsonNumberType:
		return reflect.String, offset
	case t.Kind() == reflect.Int64, t.Kind() == reflect.Int && t.Size() == 8:
		return reflect.Int64, offset
	}
	return reflect.Invalid, 0
}

func unhashablePart(t reflect.Type, seen map[reflect.Type]bool) reflect.Type {
	if seen[t] || t == timeType || isTextKey(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Map, reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return t
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return unhashablePart(t.Elem(), seen)
	case reflect.Struct:
		if len(namedFields(t)) == 0 && t.NumField() > 0 {
			return t
		}
		for _, f := range namedFields(t) {
			if bad := unhashablePart(f.typ, seen); bad != nil {
				return bad
			}
		}
	}
	return nil
}

type namedField struct {
	name  string
	typ   reflect.Type
	index []int
}

// in returns the field of a tuple, or the zero Value if a nil pointer is in the way.
func (f namedField) in(tuple reflect.Value) reflect.Value {
	for _, i := range f.index {
		if tuple = reflect.Indirect(tuple); !tuple.IsValid() {
			break
		}
		tuple = tuple.Field(i)
	}
	return tuple
}

var fieldsByType sync.Map // reflect.Type to []namedField

// namedFields lists the exported fields of a struct or of a pointer to one, promoted fields included.
func namedFields(t reflect.Type) []namedField {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	if cached, ok := fieldsByType.Load(t); ok {
		return cached.([]namedField)
	}
	var fields []namedField
	for _, f := range reflect.VisibleFields(t) {
		if name := parseTag(f).name; f.IsExported() && !leftOut(t, f.Index) {
			fields = append(fields, namedField{name, f.Type, f.Index})
		}
	}
	fieldsByType.Store(t, fields)
	return fields
}

// leftOut reports whether a field, or an embedded struct that it is promoted from, is not serialized.
func leftOut(t reflect.Type, index []int) bool {
	for i := range index {
		if isSkipped(t.FieldByIndex(index[:i+1])) {
			return true
		}
	}
	return false
}

func describeFields(t reflect.Type, fields []namedField) string {
	if len(fields) == 0 {
		return fmt.Sprintf("%s has no fields, so name none and the whole value is the key", t)
	}
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return fmt.Sprintf("the fields of %s are %s", t, strings.Join(names, ", "))
}
