package tuple

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode/utf8"

	"github.com/gale-stream/gale/topology/internal/boxed"
	"github.com/gale-stream/gale/topology/internal/scan"
)

// This file is the fast path of [Parser.Object]. It reports no errors: it declines whatever is malformed or unusual,
// and the general parser then reads the same bytes.

const (
	// maxSharedBytes is the size of the largest object whose strings are slices of one copy of it. It bounds the memory
	// that a single string can keep alive.
	maxSharedBytes = 1024
	// maxKnownMembers bounds the search for a repeated name.
	maxKnownMembers = 256
	// maxIntegerDigits is how many digits always fit an int64.
	maxIntegerDigits = 18
	// leadWordBytes is the size of knownMember.words.
	leadWordBytes = 16
)

// knownMember is a member of the previous object. The next object probably has it in the same place.
type knownMember struct {
	name string
	// lead is the text between the previous value and this one, such as `,"price":`.
	lead string
	// words has a short lead, which is faster to compare in this form, and masks has the bits that belong to it.
	words, masks [2]uint64
	// isSkipped is set if the parser's projection leaves the member out.
	isSkipped bool
	// isCanonical is set if the lead has no white space, as when a tuple is written.
	isCanonical bool
}

// record parses an object that has at least one member and no repeated name.
func (p *Parser) record(data []byte) (_ Tuple, ok bool) {
	if p.projection != nil {
		return p.partialRecord(data)
	}
	t := make(Tuple, 0, p.fieldCount)
	var shared string
	var boxes boxed.Strings
	textCount := 0
	isPlain := scan.IsPlain(data)
	for i, at := 0, 0; ; i++ {
		if i >= len(p.members) || !p.members[i].leads(data[at:]) {
			if i > 0 && scan.EndsObject(data[at:]) {
				p.fieldCount, p.textCount = len(t), textCount
				return t, true
			}
			if !p.learnMember(i, data[at:]) {
				return nil, false
			}
		}
		m := &p.members[i]
		at += len(m.lead)

		var value any
		size := plainStringLength(data[at:], isPlain)
		switch {
		case size == 0:
			value, size = p.memberValue(data[at:])
		case len(data) > maxSharedBytes:
			value = string(data[at+1 : at+size-1])
		default:
			if shared == "" {
				shared = string(data)
			}
			if textCount == 0 {
				boxes = make(boxed.Strings, 0, p.textCount)
			}
			textCount++
			value = boxes.Box(shared[at+1 : at+size-1])
		}
		if size < 0 {
			return nil, false
		}
		at += size
		t = append(t, Field{m.name, value})
	}
}

// leads reports whether text begins with the member's lead, and a value directly after it.
func (m *knownMember) leads(text []byte) bool {
	size := len(m.lead)
	if size > leadWordBytes || len(text) <= leadWordBytes {
		return len(text) > size && string(text[:size]) == m.lead && text[size] > ' '
	}
	first, second := binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[8:])
	return first&m.masks[0] == m.words[0] && second&m.masks[1] == m.words[1] && text[size] > ' '
}

// wordsOf returns the first leadWordBytes of text, padded with zeros.
func wordsOf(text []byte) [2]uint64 {
	var padded [leadWordBytes]byte
	copy(padded[:], text)
	return [2]uint64{binary.LittleEndian.Uint64(padded[:]), binary.LittleEndian.Uint64(padded[8:])}
}

// learnMember makes the member with which text begins the known member i, and forgets the later ones.
func (p *Parser) learnMember(i int, text []byte) bool {
	name, valueAt := scan.NextMember(text, i == 0)
	if valueAt < 0 || valueAt == len(text) || i >= maxKnownMembers {
		return false
	}
	isRepeated := slices.ContainsFunc(p.members[:i], func(m knownMember) bool { return m.name == string(name) })
	if isRepeated || bytes.IndexByte(name, '\\') >= 0 || !utf8.Valid(name) {
		return false
	}
	m := knownMember{lead: string(text[:valueAt])}
	m.words, m.masks = wordsOf(text[:valueAt]), wordsOf(bytes.Repeat([]byte{0xff}, min(valueAt, leadWordBytes)))
	nameAt := bytes.IndexByte(text, '"') + 1
	m.name = m.lead[nameAt : nameAt+len(name)]
	m.isSkipped = p.projection != nil && !p.projection.Includes(m.name)
	m.isCanonical = len(m.lead) == len(m.name)+len(`,"":`)
	p.members = append(p.members[:i], m)
	return true
}

// plainStringLength returns the length, with its quotes, of a string that begins text and is ASCII without escapes.
// It returns 0 for any other value. isPlain is the result of scan.IsPlain for the record.
func plainStringLength(text []byte, isPlain bool) int {
	if text[0] != '"' {
		return 0
	}
	var end int
	if isPlain {
		end = 1 + bytes.IndexByte(text[1:], '"')
	} else {
		end = 1 + scan.PlainLength(text[1:])
	}
	if end == 0 || end == len(text) || text[end] != '"' {
		return 0
	}
	return end + 1
}

// memberValue returns the value with which text begins, and its length, which is -1 if it cannot be read.
func (p *Parser) memberValue(text []byte) (value any, size int) {
	if n, size := shortInteger(text); size > 0 {
		return n, size
	}
	size = scan.ValueLength(text)
	switch {
	case size < 0:
		return nil, -1
	case text[0] == '-' || text[0]-'0' <= 9:
		return parseNumber(text[:size]), size
	}
	p.decoder.ResetBytes(text[:size])
	value, err := readValue(&p.decoder, 1)
	if err != nil || !utf8.Valid(text[:size]) {
		return nil, -1
	}
	return value, size
}

// shortInteger reads a number that begins text, has only digits and fits an int64. For any other value the size is 0.
func shortInteger(text []byte) (n int64, size int) {
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			n = n*10 + int64(c-'0')
		case c == '.', c|0x20 == 'e', i > maxIntegerDigits, i > 1 && text[0] == '0':
			return 0, 0
		default:
			return n, i
		}
	}
	return 0, 0
}
