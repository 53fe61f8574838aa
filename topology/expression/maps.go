package expression

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/gale-stream/gale/topology/tuple"
)

// mapListings replace the functions that list a map. The library's order is random, so a record that is processed again
// after a failure would give another result. Each returns the element for one entry.
var mapListings = map[string]func(key, value any) any{
	"keys":    func(key, _ any) any { return key },
	"values":  func(_, value any) any { return value },
	"toPairs": func(key, value any) any { return []any{key, value} },
}

func mapListing(function string) func(object any) any {
	element := mapListings[function]
	return func(object any) any {
		v := reflect.ValueOf(object)
		if v.Kind() != reflect.Map {
			panic(fmt.Errorf("%s() needs a map, not %s", function, describeValue(object)))
		}
		var entries [][2]any
		for key, value := range v.Seq2() {
			entries = append(entries, [2]any{key.Interface(), value.Interface()})
		}
		slices.SortFunc(entries, func(a, b [2]any) int { return compareKeys(a[0], b[0]) })
		list := make([]any, len(entries))
		for i, entry := range entries {
			list[i] = element(entry[0], entry[1])
		}
		return list
	}
}

// compareKeys orders keys of any kind, as groupBy makes them: numbers by value, and then the others by their text.
func compareKeys(a, b any) int {
	switch {
	case isNumber(a) && isNumber(b):
		return compareNumbers(a, b)
	case isNumber(a):
		return -1
	case isNumber(b):
		return 1
	}
	return cmp.Or(strings.Compare(tuple.Text(a), tuple.Text(b)), strings.Compare(tuple.Kind(a), tuple.Kind(b)))
}
