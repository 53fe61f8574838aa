package value

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math/big"
	"slices"
	"strconv"
)

// specialNumber returns PostgreSQL's spelling of NaN or an infinity, which Debezium spells in its own way.
func specialNumber(text []byte) (string, bool) {
	switch string(text) {
	case "NaN", "NAN":
		return "NaN", true
	case "Infinity", "POSITIVE_INFINITY":
		return "Infinity", true
	case "-Infinity", "NEGATIVE_INFINITY":
		return "-Infinity", true
	}
	return "", false
}

// IsSpecialDecimal reports whether a value is a decimal that is NaN or infinite.
func (v Value) IsSpecialDecimal() bool {
	return v.Kind == Decimal && len(v.Bytes) > 0 && v.Bytes[len(v.Bytes)-1] > '9'
}

// FitsDouble reports whether a number that has been a decimal keeps all of its digits as a float64.
func (v Value) FitsDouble() bool {
	if v.Kind != Decimal {
		return true
	}
	return bytes.Equal(AppendKey(nil, v), AppendKey(nil, double(v.Float())))
}

// parseDecimal takes a number, base64, digits in a string, or Debezium's object with a scale of its own.
func parseDecimal(raw, text []byte, t Type) (Value, bool) {
	if name, ok := specialNumber(text); ok && (t.AsText || string(text) != "Infinity") { // which is also base64
		return Value{Kind: Decimal, Bytes: []byte(name)}, true
	}
	switch {
	case raw[0] == '{':
		var variable struct {
			Scale *int
			Value []byte
		}
		if json.Unmarshal(raw, &variable) != nil || variable.Scale == nil {
			return Value{}, false
		}
		return fromTwosComplement(variable.Value, *variable.Scale)
	case raw[0] != '"' || t.AsText || bytes.IndexByte(text, '.') >= 0:
		return fromDigits(text, t.Scale)
	}
	var room [24]byte
	unscaled, err := base64.StdEncoding.AppendDecode(room[:0], text)
	if err != nil {
		return Value{}, false
	}
	return fromTwosComplement(unscaled, t.Scale)
}

func fromTwosComplement(unscaled []byte, scale int) (Value, bool) {
	if len(unscaled) == 0 || len(unscaled) > maxPrecision {
		return Value{}, false
	}
	var room [24]byte
	if len(unscaled) <= 8 {
		n := int64(int8(unscaled[0]))
		for _, b := range unscaled[1:] {
			n = n<<8 | int64(b)
		}
		return placePoint(strconv.AppendInt(room[:0], n, 10), scale)
	}
	n := new(big.Int).SetBytes(unscaled)
	if unscaled[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	return placePoint(n.Append(nil, 10), scale)
}

// fromDigits reads a number with any exponent, and gives it no less than the scale.
func fromDigits(text []byte, leastScale int) (Value, bool) {
	exponent := 0
	if at := bytes.IndexAny(text, "eE"); at >= 0 {
		e, err := strconv.ParseInt(string(text[at+1:]), 10, 16)
		if err != nil {
			return Value{}, false
		}
		text, exponent = text[:at], int(e)
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	digits, scale := append(slices.Clip(whole), fraction...), len(fraction)-exponent
	if unsigned := bytes.TrimPrefix(digits, []byte("-")); len(unsigned) == 0 || len(bytes.Trim(unsigned, "0123456789")) > 0 {
		return Value{}, false
	}
	for ; scale < leastScale; scale++ {
		digits = append(digits, '0')
	}
	for ; scale > max(leastScale, 0) && bytes.HasSuffix(digits, []byte("0")); scale-- {
		digits = digits[:len(digits)-1]
	}
	return placePoint(digits, scale)
}

func placePoint(unscaled []byte, scale int) (Value, bool) {
	digits, negative := bytes.CutPrefix(unscaled, []byte("-"))
	if digits = bytes.TrimLeft(digits, "0"); max(len(digits), len(digits)-scale, scale) > maxPrecision || scale < -maxPrecision {
		return Value{}, false
	}
	text := make([]byte, 0, len(digits)+max(scale, -scale)+3)
	if negative && len(digits) > 0 {
		text = append(text, '-')
	}
	for range scale + 1 - len(digits) {
		text = append(text, '0')
	}
	if text = append(text, digits...); scale > 0 {
		text = append(text, 0)
		point := len(text) - 1 - scale
		copy(text[point+1:], text[point:])
		text[point] = '.'
	} else if len(digits) > 0 {
		text = append(text, bytes.Repeat([]byte("0"), -scale)...)
	} else {
		text = append(text[:0], '0')
	}
	return Value{Kind: Decimal, Bytes: text}, true
}

// Digits returns how many digits a decimal has before and after its point.
func (v Value) Digits() (whole, fraction int) {
	if v.IsSpecialDecimal() {
		return 0, 0
	}
	digits := v.Bytes
	for len(digits) > 0 && (digits[0] == '-' || digits[0] == '0') {
		digits = digits[1:]
	}
	if point := bytes.IndexByte(digits, '.'); point >= 0 {
		return point, len(digits) - point - 1
	}
	return len(digits), 0
}
