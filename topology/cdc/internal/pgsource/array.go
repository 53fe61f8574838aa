package pgsource

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/go-faster/jx"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// elementTypes has the lake's names for the types that an array keeps in a warehouse.
var elementTypes = map[uint32]string{
	pgtype.BoolOID: "boolean", pgtype.Int2OID: "int32", pgtype.Int4OID: "int32",
	pgtype.Int8OID: "int64", pgtype.OIDOID: "int64", pgtype.Float4OID: "float", pgtype.Float8OID: "double",
	pgtype.ByteaOID: "bytes", pgtype.UUIDOID: string(value.SourceUUID), pgtype.DateOID: "date",
	pgtype.TimeOID: "time_us", pgtype.TimestampOID: "timestamp_us", pgtype.TimestamptzOID: "timestamptz",
}

// arrayType returns the source type of an array of a type. One of documents is a document,
// since its JSON does not tell a dimension from an element that is an array.
func (t dataType) arrayType(modifier int32) value.SourceType {
	switch t.oid {
	case pgtype.JSONOID:
		return value.SourceJSON
	case pgtype.JSONBOID:
		return value.SourceJSONB
	case pgtype.NumericOID, moneyOID:
		precision, scale, _ := t.decimalSize(modifier)
		return value.ArrayOf(fmt.Sprintf("decimal_text(%d,%d)", precision, scale))
	}
	return value.ArrayOf(cmp.Or(elementTypes[t.oid], "string"))
}

// appendArray turns such as [0:1]={1,NULL} into a string that has [1,null].
func (t dataType) appendArray(buf, text []byte) ([]byte, bool) {
	array, ok := t.arrayJSON(nil, text)
	if !ok {
		return buf, false
	}
	return appendString(buf, array)
}

func (t dataType) arrayJSON(array, text []byte) (_ []byte, ok bool) {
	if bytes.HasPrefix(text, []byte("[")) {
		_, text, _ = bytes.Cut(text, []byte("="))
	}
	start, ends := len(array), string([]byte{'}', t.element.delimiter})
	var unquoted []byte
	for len(text) > 0 {
		switch text[0] {
		case '{':
			array, text = append(array, '['), text[1:]
		case '}':
			array, text = append(array, ']'), text[1:]
		case t.element.delimiter:
			array, text = append(array, ','), text[1:]
		case '"':
			if unquoted, text, ok = cutQuoted(unquoted[:0], text); !ok {
				return array, false
			}
			array = t.element.appendElement(array, unquoted)
		default:
			end := bytes.IndexAny(text, ends)
			if end <= 0 {
				return array, false
			}
			if string(text[:end]) == "NULL" {
				array = append(array, "null"...)
			} else {
				array = t.element.appendElement(array, text[:end])
			}
			text = text[end:]
		}
	}
	return array, jx.Valid(array[start:])
}

func cutQuoted(buf, text []byte) (content, rest []byte, ok bool) {
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			return buf, text[i+1:], true
		} else if text[i] == '\\' && i+1 < len(text) {
			i++
		}
		buf = append(buf, text[i])
	}
	return buf, nil, false
}

// appendElement keeps PostgreSQL's text for what JSON has no type of.
func (t dataType) appendElement(buf, text []byte) []byte {
	longer, ok := buf, false
	switch t.oid {
	case pgtype.BoolOID:
		longer, ok = appendBool(buf, text)
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.OIDOID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		longer, ok = appendNumber(buf, text)
	case moneyOID:
		longer, ok = t.appendMoney(buf, text)
	case pgtype.JSONOID, pgtype.JSONBOID:
		return append(buf, text...)
	}
	if !ok {
		longer, _ = appendString(buf, text) // the whole array is checked for UTF-8
	}
	return longer
}
