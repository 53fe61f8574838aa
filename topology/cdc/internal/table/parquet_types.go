package table

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

const (
	// These are the most digits of a decimal that is stored as an integer. Others take decimalBytes.
	int32Precision = 9
	int64Precision = 18
	decimalBytes   = 16
)

// The first and the last whole seconds that DuckDB shows, of a timestamp in microseconds and of one in nanoseconds.
const (
	firstMicroSecond, lastMicroSecond = -9_223_372_022_400, math.MaxInt64/1_000_000 - 1
	firstNanoSecond, lastNanoSecond   = -9_223_286_400, math.MaxInt64/1_000_000_000 - 1
)

// parquetType returns the type in which values of another are written. Equal results are equal types in Parquet.
func parquetType(t value.Type) value.Type {
	written := value.Type{Kind: t.Kind}
	switch t.Kind {
	case value.Decimal: // Parquet has no negative scales
		written.Precision, written.Scale = t.Precision-min(t.Scale, 0), max(t.Scale, 0)
		if written.Precision > value.CommonPrecision { // readers would round it to a double, or refuse the file
			return value.Type{Kind: value.String}
		}
	case value.Time, value.ZonedTime, value.Timestamp, value.ZonedTimestamp:
		written.Unit = time.Microsecond
		if t.Unit == time.Nanosecond {
			written.Unit = time.Nanosecond
		}
	}
	return written
}

// writtenType returns a column's type in a file whose values have a type.
// Among files of several types DuckDB prefers JSON and binary to strings, and fails at a string that is neither.
// So a column that has become JSON stays a string, and one that has become binary is so in its older files too.
func writtenType(column *lake.Column, values value.Type) value.Type {
	switch {
	case column.ParquetText, column.Type.Kind == value.JSON && len(column.Former) > 0:
		return value.Type{Kind: value.String}
	case column.Type.Kind == value.Bytes:
		return value.Type{Kind: value.Bytes}
	}
	return parquetType(values)
}

// nodeOf takes a result of parquetType.
func nodeOf(t value.Type) parquet.Node {
	unit := parquet.Microsecond
	if t.Unit == time.Nanosecond {
		unit = parquet.Nanosecond
	}
	switch t.Kind {
	case value.Bool:
		return parquet.Leaf(parquet.BooleanType)
	case value.Int32:
		return parquet.Leaf(parquet.Int32Type)
	case value.Int64:
		return parquet.Leaf(parquet.Int64Type)
	case value.Float:
		return parquet.Leaf(parquet.FloatType)
	case value.Double:
		return parquet.Leaf(parquet.DoubleType)
	case value.Decimal:
		switch {
		case t.Precision <= int32Precision:
			return parquet.Decimal(t.Scale, t.Precision, parquet.Int32Type)
		case t.Precision <= int64Precision:
			return parquet.Decimal(t.Scale, t.Precision, parquet.Int64Type)
		}
		return parquet.Decimal(t.Scale, t.Precision, parquet.FixedLenByteArrayType(decimalBytes))
	case value.Bytes:
		return parquet.Leaf(parquet.ByteArrayType)
	case value.JSON:
		return parquet.JSON()
	case value.Date:
		return parquet.Date()
	case value.Time, value.ZonedTime:
		return parquet.TimeAdjusted(unit, t.Kind == value.ZonedTime)
	case value.Timestamp, value.ZonedTimestamp:
		return parquet.TimestampAdjusted(unit, t.Kind == value.ZonedTimestamp)
	}
	return parquet.String()
}

// encode takes a value of the column that is not null, and reports false if the type in the file does not have it.
func (c *parquetColumn) encode(v value.Value) (_ parquet.Value, ok bool) {
	unit := int64(c.written.Unit)
	switch c.written.Kind {
	case value.Bool:
		return parquet.BooleanValue(v.Int != 0), true
	case value.Int32:
		return parquet.Int32Value(int32(v.Int)), v.Int == int64(int32(v.Int))
	case value.Int64:
		return parquet.Int64Value(v.Int), true
	case value.Float:
		f := v.Float()
		return parquet.FloatValue(float32(f)), math.IsInf(float64(float32(f)), 0) == math.IsInf(f, 0)
	case value.Double:
		return parquet.DoubleValue(v.Float()), c.Declared.Kind != value.Null || v.FitsDouble()
	case value.Decimal:
		return c.encodeDecimal(v)
	case value.Date: // the ends of the range are DuckDB's infinities
		return parquet.Int32Value(int32(min(max(v.Int, -math.MaxInt32), math.MaxInt32))), true
	case value.Time, value.ZonedTime:
		return parquet.Int64Value(v.Int / unit), v.Int >= 0 && v.Int <= int64(24*time.Hour)
	case value.Timestamp, value.ZonedTimestamp:
		if v.Infinite() {
			return parquet.Int64Value(v.Int), true
		}
		ok = v.Int >= firstMicroSecond && v.Int <= lastMicroSecond
		if c.written.Unit == time.Nanosecond {
			ok = v.Int >= firstNanoSecond && v.Int <= lastNanoSecond
		}
		return parquet.Int64Value(v.Int*(1e9/unit) + int64(v.Nanos)/unit), ok
	}
	if c.written.Kind == value.JSON && value.HasLoneSurrogate(v.Bytes) { // DuckDB would refuse the file
		return parquet.Value{}, false
	}
	start := len(c.arena)
	if c.written.Kind == value.String {
		c.arena = value.AppendText(c.arena, v)
	} else {
		c.arena = append(c.arena, v.Bytes...)
	}
	return parquet.ByteArrayValue(c.arena[start:]), true
}

func (c *parquetColumn) encodeDecimal(v value.Value) (parquet.Value, bool) {
	if v.Kind == value.Int64 {
		v = value.Value{Kind: value.Decimal, Bytes: strconv.AppendInt(nil, v.Int, 10)}
	}
	precision, scale := c.written.Precision, c.written.Scale
	whole, fraction := v.Digits()
	if v.IsSpecialDecimal() || whole+scale > precision || fraction > scale {
		return parquet.Value{}, false
	}
	var high, low uint64
	shift := func(digit byte) {
		over, tens := bits.Mul64(low, 10)
		var carry uint64
		low, carry = bits.Add64(tens, uint64(digit), 0)
		high = high*10 + over + carry
	}
	for _, digit := range v.Bytes {
		if digit >= '0' {
			shift(digit - '0')
		}
	}
	for range scale - fraction {
		shift(0)
	}
	if v.Bytes[0] == '-' {
		var borrow uint64
		low, borrow = bits.Sub64(0, low, 0)
		high = -high - borrow
	}
	if precision <= int32Precision {
		return parquet.Int32Value(int32(low)), true
	} else if precision <= int64Precision {
		return parquet.Int64Value(int64(low)), true
	}
	c.arena = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(c.arena, high), low)
	return parquet.FixedLenByteArrayValue(c.arena[len(c.arena)-decimalBytes:]), true
}
