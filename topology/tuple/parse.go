package tuple

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/gale-stream/gale/topology/decimal"
)

// Parser reads JSON without changing a digit of any number. It is faster on objects that have
// the fields of the one before. The zero value is ready for use by one goroutine.
type Parser struct {
	decoder jx.Decoder
	// names are those of the previous object, and are all different.
	names []string
}

// Object parses one JSON object. Of two fields with one name, the later value stands.
func (p *Parser) Object(data []byte) (Tuple, error) {
	d := &p.decoder
	d.ResetBytes(data)
	if d.Next() != jx.Object {
		value, err := p.Value(data)
		if err == nil {
			err = fmt.Errorf("it is a JSON %s, not an object", Kind(value))
		}
		return nil, err
	}
	t, familiar := make(Tuple, 0, len(p.names)), true
	err := d.ObjBytes(func(d *jx.Decoder, key []byte) (err error) {
		var f Field
		if i := len(t); i < len(p.names) && p.names[i] == string(key) {
			f.Name = p.names[i]
		} else {
			f.Name, familiar = string(key), false
		}
		f.Value, err = readValue(d, 1)
		t = append(t, f)
		return err
	})
	if err := p.finish(data, err); err != nil {
		return nil, err
	}
	if !familiar {
		t = withoutRepeats(t)
		p.names = t.Names()
	}
	return t, nil
}

// Value parses any one JSON value.
func (p *Parser) Value(data []byte) (any, error) {
	p.decoder.ResetBytes(data)
	value, err := readValue(&p.decoder, 0)
	if err := p.finish(data, err); err != nil {
		return nil, err
	}
	return value, nil
}

// UnmarshalJSON reads an object, or null.
func (t *Tuple) UnmarshalJSON(data []byte) (err error) {
	if string(data) != "null" {
		*t, err = new(Parser).Object(data)
	}
	return err
}

// Kind names the kind of a value for a message: null, boolean, number, string, array or object.
func Kind(value any) string {
	switch value.(type) {
	case nil:
		return "null"
	case bool:
		return "boolean"
	case int64, uint64, float64, json.Number:
		return "number"
	case []any:
		return "array"
	case map[string]any:
		return "object"
	}
	return "string"
}

func (p *Parser) finish(data []byte, err error) error {
	switch {
	case errors.Is(err, errTooDeep):
		return errTooDeep
	case !utf8.Valid(data):
		return errors.New("it is not valid JSON: it has bytes that are not UTF-8")
	case err == nil && p.decoder.Skip() == io.EOF: //nolint:errorlint // a wrapped one is from a further value
		return nil
	}
	// The standard library words the fault better.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(data, new(json.RawMessage))); ok {
		return fmt.Errorf("it is not valid JSON: %w, at byte %d", syntax, syntax.Offset)
	}
	return fmt.Errorf("it is not valid JSON: %w", err)
}

func withoutRepeats(t Tuple) Tuple {
	places := make(map[string]int, len(t))
	kept := t[:0]
	for _, f := range t {
		if i, ok := places[f.Name]; ok {
			kept[i] = f
		} else {
			places[f.Name] = len(kept)
			kept = append(kept, f)
		}
	}
	return kept
}

func readValue(d *jx.Decoder, depth int) (any, error) {
	if depth > maxDepth {
		return nil, errTooDeep
	}
	switch d.Next() {
	case jx.String:
		return d.Str()
	case jx.Number:
		text, err := d.Raw()
		return number(bytes.TrimLeft(text, " \t\r\n")), err
	case jx.Bool:
		return d.Bool()
	case jx.Array:
		list := []any{}
		err := d.Arr(func(d *jx.Decoder) error {
			element, err := readValue(d, depth+1)
			list = append(list, element)
			return err
		})
		return list, err
	case jx.Object:
		object := map[string]any{}
		err := d.Obj(func(d *jx.Decoder, name string) (err error) {
			object[name], err = readValue(d, depth+1)
			return err
		})
		return object, err
	}
	return nil, d.Null()
}

// shortFraction is the length of 15 digits and a point, which a float64 always keeps.
const shortFraction = 16

// number keeps as text whatever a machine's number would change.
func number(text []byte) any {
	if !bytes.ContainsAny(text, ".eE") {
		if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			return n
		}
		if n, err := strconv.ParseUint(string(text), 10, 64); err == nil {
			return n
		}
		return json.Number(text)
	}
	f, err := strconv.ParseFloat(string(text), 64)
	if err == nil && (len(text) <= shortFraction && !bytes.ContainsAny(text, "eE") || fitsFloat(text, f)) {
		return f
	}
	return json.Number(text)
}

func fitsFloat(text []byte, f float64) bool {
	d, ok := decimal.Parse(string(text))
	return ok && d.FitsFloat(f)
}
