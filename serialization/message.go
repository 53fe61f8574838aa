package serialization

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// message is a run of Go memory written as numbered protobuf fields.
type message struct {
	members []member
	byTag   map[protowire.Number]int
}

type member struct {
	name   string
	tag    protowire.Number
	offset uintptr
	coder  *coder
}

func (m *message) add(f member) {
	if m.byTag == nil {
		m.byTag = map[protowire.Number]int{}
	}
	m.byTag[f.tag] = len(m.members)
	m.members = append(m.members, f)
}

func (m *message) find(tag protowire.Number) *member {
	if i := int(tag) - 1; i < len(m.members) && m.members[i].tag == tag {
		return &m.members[i]
	}
	if i, ok := m.byTag[tag]; ok {
		return &m.members[i]
	}
	return nil
}

func (m *message) put(buf []byte, p unsafe.Pointer, depth int) (_ []byte, err error) {
	for i := range m.members {
		f := &m.members[i]
		if f.coder == stringCoder && f.tag < 16 { // a short string in a low-numbered field is most of what most tuples hold
			if s := *(*string)(unsafe.Add(p, f.offset)); s != "" && len(s) < 0x80 {
				buf = append(append(buf, byte(f.tag)<<3|byte(protowire.BytesType), byte(len(s))), s...)
				continue
			}
		} else if f.coder.isWord && *(*uint64)(unsafe.Add(p, f.offset)) == 0 {
			continue
		}
		if buf, err = f.coder.put(buf, f.tag, unsafe.Add(p, f.offset), false, depth); err != nil {
			return nil, f.blame(err)
		}
	}
	return buf, nil
}

func (m *message) get(data []byte, p unsafe.Pointer, r reading) error {
	for len(data) > 0 {
		// The same shortcut as in put.
		if i := int(data[0]>>3) - 1; len(data) > 1 && data[0]|data[1] < 0x80 && data[0]&7 == byte(protowire.BytesType) && uint(i) < uint(len(m.members)) {
			if f, end := &m.members[i], 2+int(data[1]); f.coder == stringCoder && int(f.tag) == i+1 && end <= len(data) {
				*(*string)(unsafe.Add(p, f.offset)), data = r.slab.copyString(data[2:end]), data[end:]
				continue
			}
		}
		tag, wire, n := protowire.ConsumeTag(data)
		if n < 0 {
			return protowire.ParseError(n)
		}
		v, rest, err := consumeValue(data[n:], wire)
		if err != nil {
			return err
		}
		data = rest
		f := m.find(tag)
		if f == nil {
			continue
		}
		if packed := f.coder.repeated && wire == protowire.BytesType; wire != f.coder.wire && !packed {
			return f.blame(fmt.Errorf("has wire type %d, not %d", wire, f.coder.wire))
		}
		if err := f.coder.get(v, unsafe.Add(p, f.offset), r); err != nil {
			return f.blame(err)
		}
	}
	return nil
}

func (f *member) blame(err error) error {
	if errors.Is(err, errTooDeep) {
		return err
	}
	return fmt.Errorf("field %s: %w", f.name, err)
}

func (c *compiler) structBody(t reflect.Type) (body, error) {
	m, begun := c.messages[t]
	if !begun {
		m = &message{}
		c.messages[t] = m
		if err := checkDeclarations(t); err != nil {
			return body{}, err
		}
		for i := range t.NumField() {
			if err := c.addMember(m, t.Field(i)); err != nil {
				return body{}, fmt.Errorf("field %s: %w", t.Field(i).Name, err)
			}
		}
	}
	return body{m.put, m.get}, nil
}

func (c *compiler) addMember(m *message, f reflect.StructField) error {
	if isSkipped(f) {
		return nil
	}
	parsed := parseTag(f)
	name, digits := parsed.name, parsed.number
	if embedded := f.Anonymous && f.Type.Kind() == reflect.Struct; !f.IsExported() && !embedded {
		return errors.New("it is unexported and would be lost between workers; export it, tag it `gale:\"-\"` or use serialization.Register")
	}
	if _, err := strconv.Atoi(name); err == nil && digits == "" {
		return fmt.Errorf("its tag sets the name, not the number; write `gale:\",%s\"`", name)
	}
	tag := protowire.Number(f.Index[0] + 1)
	if digits != "" {
		n, err := strconv.ParseInt(digits, 10, 32)
		if tag = protowire.Number(n); err != nil || !tag.IsValid() {
			return fmt.Errorf("%q in its tag is not a protobuf field number, was=NAME or drops=NAME", digits)
		}
	}
	if other := m.find(tag); other != nil {
		return fmt.Errorf("its number %d is also that of field %s", tag, other.name)
	}
	inner, err := c.field(f.Type)
	if err != nil {
		return err
	}
	m.add(member{name: name, tag: tag, offset: f.Offset, coder: inner})
	return nil
}
