package warehouse

import (
	"bytes"
	"encoding/hex"
	"errors"
	"time"

	"github.com/go-faster/jx"

	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// maxDimensions is PostgreSQL's.
const maxDimensions = 6

var errNoArray = errors.New("it is no array of the column's type")

// elementType is that of an array's elements, in the lake's JSON and in the warehouse.
type elementType struct {
	lake value.Type
	sql  string
}

// elementOf reports false unless the source type is an array that the warehouse has a type for.
func elementOf(s value.SourceType) (elementType, bool) {
	name, isArray := s.Element()
	if name == string(value.SourceUUID) {
		return elementType{value.Type{Kind: value.String}, uuid}, isArray
	}
	t, err := value.ParseType(name)
	return elementType{t, sqlTypes[t.Kind]}, isArray && err == nil && t.Kind != value.Null && t.Kind != value.JSON
}

// appendArray appends a JSON array as one of PostgreSQL's in the text format of COPY. It reports false if an element
// has another type, or if the arrays in it differ in length or depth.
func appendArray(buf, doc []byte, element elementType) (_ []byte, ok bool) {
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(doc)
	w := arrayWriter{buf: buf, element: element}
	if w.array(d, 1) != nil {
		return buf, false
	}
	return w.buf, true
}

type arrayWriter struct {
	buf, scratch []byte
	element      elementType
	// lengths has that of each dimension, and dimensions is the depth of the elements. Each is 0 until it is known.
	lengths    [maxDimensions + 1]int
	dimensions int
}

func (w *arrayWriter) array(d *jx.Decoder, depth int) error {
	if depth > maxDimensions {
		return errNoArray
	}
	w.buf = append(w.buf, '{')
	length := 0
	err := d.Arr(func(d *jx.Decoder) error {
		if length > 0 {
			w.buf = append(w.buf, ',')
		}
		length++
		if d.Next() == jx.Array {
			return w.array(d, depth+1)
		}
		raw, err := d.Raw()
		if err != nil || w.dimensions != 0 && w.dimensions != depth {
			return errNoArray
		}
		w.dimensions = depth
		return w.value(bytes.TrimSpace(raw))
	})
	if err != nil || length == 0 && depth > 1 || w.lengths[depth] != 0 && w.lengths[depth] != length {
		return errNoArray
	}
	w.buf, w.lengths[depth] = append(w.buf, '}'), length
	return nil
}

func (w *arrayWriter) value(raw []byte) error {
	if raw[0] == 'n' {
		w.buf = append(w.buf, "NULL"...)
		return nil
	}
	v, ok := w.element.parse(raw)
	if !ok {
		return errNoArray
	}
	// The text is already escaped for COPY, and the array's own escapes need that too.
	w.scratch = appendValue(w.scratch[:0], v, w.element.sql)
	w.buf = append(w.buf, '"')
	for i := 0; i < len(w.scratch); i++ {
		switch b := w.scratch[i]; {
		case b == '"':
			w.buf = append(w.buf, `\\"`...)
		case b == '\\' && w.scratch[i+1] == '\\':
			w.buf = append(w.buf, `\\\\`...)
			i++
		default:
			w.buf = append(w.buf, b)
		}
	}
	w.buf = append(w.buf, '"')
	return nil
}

func (e elementType) parse(raw []byte) (value.Value, bool) {
	digits, isHex := bytes.CutPrefix(raw, []byte(`"\\x`))
	if isHex && e.lake.Kind == value.Bytes { // PostgreSQL's own text
		data, err := hex.AppendDecode(nil, digits[:len(digits)-1])
		return value.Value{Kind: value.Bytes, Bytes: data}, err == nil
	}
	v, ok := value.Parse(raw, e.lake)
	switch {
	case e.sql == uuid:
		ok = ok && isUUID(v.Bytes)
	case e.lake.Kind == value.Int32:
		ok = ok && v.Int == int64(int32(v.Int))
	case e.lake.Kind == value.Time:
		ok = ok && v.Int >= 0 && v.Int <= int64(24*time.Hour)
	}
	return v, ok
}
