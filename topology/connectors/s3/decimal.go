package s3

import (
	"fmt"
	"math/big"
	"regexp"
	"strconv"
	"strings"

	"github.com/parquet-go/parquet-go"

	"github.com/gale-stream/gale/topology/decimal"
)

const (
	// mostPrecision is the most digits that DuckDB, Spark and Trino read, and takes decimalBytes.
	mostPrecision = 38
	decimalBytes  = 16
	// defaultScale is that of BigQuery's NUMERIC.
	defaultScale = 9
	// inferredDecimal is the type of a column whose scale each file takes from its own values.
	inferredDecimal = "inferred decimal"
)

var decimalName = regexp.MustCompile(`^decimal\((\d+), *(\d+)\)$`)

// typeNamed returns a type of columnTypes, or a decimal(precision, scale).
func typeNamed(name string) (columnType, error) {
	parts := decimalName.FindStringSubmatch(name)
	if parts == nil {
		return columnTypes[name], nil
	}
	precision, _ := strconv.Atoi(parts[1]) // too large a number gives the largest
	scale, _ := strconv.Atoi(parts[2])
	if precision < 1 || precision > mostPrecision || scale > precision {
		return columnType{}, fmt.Errorf("%s must have from 1 to %d digits, and no more places than digits",
			name, mostPrecision)
	}
	return decimalType(precision, scale), nil
}

// decimalType takes no number that it would have to round.
func decimalType(precision, scale int) columnType {
	convert := func(cell any) (parquet.Value, bool) {
		d, ok := decimal.Of(cell)
		if text, isText := cell.(string); isText {
			d, ok = decimal.Parse(strings.TrimSpace(text))
		}
		whole, places := d.Reduce().Digits()
		if !ok || places > scale || whole > precision-scale {
			return parquet.Value{}, false
		}
		unscaled, _ := new(big.Int).SetString(d.Mul(decimal.New(1, int32(scale))).Reduce().String(), 10)
		if unscaled.Sign() < 0 { // two's complement
			unscaled.Add(unscaled, new(big.Int).Lsh(big.NewInt(1), 8*decimalBytes))
		}
		return parquet.FixedLenByteArrayValue(unscaled.FillBytes(make([]byte, decimalBytes))), true
	}
	return columnType{parquet.Decimal(scale, precision, parquet.FixedLenByteArrayType(decimalBytes)), convert}
}

// decimalFor returns the type that holds all of a file's numbers in a column, which is string if they are too long.
func (r *rows) decimalFor(place int) columnType {
	var mostWhole, scale int
	for _, c := range r.cells {
		if int(c.column) != place || c.value == nil {
			continue
		}
		d, ok := decimal.Of(c.value)
		whole, places := d.Digits()
		mostWhole, scale = max(mostWhole, whole), max(scale, places)
		if !ok || mostWhole+scale > mostPrecision {
			return columnTypes["string"]
		}
	}
	return decimalType(mostPrecision, scale)
}
