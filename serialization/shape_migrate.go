package serialization

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
)

// Migration returns what turns the encoding of a value of one shape into that of another,
// or nil if the old bytes serve as they are.
//
// Fields are matched by name, at any depth, so they may be added, reordered and removed. A struct
// that loses one field and gains a similar one must say in a tag whether that is a rename,
// `gale:",was=Old"`, or a drop, `gale:",drops=Old"`. A number may become one that holds all of
// its values, and an array may grow. Any other change is an error that names the field.
func Migration(from, to Shape) (convert func([]byte) ([]byte, error), err error) {
	m, whole, err := migrate(from, to, inValue)
	if err != nil || !m.changed {
		return nil, err
	}
	return func(data []byte) ([]byte, error) { return whole.rewrite(make([]byte, 0, len(data)), data, 0) }, nil
}

// SameKey returns an error unless keys of the two shapes have the same bytes and the same hash,
// which leaves only declared renames and widened integers.
func SameKey(from, to Shape) error {
	_, _, err := migrate(from, to, inKey)
	return err
}

// A role is what a value is used as, which limits how it may change.
type role int

const (
	inValue  role = iota
	inMapKey      // without one of its fields, two keys could become one
	inKey
)

type structPair struct {
	from, to int
	role     role
}

type migrator struct {
	begun   map[structPair]*renumbering
	changed bool
}

// spot is where in a type the migrator is.
type spot struct {
	path string
	role role
}

func (s spot) field(name string) spot {
	if s.path != "" {
		name = s.path + "." + name
	}
	return spot{name, s.role}
}

func (s spot) errorf(format string, args ...any) error {
	subject := "the type"
	if s.path != "" {
		subject = "field " + s.path
	}
	return fmt.Errorf("%s %s", subject, fmt.Sprintf(format, args...))
}

func migrate(fromShape, toShape Shape, r role) (*migrator, *renumbering, error) {
	from, err := fromShape.parse()
	if err != nil {
		return nil, nil, err
	}
	to, err := toShape.parse()
	if err != nil {
		return nil, nil, err
	}
	m := &migrator{begun: map[structPair]*renumbering{}}
	if from.Kind == formStruct && to.Kind == formStruct {
		whole, err := m.structs(from, to, spot{role: r})
		return m, whole, err
	}
	inner, err := m.field(from, to, spot{role: r})
	return m, boxed(inner), err
}

func (m *migrator) field(from, to *form, at spot) (rewriter, error) {
	if !fits(from, to, at.role) {
		return nil, at.errorf("was %s and is now %s", from, to)
	}
	switch from.Kind {
	case formStruct:
		fields, err := m.structs(from, to, at)
		return fields.nested, err
	case formPointer, formList:
		inner, err := m.field(from.Elem, to.Elem, at)
		if from.Elem.isRepeated() {
			inner = boxed(inner).nested
		}
		return inner, err
	case formArray:
		element, err := m.field(from.Elem, to.Elem, at)
		return (&renumbering{others: element}).nested, err
	case formMap:
		key, err := m.field(from.Key, to.Key, spot{at.path, max(at.role, inMapKey)})
		if err != nil {
			return nil, err
		}
		value, err := m.field(from.Elem, to.Elem, at)
		return (&renumbering{moves: map[protowire.Number]move{1: {1, key}, 2: {2, value}}}).nested, err
	}
	if sameBits(from, to) {
		return copyField, nil
	}
	m.changed = true
	return widen(from, to), nil
}

// fits reports whether every value of one form has a place in another, leaving structs' fields aside.
func fits(from, to *form, r role) bool {
	switch {
	case from.Kind != to.Kind:
		wider := from.Kind == formUint && to.Kind == formInt || from.isInteger() && to.Kind == formFloat
		return r != inKey && wider && from.Bits < to.Bits
	case r == inKey && (!sameBits(from, to) || from.Len != to.Len):
		return false
	}
	switch from.Kind {
	case formOpaque:
		return from.Name == to.Name && from.Encoding == to.Encoding
	case formByteArray:
		return from.Len == to.Len
	case formArray, formPointer, formList:
		return from.Len <= to.Len && fits(from.Elem, to.Elem, r)
	case formMap:
		return fits(from.Key, to.Key, r) && fits(from.Elem, to.Elem, r)
	}
	return from.Bits <= to.Bits
}

func sameBits(from, to *form) bool {
	return from.Kind == to.Kind && from.Encoding == to.Encoding && from.wire() == to.wire()
}

func (m *migrator) structs(from, to *form, at spot) (*renumbering, error) {
	pair := structPair{from.Struct, to.Struct, at.role}
	if begun, ok := m.begun[pair]; ok {
		return begun, nil
	}
	r := &renumbering{moves: map[protowire.Number]move{}}
	m.begun[pair] = r
	successors, err := matchFields(from, to, at)
	if err != nil {
		return nil, err
	}
	for i, old := range from.fields {
		j := successors[i]
		switch {
		case j < 0 && at.role != inValue:
			return nil, at.field(old.Name).errorf("(%s) was removed from a key", old.Type)
		case j < 0:
			m.changed = true // left in, its bytes would be read into the next field to take its number
			continue
		case at.role == inKey && (i != j || old.Number != to.fields[j].Number):
			return nil, at.field(old.Name).errorf("(%s) was moved within a key", old.Type)
		}
		inner, err := m.field(old.Type, to.fields[j].Type, at.field(to.fields[j].Name))
		if err != nil {
			return nil, err
		}
		m.changed = m.changed || old.Number != to.fields[j].Number
		r.moves[old.Number] = move{to.fields[j].Number, inner}
	}
	if at.role == inKey && len(to.fields) > len(from.fields) {
		added := to.fields[len(from.fields)]
		return nil, at.field(added.Name).errorf("(%s) was added to a key", added.Type)
	}
	return r, nil
}
