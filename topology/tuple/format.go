package tuple

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/gale-stream/gale/topology/internal/scan"
)

// AppendJSON appends a tuple or a value as JSON on one line. On an error it returns buf unchanged.
//
// A tuple's fields keep their order, and those of a map are sorted. Bytes and times are written as [Text] gives them.
func AppendJSON(buf []byte, value any) ([]byte, error) {
	w := jx.Writer{Buf: buf}
	if err := writeValue(&w, value, 0); err != nil {
		return buf, err
	}
	return w.Buf, nil
}

// AppendJSON appends the tuple as a JSON object, like the function [AppendJSON].
func (t Tuple) AppendJSON(buf []byte) ([]byte, error) {
	if u := t.undecoded(); u != nil && u.isCanonical && u.isOriginal(t) {
		return append(buf, u.text...), nil
	}
	w := jx.Writer{Buf: buf}
	if err := writeTuple(&w, t, 0); err != nil {
		return buf, err
	}
	return w.Buf, nil
}

// MarshalJSON encodes the tuple as a JSON object.
func (t Tuple) MarshalJSON() ([]byte, error) { return t.AppendJSON(nil) }

func writeTuple(w *jx.Writer, t Tuple, depth int) error {
	w.ObjStart()
	for i, f := range t.allFields() {
		if i > 0 {
			w.Comma()
		}
		writeString(w, f.Name)
		w.Buf = append(w.Buf, ':')
		if err := writeValue(w, f.Value, depth+1); err != nil {
			if depth == 0 {
				err = fmt.Errorf("field %q: %w", f.Name, err)
			}
			return err
		}
	}
	w.ObjEnd()
	return nil
}

func writeValue(w *jx.Writer, value any, depth int) error {
	if depth > maxDepth {
		return errTooDeep
	}
	switch v := value.(type) {
	case nil:
		w.Null()
	case bool:
		w.Bool(v)
	case int64:
		w.Int64(v)
	case uint64:
		w.UInt64(v)
	case float64:
		return writeFloat(w, v)
	case string:
		writeString(w, v)
	case time.Time:
		w.Buf = append(v.AppendFormat(append(w.Buf, '"'), time.RFC3339Nano), '"')
	case []byte:
		writeString(w, Text(v))
	case json.Number:
		text, err := json.Marshal(v)
		w.Raw(text)
		return err
	case Tuple:
		return writeTuple(w, v, depth)
	case map[string]any:
		sorted := make(Tuple, 0, len(v))
		for _, name := range slices.Sorted(maps.Keys(v)) {
			sorted = append(sorted, Field{name, v[name]})
		}
		return writeTuple(w, sorted, depth)
	case []any:
		w.ArrStart()
		for i, element := range v {
			if i > 0 {
				w.Comma()
			}
			if err := writeValue(w, element, depth+1); err != nil {
				return err
			}
		}
		w.ArrEnd()
	default:
		normal, err := normalize(value, depth)
		if err != nil {
			return err
		}
		return writeValue(w, normal, depth)
	}
	return nil
}

func writeString(w *jx.Writer, s string) {
	if scan.IsPlainString(s) {
		w.Buf = append(append(append(w.Buf, '"'), s...), '"')
		return
	}
	if !utf8.ValidString(s) {
		s = strings.ToValidUTF8(s, string(utf8.RuneError))
	}
	w.Str(s)
}

// writeFloat appends ".0" to a whole number, so that it is read back as a float and not as an integer.
func writeFloat(w *jx.Writer, f float64) error {
	size := math.Abs(f)
	switch start := len(w.Buf); {
	case math.IsNaN(f) || math.IsInf(f, 0):
		return fmt.Errorf("JSON has no way to write %v", f)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		w.Buf = strconv.AppendFloat(w.Buf, f, 'e', -1, 64)
	default:
		w.Buf = strconv.AppendFloat(w.Buf, f, 'f', -1, 64)
		if bytes.IndexByte(w.Buf[start:], '.') < 0 {
			w.RawStr(".0")
		}
	}
	return nil
}
