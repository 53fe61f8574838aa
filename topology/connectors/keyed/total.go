package keyed

import (
	"encoding/json"
	"math/big"

	"github.com/gale-stream/gale/topology/decimal"
	"github.com/gale-stream/gale/topology/tuple"
)

// total is an exact sum, so the order of its terms makes no difference. It is stored in checkpoints, so its fields
// must keep their names.
type total struct {
	Exact decimal.Decimal
	// Float says that one of the numbers was not written as an integer, so the sum is not either.
	Float bool
	// Null says that only nulls were added. It matters only for the weights of top.
	Null bool
	// IsDecimal says that one of the numbers was a json.Number, as those of a decimal column are. The sum is then one
	// too, however short it is, so that all of a job's Parquet or Avro files give it one type.
	IsDecimal bool
	// The sum is Exact plus Whole plus Parts. Whole takes the integers for as long as they fit it.
	Whole int64
	// Parts is set only in checkpoints of the first release, which added floats in binary.
	Parts []float64
}

// add takes what numberOf returns, or nil.
func (t *total) add(number any) {
	if d, ok := decimal.Of(number); ok {
		t.Exact = t.Exact.Add(d)
		_, isDecimal := number.(json.Number)
		t.IsDecimal = t.IsDecimal || isDecimal
		t.Float = t.Float || !isInteger(number)
		t.Null = false
	}
}

func (t *total) addInteger(n int64) {
	if sum := t.Whole + n; (sum > t.Whole) == (n > 0) {
		t.Whole = sum
	} else {
		t.Exact = t.Exact.Add(decimal.New(n, 0))
	}
	t.Null = false
}

func (t *total) merge(from *total) {
	wasNull := t.Null
	t.addInteger(from.Whole)
	if from.Exact != (decimal.Decimal{}) || len(from.Parts) > 0 {
		t.Exact = t.Exact.Add(from.sumWithoutWhole())
	}
	t.Float = t.Float || from.Float
	t.IsDecimal = t.IsDecimal || from.IsDecimal
	t.Null = wasNull && from.Null
}

func (t *total) subtract(removed *total) {
	t.Exact = t.Exact.Sub(removed.sum())
	t.Float = t.Float || removed.Float
	t.IsDecimal = t.IsDecimal || removed.IsDecimal
}

func (t *total) sum() decimal.Decimal { return t.sumWithoutWhole().Add(decimal.New(t.Whole, 0)) }

func (t *total) sumWithoutWhole() decimal.Decimal {
	if len(t.Parts) == 0 {
		return t.Exact
	}
	return t.Exact.Add(sumOfParts(t.Parts))
}

// trustedDigits is how many significant digits of a sum of floats are free of binary rounding error.
const trustedDigits = 15

func sumOfParts(parts []float64) decimal.Decimal {
	binary := new(big.Rat)
	for _, part := range parts {
		binary.Add(binary, new(big.Rat).SetFloat64(part))
	}
	text := new(big.Float).SetRat(binary).Text('e', trustedDigits-1)
	if binary.IsInt() {
		text = binary.Num().String()
	}
	sum, _ := decimal.Parse(text) // A float has fewer digits than Parse allows.
	return sum.Reduce()
}

// isWhole reports whether the value of the sum is Whole.
func (t *total) isWhole() bool {
	return !t.Null && !t.Float && !t.IsDecimal && t.Exact == (decimal.Decimal{}) && len(t.Parts) == 0
}

func (t *total) value() any {
	var sum any
	switch {
	case t.isWhole():
		return t.Whole
	case t.Null:
		return nil
	case t.Float:
		sum = t.sum().Value()
	default:
		sum = t.sum().Integer()
	}
	if t.IsDecimal {
		return json.Number(tuple.Text(sum))
	}
	return sum
}

func (t *total) dividedBy(n int64) any {
	quotient, _ := t.sum().Quo(decimal.New(n, 0))
	return quotient.Value()
}
