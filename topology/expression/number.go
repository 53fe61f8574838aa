package expression

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/builtin"

	"github.com/gale-stream/gale/topology/decimal"
	"github.com/gale-stream/gale/topology/tuple"
)

// exactFloats is where a float64 stops holding every integer.
const exactFloats = 1 << 53

var errLongNumber = fmt.Errorf("a number has more than %d digits", decimal.MaxDigits)

// Inexact is a number that was not written in decimal, such as 1/3 or a random one. Arithmetic on it is in floating
// point, where 1/3*3 is 1. One of [Options].Functions may return it, and a result has it as a float64.
type Inexact float64

// inexact leaves a whole number a float64, which the library takes as an index or a count.
func inexact(f float64) any {
	if f == math.Trunc(f) && math.Abs(f) < exactFloats {
		return f
	}
	return Inexact(f)
}

func isInexact(number any) bool {
	switch n := number.(type) {
	case Inexact:
		return true
	case float64:
		return !isFinite(n)
	}
	return false
}

// exceedsFloat reports whether a number may have more digits than a float64 holds.
func exceedsFloat(number any) bool {
	_, long := number.(json.Number)
	if long && !isInteger(number) {
		return !asDecimal(number).FitsFloat(asFloat(number))
	}
	return isInteger(number) && math.Abs(asFloat(number)) >= exactFloats
}

// plainFloat gives the library a float64 in place of a type of number that it does not know.
func plainFloat(value any) any {
	switch value.(type) {
	case Inexact, json.Number:
		return asFloat(value)
	}
	return value
}

func isString(value any) bool {
	_, ok := value.(string)
	return ok
}

func isNumber(value any) bool {
	switch value.(type) {
	case int64, int, float64, uint64, json.Number, Inexact:
		return true
	}
	return false
}

func asInt64(value any) (int64, bool) {
	if n, ok := value.(int); ok {
		return int64(n), true
	}
	n, ok := value.(int64)
	return n, ok
}

func isInteger(value any) bool {
	switch v := value.(type) {
	case int64, int, uint64:
		return true
	case json.Number:
		return !strings.ContainsAny(string(v), ".eE")
	}
	return false
}

// asDecimal takes any number.
func asDecimal(number any) decimal.Decimal {
	if f, ok := number.(Inexact); ok {
		number = float64(f)
	}
	d, ok := decimal.Of(number)
	switch {
	case ok:
		return d
	case isInexact(number):
		panic(fmt.Errorf("%v is not a finite number", number))
	}
	panic(errLongNumber)
}

// valueOf returns a computed number as a tuple holds it. With ofIntegers, a whole one is an integer.
func valueOf(d decimal.Decimal, ofIntegers bool) any {
	d = d.Reduce()
	whole, places := d.Digits()
	switch {
	case whole+places > decimal.MaxDigits:
		panic(errLongNumber)
	case ofIntegers && places == 0:
		return d.Integer()
	}
	return d.Value()
}

// asFloat takes any number.
func asFloat(number any) float64 {
	switch n := number.(type) {
	case float64:
		return n
	case Inexact:
		return float64(n)
	case int64:
		return float64(n)
	case int:
		return float64(n)
	}
	return asDecimal(number).Float64() // beyond the range it is infinite, which no result may be
}

func toInteger(value any) any {
	switch {
	case isInteger(value):
		return value
	case isString(value):
		text := strings.TrimSpace(value.(string))
		if d, ok := decimal.Parse(text); ok && !strings.ContainsAny(text, ".eE") {
			return d.Integer()
		}
	case isNumber(value):
		return asDecimal(value).Integer()
	}
	if v := reflect.ValueOf(value); v.CanInt() { // such as a duration or a month
		return v.Int()
	}
	panic(fmt.Errorf("int() cannot read %s as a whole number", show(value)))
}

func toFloat(value any) any {
	if isNumber(value) {
		return asFloat(value)
	}
	if text, ok := value.(string); ok {
		if f, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && isFinite(f) {
			return f
		}
	}
	panic(fmt.Errorf("float() cannot read %s as a number", show(value)))
}

func toDecimal(value any) any {
	if isNumber(value) {
		return valueOf(asDecimal(value), isInteger(value))
	}
	if text, ok := value.(string); ok {
		if d, ok := decimal.Parse(strings.TrimSpace(text)); ok {
			return valueOf(d, true)
		}
	}
	panic(fmt.Errorf("decimal() cannot read %s as a number", show(value)))
}

func absolute(value any) any {
	switch {
	case !isNumber(value):
		panic(fmt.Errorf("abs() needs a number, not %s", show(value)))
	case compareNumbers(value, 0) < 0:
		return subtraction.apply(0, value)
	}
	return value
}

func rounding(way decimal.Rounding) func(value, places any) any {
	return func(value, places any) any {
		if !isNumber(value) {
			panic(fmt.Errorf("only a number can be rounded, not %s", show(value)))
		}
		if !isNumber(places) || math.Abs(asFloat(places)) > decimal.MaxDigits || math.Mod(asFloat(places), 1) != 0 {
			panic(fmt.Errorf("the places must be a whole number from -%d to %[1]d, not %s",
				decimal.MaxDigits, show(places)))
		}
		return valueOf(asDecimal(value).Round(int(asFloat(places)), way), isInteger(value))
	}
}

func log2(value any) any {
	if !isNumber(value) {
		panic(fmt.Errorf("log2() needs a number, not %s", show(value)))
	}
	return inexact(math.Log2(asFloat(value)))
}

// typeOf does not take a long number for a string, as the library would.
func typeOf(value any) any {
	if isInteger(value) {
		return "int"
	}
	return builtin.Type(plainFloat(value))
}

func fromJSON(value any) any {
	text, ok := value.(string)
	if !ok {
		panic(fmt.Errorf("fromJSON() needs a string, not %s", show(value)))
	}
	parsed, err := new(tuple.Parser).Value([]byte(text))
	if err != nil {
		panic(fmt.Errorf("fromJSON() cannot read %s: %w", show(value), err))
	}
	return parsed
}

func isFinite(f float64) bool { return !math.IsNaN(f) && !math.IsInf(f, 0) }
