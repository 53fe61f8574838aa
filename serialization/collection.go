package serialization

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// pointer compiles an optional field: absent when nil, present even when it points to zero.
func (c *compiler) pointer(t reflect.Type) (*coder, error) {
	inner, err := c.single(t.Elem())
	if err != nil {
		return nil, err
	}
	return &coder{
		wire: inner.wire,
		put: func(buf []byte, tag protowire.Number, p unsafe.Pointer, keepZero bool, depth int) ([]byte, error) {
			switch target := *(*unsafe.Pointer)(p); {
			case target != nil:
				return inner.put(buf, tag, target, true, depth)
			case keepZero:
				return nil, errors.New("a nil pointer cannot be written inside a list or behind a pointer")
			default:
				return buf, nil
			}
		},
		get: func(v wireValue, p unsafe.Pointer, r reading) error {
			target := (*unsafe.Pointer)(p)
			if *target == nil { // otherwise this occurrence merges into an earlier one
				*target = reflect.New(t.Elem()).UnsafePointer()
			}
			return inner.get(v, *target, r)
		},
	}, nil
}

// array compiles bytes for [N]byte, and otherwise a message with a field for each element.
func (c *compiler) array(t reflect.Type) (*coder, error) {
	if t.Elem().Kind() == reflect.Uint8 {
		return delimited(body{
			put: func(buf []byte, p unsafe.Pointer, _ int) ([]byte, error) {
				return append(buf, unsafe.Slice((*byte)(p), t.Len())...), nil
			},
			get: func(data []byte, p unsafe.Pointer, _ reading) error {
				if len(data) != t.Len() {
					return fmt.Errorf("%d bytes do not fit %s", len(data), t)
				}
				copy(unsafe.Slice((*byte)(p), t.Len()), data)
				return nil
			},
		}), nil
	}
	inner, err := c.field(t.Elem())
	if err != nil {
		return nil, err
	}
	m := &message{}
	for i := range t.Len() {
		m.add(member{name: strconv.Itoa(i), tag: protowire.Number(i + 1), offset: uintptr(i) * t.Elem().Size(), coder: inner})
	}
	return delimited(body{m.put, m.get}), nil
}

type list struct {
	slice   reflect.Type
	element *coder
}

func (c *compiler) slice(t reflect.Type) (*coder, error) {
	element, err := c.single(t.Elem())
	if err != nil {
		return nil, err
	}
	l := list{t, element}
	return &coder{wire: element.wire, repeated: true, put: l.put, get: l.get}, nil
}

func (l list) put(buf []byte, tag protowire.Number, p unsafe.Pointer, _ bool, depth int) (_ []byte, err error) {
	slice := valueAt(l.slice, p)
	first, stride := slice.UnsafePointer(), int(l.slice.Elem().Size())
	if l.element.bits != nil && slice.Len() > 0 {
		packed, start := beginDelimited(protowire.AppendTag(buf, tag, protowire.BytesType))
		for i := range slice.Len() {
			packed = appendBits(packed, l.element.wire, l.element.bits(unsafe.Add(first, i*stride)))
		}
		return endDelimited(packed, start), nil
	}
	for i := range slice.Len() {
		if buf, err = l.element.put(buf, tag, unsafe.Add(first, i*stride), true, depth); err != nil {
			return nil, err
		}
	}
	return buf, nil
}

func (l list) get(v wireValue, p unsafe.Pointer, r reading) error {
	slice := valueAt(l.slice, p)
	if v.wire == l.element.wire {
		return l.element.get(v, extend(slice), r)
	}
	for packed := v.bytes; len(packed) > 0; {
		next, rest, err := consumeValue(packed, l.element.wire)
		if err != nil {
			return err
		}
		if err := l.element.get(next, extend(slice), r); err != nil {
			return err
		}
		packed = rest
	}
	return nil
}

func extend(slice reflect.Value) unsafe.Pointer {
	slice.Grow(1)
	slice.SetLen(slice.Len() + 1)
	return slice.Index(slice.Len() - 1).Addr().UnsafePointer()
}

// mapping compiles a protobuf map: repeated entries of key and value.
func (c *compiler) mapping(t reflect.Type) (*coder, error) {
	pair := reflect.StructOf([]reflect.StructField{{Name: "Key", Type: t.Key()}, {Name: "Value", Type: t.Elem()}})
	entry, err := c.field(pair)
	if err != nil {
		return nil, err
	}
	return &coder{
		wire: protowire.BytesType, repeated: true,
		put: func(buf []byte, tag protowire.Number, p unsafe.Pointer, _ bool, depth int) (_ []byte, err error) {
			scratch := reflect.New(pair)
			for it := valueAt(t, p).MapRange(); it.Next(); {
				scratch.Elem().Field(0).SetIterKey(it)
				scratch.Elem().Field(1).SetIterValue(it)
				if buf, err = entry.put(buf, tag, scratch.UnsafePointer(), true, depth); err != nil {
					return nil, err
				}
			}
			return buf, nil
		},
		get: func(v wireValue, p unsafe.Pointer, r reading) error {
			scratch := reflect.New(pair)
			if err := entry.get(v, scratch.UnsafePointer(), r); err != nil {
				return err
			}
			m := valueAt(t, p)
			if m.IsNil() {
				m.Set(reflect.MakeMap(t))
			}
			m.SetMapIndex(scratch.Elem().Field(0), scratch.Elem().Field(1))
			return nil
		},
	}, nil
}
