package keyed

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/gale-stream/gale/topology/decimal"
	"github.com/gale-stream/gale/topology/tuple"
)

// joinKey is a [key] in which text stands as the value that it spells, so that a CSV cell meets its equal in JSON.
// Texts such as "7" and "007" then share a key, and sameTexts keeps them apart.
type joinKey string

// KeyHash returns the hash that the join's grouping gives the key's values.
func (k joinKey) KeyHash() uint64 {
	value := spelledValue(key(k).value()) // the first release stored text as it was
	hash, _ := valueHash.Hash(&value)     // every value of a key has one
	return hash
}

// spelledValue returns the number, boolean or time that a text spells, and one form for all equal numbers.
func spelledValue(value any) any {
	switch v := value.(type) {
	case string:
		if spelled := readCell(v); spelled != nil {
			return spelled
		}
	case json.Number:
		if d, ok := decimal.Of(v); ok {
			return d.Value()
		}
	case []any:
		list := make([]any, len(v))
		for i := range v {
			list[i] = spelledValue(v[i])
		}
		return list
	}
	return value
}

func readCell(text string) any {
	text = strings.TrimSpace(text)
	if d, ok := decimal.Parse(text); ok {
		return d.Value()
	}
	switch {
	case strings.EqualFold(text, "true"):
		return true
	case strings.EqualFold(text, "false"):
		return false
	case len(text) >= len("2006-01-02") && text[4] == '-' && text[7] == '-':
		if at, ok := tuple.Time(text); ok && at.UTC().Year() >= 0 && at.UTC().Year() <= 9999 {
			return at
		}
	}
	return nil
}

// joinKey is for a tuple of which key has made no error.
func (by keyFields) joinKey(t tuple.Tuple) joinKey {
	values := make([]any, len(by))
	for i, field := range by {
		values[i] = spelledValue(t.Get(field))
	}
	var whole any = values
	if len(by) == 1 {
		whole = values[0]
	}
	k, _ := keyOf(whole)
	return joinKey(k)
}

// hasNull counts empty text too, since that is how a CSV file writes a null.
func (by keyFields) hasNull(t tuple.Tuple) bool {
	return slices.ContainsFunc(by, func(field string) bool {
		value := t.Get(field)
		return value == nil || value == ""
	})
}

// sameTexts returns a test that two tuples with one joinKey are equal wherever both have text.
func sameTexts(leftKey, rightKey keyFields) func(left, right tuple.Tuple) bool {
	return func(left, right tuple.Tuple) bool {
		for i := range leftKey {
			if textsDiffer(left.Get(leftKey[i]), right.Get(rightKey[i])) {
				return false
			}
		}
		return true
	}
}

func textsDiffer(a, b any) bool {
	switch x := a.(type) {
	case string:
		y, isText := b.(string)
		return isText && x != y
	case []any:
		y, _ := b.([]any)
		return !slices.EqualFunc(x, y, func(a, b any) bool { return !textsDiffer(a, b) })
	}
	return false
}
