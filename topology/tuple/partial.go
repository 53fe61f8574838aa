package tuple

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

// A partial tuple has the fields of a [Projection], and before them a hidden one with the record's text. Nothing is
// lost: encoding the tuple, listing its names or looking up another field decodes the text.
//
// Its memory belongs to a [Slab], which it shares with the neighbouring records. So a bolt that takes partial tuples
// must call Expanded before it ranges over the fields, and Expanded, Packed or Detach before it keeps or emits any
// part of one.

// hiddenField is the name of a partial tuple's first field. It is not UTF-8, so no JSON object has it.
const hiddenField = "\xff"

// undecoded is the value of the hidden field.
type undecoded struct {
	// text is a record that has been found valid.
	text string
	// projection is nil in a packed tuple.
	projection *Projection
	// nanos, unless it is zero, is the projection's time field in Unix nanoseconds.
	nanos int64
	// first and length identify the tuple that was made from the text. One that differs from it is a copy, or longer.
	first  *Field
	length int32
	// isCanonical is set if [Tuple.AppendJSON] would write that tuple exactly as text.
	isCanonical bool
	// isDerived is set if the tuple has all its fields, but shares the memory of a partial one. The text then only
	// counts towards its footprint.
	isDerived bool
}

// fromShortRecord is the hidden value of all tuples that are derived from a record of at most maxSharedBytes.
var fromShortRecord = &undecoded{isDerived: true}

// undecoded returns nil unless the tuple is partial.
func (t Tuple) undecoded() *undecoded {
	if len(t) == 0 {
		return nil
	}
	u, _ := t[0].Value.(*undecoded)
	return u
}

// isOriginal reports whether t is the tuple that was made from the text, with no field changed or added.
func (u *undecoded) isOriginal(t Tuple) bool { return &t[0] == u.first && len(t) == int(u.length) }

// isJSONOf reports whether the text is JSON, and says all that t does.
func (u *undecoded) isJSONOf(t Tuple) bool {
	return u.isOriginal(t) && (u.projection == nil || u.projection.decodeText == nil)
}

// IsPartial reports whether some of the tuple's fields have yet to be decoded. It is not for users.
func (t Tuple) IsPartial() bool { return t.undecoded() != nil }

// Expanded returns a partial tuple with all its fields, in memory of its own. Any other tuple is returned as it is.
// It is not for users, who never get partial tuples.
func (t Tuple) Expanded() Tuple {
	if u := t.undecoded(); u != nil {
		return u.expand(t)
	}
	return t
}

// allFields is Expanded for a caller that keeps nothing.
func (t Tuple) allFields() Tuple {
	if u := t.undecoded(); u != nil && u.isDerived {
		return t[1:]
	}
	return t.Expanded()
}

// expand decodes the text, and then applies the fields of t, which may have been changed or added to.
func (u *undecoded) expand(t Tuple) Tuple {
	if u.isDerived {
		whole := slices.Clone(t[1:])
		whole.Detach()
		return whole
	}

	var whole Tuple
	if u.projection != nil {
		u.projection.credit.Add(creditPerExpansion)
	}
	if u.projection != nil && u.projection.decodeText != nil {
		whole = u.projection.decodeText(u.text)
	} else {
		whole, _ = parseObject(u.text) // it is valid
	}
	if u.isJSONOf(t) {
		return whole
	}

	for _, f := range t[1:] {
		f.Value = detached(f.Value)
		if i := whole.Index(f.Name); i >= 0 {
			whole[i] = f
		} else {
			whole = append(whole, f)
		}
	}
	return whole
}

var parsers = sync.Pool{New: func() any { return new(Parser) }}

func parseObject(text string) (Tuple, error) {
	parser := parsers.Get().(*Parser)
	defer parsers.Put(parser)
	return parser.Object(unsafe.Slice(unsafe.StringData(text), len(text))) //nolint:gosec // the parser only reads
}

// Packed returns the same tuple in memory of its own, in the form that is cheapest to keep and to store. For a JSON
// record that is its text alone, so reading any field decodes all of them. It is not for users.
func (t Tuple) Packed() Tuple {
	u := t.undecoded()
	if u == nil || !u.isJSONOf(t) {
		return t.Expanded()
	}
	if u.projection != nil {
		u.projection.credit.Add(creditPerPacking)
	}
	return pack(strings.Clone(u.text))
}

// pack returns the partial tuple that has only the text of a valid JSON object.
func pack(text string) Tuple {
	packed := new(struct {
		fields [1]Field
		undecoded
	})
	packed.fields[0] = Field{hiddenField, &packed.undecoded}
	packed.undecoded = undecoded{text: text, first: &packed.fields[0], length: 1}
	return packed.fields[:]
}

// Detach replaces the values of a new tuple, which may have come from partial tuples, with copies. It is not for users.
func (t Tuple) Detach() {
	for i := range t {
		t[i].Value = detached(t[i].Value)
	}
}

// detached returns a value that shares no memory with a slab. The value must not be nested too deeply.
func detached(value any) any {
	switch v := value.(type) {
	case string:
		return strings.Clone(v)
	case json.Number:
		return json.Number(strings.Clone(string(v)))
	case int64:
		return v // Converting it again gives it memory of its own.
	case []any:
		list := make([]any, len(v))
		for i := range v {
			list[i] = detached(v[i])
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(v))
		for name, element := range v {
			object[strings.Clone(name)] = detached(element)
		}
		return object
	}
	return value
}
