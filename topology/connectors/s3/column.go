package s3

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"

	"github.com/gale-stream/gale/topology/decimal"
	"github.com/gale-stream/gale/topology/tuple"
)

// exactInFloat is the greatest magnitude up to which a float64 has every integer.
const exactInFloat = 1 << 53

// nested is an array or an object, as JSON.
type nested string

// kinds is a set of the kinds of value that a column has had.
type kinds uint16

const (
	integers kinds = 1 << iota
	// negatives and longIntegers come with integers, and rule out uint and float.
	negatives
	longIntegers
	unsigned
	floats
	decimals
	booleans
	times
	blobs
	texts
	nesting
)

// cellOf returns a value in the form that a file keeps until it is encoded, with its kinds and its size.
func cellOf(value any) (cell any, _ kinds, size int, err error) {
	switch v := value.(type) {
	case nil:
		return nil, 0, 0, nil
	case bool:
		return value, booleans, 1, nil
	case int64:
		k := integers
		if v < 0 {
			k |= negatives
		}
		if v > exactInFloat || v < -exactInFloat {
			k |= longIntegers
		}
		return value, k, 8, nil
	case float64:
		return value, floats, 8, nil
	case time.Time:
		return value, times, 8, nil
	case []byte:
		return value, blobs, len(v) + 4, nil
	case json.Number:
		return value, decimals, len(v) + 4, nil
	case string:
		if !utf8.ValidString(v) { // readers would refuse the whole file
			return nil, 0, 0, fmt.Errorf("%s is not UTF-8", describe(v))
		}
		return value, texts, len(v) + 4, nil
	case []any, map[string]any:
		text, err := tuple.AppendJSON(nil, v)
		return nested(text), nesting, len(text) + 4, err
	}
	if value, err = tuple.Normalize(value); err != nil {
		return nil, 0, 0, err
	}
	if _, beyondInt64 := value.(uint64); beyondInt64 {
		return value, unsigned, 8, nil
	}
	return cellOf(value)
}

// narrowestType returns the type that holds values of all these kinds without rounding any.
func (k kinds) narrowestType() string {
	only := func(allowed kinds) bool { return k&^allowed == 0 }
	switch {
	case k == 0:
		return ""
	case only(integers | negatives | longIntegers):
		return "int"
	case only(integers | longIntegers | unsigned):
		return "uint"
	case only(integers | negatives | floats):
		return "float"
	case only(integers | negatives | longIntegers | unsigned | floats | decimals):
		return inferredDecimal
	case k == booleans:
		return "bool"
	case k == times:
		return "time"
	case k == blobs:
		return "bytes"
	case k&nesting != 0:
		return "json"
	}
	return "string"
}

// columnType converts a cell that is not null, if it fits.
type columnType struct {
	node    parquet.Node
	convert func(cell any) (_ parquet.Value, fits bool)
}

var columnTypes = map[string]columnType{
	"string":  {parquet.Encoded(parquet.String(), &parquet.RLEDictionary), toString},
	"int":     {parquet.Int(64), toInt},
	"uint":    {parquet.Uint(64), toUint},
	"float":   {parquet.Leaf(parquet.DoubleType), toFloat},
	"decimal": decimalType(mostPrecision, defaultScale),
	"bool":    {parquet.Leaf(parquet.BooleanType), toBool},
	"time":    {parquet.Timestamp(parquet.Microsecond), toTime}, // Spark does not read nanoseconds
	"date":    {parquet.Date(), toDate},
	"bytes":   {parquet.Leaf(parquet.ByteArrayType), toBytes},
	"json":    {parquet.JSON(), toJSON},
}

func toString(cell any) (parquet.Value, bool) {
	return parquet.ByteArrayValue([]byte(scalarText(cell))), true
}

func toInt(cell any) (parquet.Value, bool) {
	if f, ok := cell.(float64); ok {
		return parquet.Int64Value(int64(f)), f == math.Trunc(f) && math.Abs(f) <= exactInFloat
	}
	n, ok := wholeValue(cell).(int64)
	return parquet.Int64Value(n), ok
}

// wholeValue makes an integer of a decimal such as 12.00.
func wholeValue(cell any) any {
	if written, ok := cell.(json.Number); ok {
		d, ok := decimal.Of(written)
		if _, places := d.Reduce().Digits(); ok && places == 0 {
			return d.Integer()
		}
	}
	return cell
}

func toUint(cell any) (parquet.Value, bool) {
	if n, ok := wholeValue(cell).(uint64); ok {
		return parquet.Int64Value(int64(n)), true
	}
	value, ok := toInt(cell)
	return value, ok && value.Int64() >= 0
}

func toFloat(cell any) (parquet.Value, bool) {
	cell = wholeValue(cell)
	if written, ok := cell.(json.Number); ok { // a fraction of 17 digits is how some programs print a double
		f, err := written.Float64()
		return parquet.DoubleValue(f), err == nil && math.Abs(f) < exactInFloat
	}
	if n, ok := cell.(int64); ok {
		return parquet.DoubleValue(float64(n)), -exactInFloat <= n && n <= exactInFloat
	}
	f, ok := cell.(float64)
	return parquet.DoubleValue(f), ok
}

func toBool(cell any) (parquet.Value, bool) {
	b, ok := cell.(bool)
	return parquet.BooleanValue(b), ok
}

func toTime(cell any) (parquet.Value, bool) {
	t, ok := tuple.Time(cell)
	return parquet.Int64Value(t.UnixMicro()), ok
}

func toDate(cell any) (parquet.Value, bool) {
	const day = 24 * 60 * 60
	t, ok := tuple.Time(cell)
	return parquet.Int32Value(int32(math.Floor(float64(t.Unix()) / day))), ok
}

func toBytes(cell any) (parquet.Value, bool) {
	if text, ok := cell.(string); ok {
		return parquet.ByteArrayValue([]byte(text)), true
	}
	b, ok := cell.([]byte)
	return parquet.ByteArrayValue(b), ok
}

func toJSON(cell any) (parquet.Value, bool) {
	if text, ok := cell.(nested); ok {
		return parquet.ByteArrayValue([]byte(text)), true
	}
	text, err := tuple.AppendJSON(nil, cell)
	if err != nil { // JSON has no NaN or infinity
		text = strconv.AppendQuote(nil, scalarText(cell))
	}
	return parquet.ByteArrayValue(text), true
}

func scalarText(cell any) string {
	if text, ok := cell.(nested); ok {
		return string(text)
	}
	if f, ok := cell.(float64); ok && (math.IsNaN(f) || math.IsInf(f, 0)) {
		return fmt.Sprint(f)
	}
	return tuple.Text(cell)
}

func describe(cell any) string {
	if text, ok := cell.(string); ok {
		return fmt.Sprintf("the string %.60q", text)
	}
	return fmt.Sprintf("the value %.60s", scalarText(cell))
}
