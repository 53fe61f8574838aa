package serialization

import (
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

// KeyFields converts between some named fields of T and a key of type K. That is the type of the one field, or a struct
// with the types of the fields in order.
type KeyFields[T any, K comparable] struct {
	fields []namedField
	// parts has the field of K for each of fields. It is nil if K is the one field's type.
	parts []namedField
	// isDirect is set if the key is a single field that is not behind a pointer. Get then reads it at offset.
	isDirect bool
	offset   uintptr
}

// NewKeyFields takes the names that [NewKey] does.
func NewKeyFields[T any, K comparable](names ...string) (*KeyFields[T, K], error) {
	if isDynamic[T]() {
		return nil, fmt.Errorf("the fields of a %s have no fixed types", reflect.TypeFor[T]())
	}
	key, err := NewKey[T](names...)
	if err != nil {
		return nil, err
	}
	k, keyType := &KeyFields[T, K]{fields: key.fields}, reflect.TypeFor[K]()
	if len(k.fields) == 1 && k.fields[0].typ == keyType {
		k.offset, k.isDirect = offsetOf(reflect.TypeFor[T](), k.fields[0].index)
		return k, nil
	}

	k.parts = namedFields(keyType)
	fits := keyType.Kind() == reflect.Struct && len(k.parts) == len(k.fields)
	var types []string
	for i, f := range k.fields {
		fits = fits && k.parts[i].typ == f.typ
		types = append(types, f.typ.String())
	}
	if !fits {
		return nil, fmt.Errorf("the key has the type %s, and its fields %v have %s",
			keyType, names, strings.Join(types, ", "))
	}
	return k, nil
}

// Get returns the key of v. A field behind a nil pointer counts as zero.
func (k *KeyFields[T, K]) Get(v T) K {
	if k.isDirect {
		return *(*K)(unsafe.Add(unsafe.Pointer(&v), k.offset))
	}
	return k.getByReflection(v)
}

// getByReflection is apart from Get, because its argument escapes to the heap.
func (k *KeyFields[T, K]) getByReflection(v T) (key K) {
	for i, f := range k.fields {
		if value := f.valueIn(reflect.ValueOf(&v).Elem()); value.IsValid() {
			k.part(&key, i).Set(value)
		}
	}
	return key
}

// New returns a T that has only the fields of a key.
func (k *KeyFields[T, K]) New(key K) (v T) {
	for i, f := range k.fields {
		allocatedField(reflect.ValueOf(&v).Elem(), f.index).Set(k.part(&key, i))
	}
	return v
}

func (k *KeyFields[T, K]) part(key *K, i int) reflect.Value {
	if k.parts == nil {
		return reflect.ValueOf(key).Elem()
	}
	return allocatedField(reflect.ValueOf(key).Elem(), k.parts[i].index)
}

// allocatedField returns a nested field, after it has filled the nil pointers on the way.
func allocatedField(v reflect.Value, index []int) reflect.Value {
	for _, i := range index {
		if v.Kind() == reflect.Pointer && v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		v = reflect.Indirect(v).Field(i)
	}
	return v
}

// offsetOf returns the offset of a nested field, unless it is behind a pointer.
func offsetOf(t reflect.Type, index []int) (offset uintptr, ok bool) {
	for _, i := range index {
		if t.Kind() != reflect.Struct {
			return 0, false
		}
		offset += t.Field(i).Offset
		t = t.Field(i).Type
	}
	return offset, true
}

// LeafFields replaces each name of a struct in T with the names of its own fields, as Shop.ID and Shop.Region for Shop.
// It keeps any other name, and that of a struct which is one value, such as a time.
func LeafFields[T any](names []string) (leaves []string) {
	for _, name := range names {
		field, ok := findField(reflect.TypeFor[T](), name)
		if !ok || field.typ.Kind() != reflect.Struct || hasUnexportedField(field.typ) {
			leaves = append(leaves, name)
			continue
		}
		for _, inner := range namedFields(field.typ) {
			if len(inner.index) == 1 { // A promoted field is among those of its embedded struct.
				leaves = append(leaves, LeafFields[T]([]string{name + "." + inner.name})...)
			}
		}
	}
	return leaves
}
