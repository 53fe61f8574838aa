package value

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"math"
	"strconv"

	"github.com/go-faster/jx"

	"github.com/gale-stream/gale/topology/cdc/internal/scan"
)

// doubleDigits is the most significant digits with which a float64 is ever printed.
const doubleDigits = 17

// Parse reads a valid JSON value other than null as one of a type. The result may point into raw.
func Parse(raw []byte, t Type) (v Value, ok bool) {
	text := raw
	if raw[0] == '"' {
		if text, ok = unquote(raw); !ok {
			return v, false
		}
	}
	switch t.Kind {
	case Bool:
		b, err := strconv.ParseBool(string(text))
		return boolean(b), err == nil
	case Int32, Int64:
		if raw[0] == 't' || raw[0] == 'f' { // MySQL's BIT(1) and TINYINT(1) come either way
			return Value{Kind: Int64, Int: boolean(raw[0] == 't').Int}, true
		}
		n, ok := parseInt(text)
		return Value{Kind: Int64, Int: n}, ok
	case Float, Double:
		f, err := strconv.ParseFloat(string(text), 64)
		if name, isSpecial := specialNumber(text); isSpecial {
			f, err = strconv.ParseFloat(name, 64)
		}
		return double(f), err == nil
	case Decimal:
		return parseDecimal(raw, text, t)
	case String:
		return Value{Kind: String, Bytes: text}, true
	case Bytes:
		decoded, err := base64.StdEncoding.AppendDecode(nil, text)
		return Value{Kind: Bytes, Bytes: decoded}, err == nil && raw[0] == '"'
	case JSON:
		var compact bytes.Buffer
		err := json.Compact(&compact, text)
		if err != nil {
			return Value{Kind: JSON, Bytes: raw}, true
		}
		return Value{Kind: JSON, Bytes: compact.Bytes()}, true
	}
	if raw[0] == '"' { // digits there are not a count, since they may be such as 20230323
		return parseTimeText(string(text), t.Kind)
	}
	if n, ok := parseInt(raw); ok {
		return fromCount(n, t)
	}
	return v, false
}

func parseInt(text []byte) (int64, bool) {
	if n, ok := scan.Uint(text); ok {
		return int64(n), true
	}
	n, err := strconv.ParseInt(string(scan.Whole(text)), 10, 64)
	return n, err == nil
}

func double(f float64) Value { return Value{Kind: Double, Int: int64(math.Float64bits(f))} }

func boolean(b bool) Value {
	if b {
		return Value{Kind: Bool, Int: 1}
	}
	return Value{Kind: Bool}
}

func unquote(raw []byte) ([]byte, bool) {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], true
	}
	text, err := jx.DecodeBytes(raw).StrAppend(nil)
	return text, err == nil
}

// Infer reads a valid JSON value other than null by its looks. It never guesses at a date or at base64.
func Infer(raw []byte) (v Value, t Type, ok bool) {
	switch raw[0] {
	case '"':
		t.Kind = String
	case 't', 'f':
		t.Kind = Bool
	case '{', '[':
		if t.Kind = JSON; isVariableDecimal(raw) {
			t = Type{Kind: Decimal, Precision: CommonPrecision}
		}
	default:
		if n, ok := scan.Uint(raw); ok {
			return Value{Kind: Int64, Int: int64(n)}, Type{Kind: Int64}, true
		}
		t = typeOfNumber(raw)
	}
	if v, ok = Parse(raw, t); !ok && t.Kind == Int64 {
		t = Type{Kind: Decimal, Precision: CommonPrecision}
		v, ok = Parse(raw, t)
	}
	return v, t, ok
}

func typeOfNumber(raw []byte) Type {
	switch {
	case bytes.IndexByte(raw, '.') < 0 && !bytes.ContainsAny(raw, "eE"):
		return Type{Kind: Int64}
	case len(raw) > doubleDigits && !bytes.ContainsAny(raw, "eE") && len(bytes.Trim(raw, "-0.")) > doubleDigits+1:
		return Type{Kind: Decimal, Precision: CommonPrecision}
	}
	return Type{Kind: Double}
}

func isVariableDecimal(raw []byte) bool {
	var members map[string]json.RawMessage
	if !bytes.Contains(raw, []byte(`"scale"`)) || json.Unmarshal(raw, &members) != nil || len(members) != 2 || !bytes.HasPrefix(members["value"], []byte(`"`)) {
		return false
	}
	_, ok := parseDecimal(raw, raw, Type{})
	return ok
}

// Convert makes a value fit a column of a type. One that a wider type has as it is stays as it is.
func Convert(v Value, t Type) (Value, bool) {
	switch {
	case v.Kind == t.Kind, v.Kind == Null, v.Kind == Int64 && t.Kind.isNumber(), v.Kind.isNumber() && (t.Kind == Float || t.Kind == Double):
		return v, true
	case v.Kind.Precedes(t.Kind):
		return refine(v, t.Kind)
	case v.Kind == Double:
		t.AsText = true // for an infinity
	}
	return Parse(AppendJSON(nil, v), t)
}
