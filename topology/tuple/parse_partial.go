package tuple

import (
	"bytes"
	"unicode/utf8"

	"github.com/gale-stream/gale/topology/internal/scan"
)

// Project makes [Parser.Object] return partial tuples where it can, or with nil whole ones again. It checks all of the
// input either way. It is not for users; see [Projection].
func (p *Parser) Project(projection *Projection) { p.project(projection, false) }

// ProjectInPlace is like Project, but partial tuples refer to the parser's input and not to a copy. That input must
// then never change. It is not for users.
func (p *Parser) ProjectInPlace(projection *Projection) { p.project(projection, true) }

func (p *Parser) project(projection *Projection, inPlace bool) {
	if projection != p.projection || inPlace != p.slab.inPlace {
		*p = Parser{projection: projection, slab: Slab{inPlace: inPlace}}
	}
}

// partialRecord is [Parser.record] with a projection.
func (p *Parser) partialRecord(data []byte) (_ Tuple, ok bool) {
	text := p.slab.Begin(p.projection, data)
	isPlain, isCanonical := scan.IsPlain(data), true
	for i, at := 0, 0; ; i++ {
		if i >= len(p.members) || !p.members[i].leads(data[at:]) {
			if i > 0 && scan.EndsObject(data[at:]) {
				t := p.slab.End()
				t.undecoded().isCanonical = isCanonical && at+len("}") == len(data)
				return t, true
			}
			if !p.learnMember(i, data[at:]) {
				return nil, false
			}
		}
		m := &p.members[i]
		at += len(m.lead)
		isCanonical = isCanonical && m.isCanonical

		if size := plainStringLength(data[at:], isPlain); size > 0 {
			if !m.isSkipped {
				p.slab.AddString(m.name, text[at+1:at+size-1])
			}
			at += size
			continue
		}
		if n, size := shortInteger(data[at:]); size > 0 {
			if !m.isSkipped {
				p.slab.AddInteger(m.name, n)
			}
			at += size
			continue
		}

		size := p.addOtherValue(m, data[at:])
		if size < 0 {
			return nil, false
		}
		isCanonical = isCanonical && isCanonicalValue(data[at:at+size])
		at += size
	}
}

// addOtherValue decodes or skips the value with which text begins. It returns the length that memberValue would.
func (p *Parser) addOtherValue(m *knownMember, text []byte) (size int) {
	if !m.isSkipped {
		value, size := p.memberValue(text)
		p.slab.Add(m.name, value)
		return size
	}
	size = scan.ValueLength(text)
	if size < 0 || !utf8.Valid(text[:size]) {
		return -1
	}
	if brackets := bytes.Count(text[:size], []byte("[")) + bytes.Count(text[:size], []byte("{")); brackets >= maxDepth {
		_, size = p.memberValue(text) // it may be nested too deeply
	}
	return size
}

// isCanonicalValue reports whether a valid value is certain to be written as it was read.
func isCanonicalValue(text []byte) bool {
	switch text[0] {
	case 't', 'f', 'n':
		return true
	case '"':
		return bytes.IndexByte(text, '\\') < 0
	case '{', '[':
		return len(text) == len("{}")
	}
	digits := bytes.TrimPrefix(text, []byte("-"))
	if len(text) > maxShortDecimal || bytes.ContainsAny(text, "eE") {
		return false
	}
	if bytes.IndexByte(text, '.') < 0 {
		return digits[0] != '0'
	}
	// Trailing zeros are dropped, and a very small number gets an exponent.
	return digits[len(digits)-1] != '0' && !bytes.HasPrefix(digits, []byte("0.00000"))
}
