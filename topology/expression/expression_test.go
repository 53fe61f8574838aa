package expression_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/expression"
	"github.com/gale-stream/gale/topology/tuple"
)

var order = tuple.Of(
	"id", int64(9007199254740993), "count", 3, "price", 2.0, "cell", "12", "unit price", 1.5, "date", "2024-03-01",
	"len", 7, "type", "sale", "sum", 1, "tags", []any{"a", "b"}, "sizes", []any{1, 2, 3}, "user",
	map[string]any{"score": 4.0},
	"huge", uint64(math.MaxUint64), "vast", json.Number("123456789012345678901234567890"), "fine",
	json.Number("0.10000000000000000001"),
)

func compile(t testing.TB, source string) *expression.Expression {
	t.Helper()
	e, err := expression.Compile(source, expression.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestValues(t *testing.T) {
	for source, want := range map[string]string{
		`count * price`:                      `6`,
		`6 / 2`:                              `3`,
		`7 / 2`:                              `3.5`,
		`7.5 % 2`:                            `1.5`,
		`2 ** 10`:                            `1024`,
		`1e30 * 10`:                          `1e+31`,
		`[price, user.score, price * 2]`:     `[2.0,4.0,4]`,
		`{a: price ?? 0, b: {c: price / 2}}`: `{"a":2.0,"b":{"c":1}}`,
		`len(tags) + len`:                    `9`,
		`count(sizes, # < count) + sum`:      `3`,
		`sum(sizes) + sum(sizes, # * count)`: `24`,
		`sum([])`:                            `0`,
		`type(type) + type`:                  `"stringsale"`,
		`date(date) + duration("24h")`:       `"2024-03-02T00:00:00Z"`,
		`date(date).Year()`:                  `2024`,
		`int(date(date).Month())`:            `3`,
		`date(date) < now()`:                 `true`,
		`duration("1m") * count`:             `"3m0s"`,
		`$env["unit price"] * 2`:             `3`,
		`$env["co" + "unt"]`:                 `3`,
		`"count" in $env`:                    `true`,
		`absent ?? 5`:                        `5`,
		`absent?.name ?? "none"`:             `"none"`,
		`absent == nil && absent == null`:    `true`,
		`let price = price + 1; price * 2`:   `6`,
		`1 < count + 1 < 5`:                  `true`,
		`count in [1, 3] && count in 1..3`:   `true`,
		`type not in ["a", "b"]`:             `true`,
		`sizes == [1, 2.0, 3]`:               `true`,
		`tags[count - 2]`:                    `"b"`,
		`split("a b", " ")`:                  `["a","b"]`,
		`groupBy(sizes, # % 2)`:              `{"0":[2],"1":[1,3]}`,
		`int(cell) + int(" 1 ") + int(1.9)`:  `14`,
		`float(cell) / 8`:                    `1.5`,
		`[round(2.5), abs(-count), -price]`:  `[3,3,-2]`,
		`[id, id + 2, id / 1, round(id)]`:    `[9007199254740993,9007199254740995,9007199254740993,9007199254740993]`,
		`id == 9007199254740992.0`:           `false`,
		`[huge, huge - 1, huge + 1, -huge]`: `[18446744073709551615,18446744073709551614,` +
			`18446744073709551616,-18446744073709551615]`,
		`huge > 0 && huge != -1`:           `true`,
		`huge == int(string(huge))`:        `true`,
		`[vast, vast % 1000, vast > huge]`: `[123456789012345678901234567890,890,true]`,
		`[fine, fine > 0.1, fine * 10]`:    `[0.10000000000000000001,true,1.0000000000000000001]`,
		`sum([9223372036854775807, 1])`:    `9223372036854775808`,

		`[1.10 + 2.20, 0.3 - 0.1, 19.99 * count, 0.3 / 0.1]`: `[3.3,0.2,59.97,3]`,
		`[0.1 + 0.2 == 0.3, 0.3 % 0.1, sum([0.1, 0.2])]`:     `[true,0,0.3]`,
		`[10 / 3, 10 / 3 * 3, 2 ** 0.5 * 2]`:                 `[3.3333333333333335,10,2.8284271247461903]`,
		`[id / 2, vast / 11]`: `[4503599627370496.5,` +
			`11223344455667788991021324353.636364]`,
		`12345678901234567.89 + 0.01`:                          `12345678901234567.9`,
		`"é" != "" && fine == 0.10000000000000000001`:          `true`,
		`decimal("12345678901234567.89") * 100`:                `1234567890123456789`,
		`[round(2.675, 2), round(-1.005, 2), round(2 / 3, 2)]`: `[2.68,-1.01,0.67]`,
		`[round(1250, -2), floor(-0.001, 2), ceil(fine)]`:      `[1300,-0.01,1]`,
		`[1.1 ** 2, 3 ** 41, 2 ** -2, 1.05 ** 360 > 4e7]`:      `[1.21,36472996377170786403,0.25,true]`,
		`[max(vast, huge, 1), min([vast + 1, vast])]`: `[123456789012345678901234567890,` +
			`123456789012345678901234567890]`,
		`[mean(0.1, 0.2), median([id, 1, huge]), mean([])]`: `[0.15,9007199254740993,null]`,
		`sort([huge, fine, 0.1, -1], "desc")`: `[18446744073709551615,` +
			`0.10000000000000000001,0.1,-1]`,
		`sortBy([{n: huge}, {n: fine}], .n)[0].n`:                   `0.10000000000000000001`,
		`uniq([id, 9007199254740992.0, 1, 1.0, "1", [1], [1.0]])`:   `[9007199254740993,9007199254740992.0,1,"1",[1]]`,
		`fromJSON("[9007199254740993, 0.10000000000000001]")`:       `[9007199254740993,0.10000000000000001]`,
		`[type(vast), type(fine), string(1 / 3)]`:                   `["int","float","0.3333333333333333"]`,
		`duration("3s") * (1 / 3) == duration("3s") * float(1 / 3)`: `true`,
		`[cell > "9", "9.50" < "10.00", "-2" < "-1", cell < "9a"]`:  `[true,true,true,true]`,
		`["12e4" < "200", "1.5E+03" > "200"]`:                       `[true,true]`,
		`[sort(["10", "9"]), sort(["9", "a", "10"])]`:               `[["9","10"],["10","9","a"]]`,
		`let m = {d: 1, b: 2, a: 3, c: 4}; [keys(m), values(m)]`:    `[["a","b","c","d"],[3,2,4,1]]`,
		`toPairs(groupBy([10, 9, "a", 9], #))`:                      `[[9,[9,9]],[10,[10]],["a",["a"]]]`,
		`keys(fromPairs(toPairs($env))) == sort(keys($env))`:        `true`,
		`sortBy([{n: "10"}, {n: "9"}], .n)[0].n`:                    `"9"`,
		`[string(cell) + string(cell), cell + "0", cell + type]`:    `["1212","120","12sale"]`,
		`1 / 3 + 123456789012345678 * 1000 - 1`:                     `123456789012345677999.3333333333333333`,
		`let r = 1..100000; count(r, # > len(r) / 2)`:               `50000`,
	} {
		e, err := expression.Compile(source, expression.Options{})
		var value any
		if err == nil {
			value, err = e.Eval(order)
		}
		if got, _ := tuple.AppendJSON(nil, value); err != nil || string(got) != want {
			t.Errorf("%s = %s, %v; want %s", source, got, err, want)
		}
	}
}

func TestEvaluationErrors(t *testing.T) {
	doubling := "let a0 = [id, id]; "
	for i := range 40 {
		doubling += fmt.Sprintf("let a%d = [a%d, a%d]; ", i+1, i, i)
	}
	for source, want := range map[string]string{
		"cell > 10": `at column 6: cannot compare the string "12" with the number 10; ` +
			`convert one with int(), decimal()`,
		"cell == 12":       "int(), decimal()",
		"cell in [12, 13]": "int(), decimal()",
		"cell + cell": "decimal(a) + decimal(b) or give the CSV columns types; " +
			"to join, write string(a)",
		`(absent ?? "1,5") + cell`:          "may be a sum or joined text",
		"cell * 2":                          "int(), decimal()",
		"true &&\n cell + 2 > 0":            "at line 2, column 7: cannot compute",
		"prize * count":                     `the tuple lacks ["prize"], and its fields are ["id" "count"`,
		"usr.name":                          `cannot fetch name from nil; the tuple lacks ["usr"]`,
		"count / 0":                         "division by zero",
		"[1e308 ** 1.5]":                    "not a finite number",
		"log2(-1)":                          "NaN",
		"int(type)":                         `int() cannot read the string "sale"`,
		"float(absent)":                     "float() cannot read nil",
		`"a" in type`:                       "contains",
		"len(1..id)":                        "more than 4194304",
		"reduce(1..40, #acc + #acc, type)":  "more than 4194304",
		"reduce(1..40, #acc * #acc, count)": "more than 1000 digits",
		doubling + "a40":                    "more than 4194304 values",

		doubling + "a40 == a40":                           "steps",
		"let r = 1..100000; count(r, count(r, true) > 0)": "more than 50000000 steps",
		"let r = 1..100000; count(r, r == r[1:])":         "steps",
		"round(price, 0.5)":                               "the places must be a whole number",
		"decimal(type)":                                   `decimal() cannot read the string "sale"`,
	} {
		_, err := compile(t, source).Eval(order)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") ||
			!driver.IsPermanent(err) {
			t.Errorf("%.50s: got %v, want a permanent error on one line with %q", source, err, want)
		}
	}
}

func TestCompileErrors(t *testing.T) {
	declared := expression.Options{Fields: []string{"price", "unit price"}}
	for _, c := range []struct {
		source  string
		options expression.Options
		want    string
	}{
		{"1 + prise", declared, `at column 5: unknown field "prise"; did you mean "price"?`},
		{`$env["unit prise"]`, declared, `did you mean "unit price"?`},
		{"count", declared, `the fields are ["price" "unit price"]`},
		{"uper(price)", declared, `unknown function "uper"; did you mean "upper"?`},
		{"price = 1", declared, "write =="},
		{"price +", declared, "unexpected token"},
		{" ", declared, "empty"},
		{strings.Repeat("1", 70_000), declared, "the limit is 65536"},
		{strings.Repeat("1+", 20_000) + "1", declared, "exceeds"},
		{"len(price)", expression.Options{Result: expression.Boolean}, "must give true or false, not a number"},
		{"[price]", expression.Options{Result: expression.Map}, "must give a map, such as {id: id}, not a list"},
	} {
		_, err := expression.Compile(c.source, c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.50s: got %v, want one line with %q", c.source, err, c.want)
		}
	}
}

func TestTupleKeepsOrder(t *testing.T) {
	in := tuple.Of("z", 1, "a", 2.0)
	for _, c := range []struct {
		source, want string
		keys         []string
	}{
		{`{y: z, "b c": a, a: 1}`, `{"y":1,"b c":2.0,"a":1}`, []string{"y", "b c", "a"}},
		{`let x = z; {y: x, b: x}`, `{"y":1,"b":1}`, []string{"y", "b"}},
		{`z > 0 ? {y: 1, b: 2} : {c: 3}`, `{"y":1,"b":2}`, nil},
		{`merge($env, {y: 1, b: 2})`, `{"z":1,"a":2.0,"y":1,"b":2}`, nil},
		{`fromPairs([["c", 1], ["b", 2], ["z", 3]])`, `{"z":3,"b":2,"c":1}`, nil},
	} {
		e := compile(t, c.source)
		if got, err := e.Tuple(in); err != nil || got.String() != c.want || !slices.Equal(e.Keys(), c.keys) {
			t.Errorf("%s = %v, %v with keys %q; want %s with %q", c.source, got, err, e.Keys(), c.want, c.keys)
		}
	}
	if _, err := compile(t, "z").Tuple(in); err == nil || !strings.Contains(err.Error(), "must give a map") {
		t.Errorf("a number as a tuple: %v", err)
	}
}

func TestIntegersAgreeWithMathBig(t *testing.T) {
	e := compile(t, "[a + b, a - b, a * b, a < b, a == b, b == 0 ? 0 : a % b, b == 0 ? a : a * b / b]")
	integers := rapid.Custom(func(t *rapid.T) *big.Int {
		n := new(big.Int).Lsh(big.NewInt(rapid.Int64Range(-3, 3).Draw(t, "factor")),
			rapid.UintRange(0, 66).Draw(t, "shift"))
		return n.Add(n, big.NewInt(rapid.Int64Range(-2, 2).Draw(t, "offset")))
	})
	for seed := range 5000 {
		a, b := integers.Example(2*seed), integers.Example(2*seed+1)
		rest := new(big.Int)
		if b.Sign() != 0 {
			rest.Rem(a, b)
		}
		want := fmt.Sprintf("[%v,%v,%v,%v,%v,%v,%v]",
			new(big.Int).Add(a, b), new(big.Int).Sub(a, b), new(big.Int).Mul(a, b), a.Cmp(b) < 0,
			a.Cmp(b) == 0, rest, a)
		if got, err := e.Eval(tuple.Of("a", a, "b", b)); err != nil || tuple.Text(got) != want {
			t.Fatalf("a = %v, b = %v: got %v, %v; want %s", a, b, got, err, want)
		}
	}
}

func TestGoroutinesShareAnExpression(t *testing.T) {
	e := compile(t, "let twice = n + n; twice == want")
	var group sync.WaitGroup
	for n := range 4 {
		group.Go(func() {
			for range 1000 {
				if ok, err := e.Test(tuple.Of("n", n, "want", 2*n)); !ok {
					t.Errorf("n = %d: false, %v", n, err)
					return
				}
			}
		})
	}
	group.Wait()
}

func TestAConditionAllocatesNothing(t *testing.T) {
	e := compile(t, `count > 1 && type == "sale" && price < 10`)
	if allocations := testing.AllocsPerRun(1000, func() { _, _ = e.Test(order) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func BenchmarkEval(b *testing.B) {
	for _, source := range []string{`count > 1 && type == "sale"`, `count * price`, `count + 1`, `upper(type)`} {
		e := compile(b, source)
		b.Run(source, func(b *testing.B) {
			for b.Loop() {
				if _, err := e.Eval(order); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// FuzzExpression looks for panics, errors of several lines, and results that cannot be written.
func FuzzExpression(f *testing.F) {
	for _, seed := range []string{
		`sizes | sum(# * -count) > huge`, `{a: $env?.price ?? 1, (type): [vast / 3]}`,
		`let x = cell + type; x[1:] in tags ? nil : 1 < id + 1 < 2`,
		`if fine > 0 { merge(user, {b: round(price)}) } else { date(date) }`, `map(sizes, sum(sizes, #index))`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		e, err := expression.Compile(source, expression.Options{})
		var value any
		if err == nil {
			value, err = e.Eval(order)
		}
		_, writeErr := tuple.AppendJSON(nil, value)
		if writeErr != nil || err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("%q: %v, %v", source, err, writeErr)
		}
	})
}
