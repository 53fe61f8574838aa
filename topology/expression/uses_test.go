package expression_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/gale-stream/gale/topology/expression"
)

// The result of each expression is used as a number.
func TestFieldsAreJudgedByTheirPlace(t *testing.T) {
	suffixes := map[expression.Use]string{
		expression.AsNumber: ":number", expression.AsWritten: ":written",
		expression.AsNumber | expression.AsWritten: ":both",
	}
	for source, want := range map[string]string{
		`sku != "" && decimal(a) > 0`:               "a:number sku",
		`len(note) > 0`:                             "note",
		`shop == "x" ? null : a ?? trim(b)`:         "a:number b:number shop",
		`shop + ", " + a`:                           "a shop",
		`decimal(a) > 0 && !(shop contains ".")`:    "a:number shop:written",
		`paid < due && name > "m"`:                  "due:number name paid:number",
		`float(replace(a, ",", "."))`:               "a:written",
		`a != "0,00" && int(a) > 0`:                 "a:both",
		`let x = a; let y = b; decimal(x) * len(y)`: "a:number b",
		`sum([a, $env["b c"]], decimal(#))`:         "a:number b c:number",
		`decimal($env[name])`:                       "name unnamed",
		`date(at).Year() + len(s[1:])`:              "at s",
	} {
		var uses expression.Uses
		uses.AddExpression(source, expression.AsNumber, expression.Uses{})
		var got []string
		for _, field := range slices.Sorted(maps.Keys(uses.Fields)) {
			got = append(got, field+suffixes[uses.Fields[field]])
		}
		if uses.Unnamed {
			got = append(got, "unnamed")
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}
