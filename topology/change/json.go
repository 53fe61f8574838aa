package change

import (
	"bytes"
	"encoding/json"
	"fmt"
)

// MarshalJSON writes the change as a tuple of an updating stream is written: the row's fields, and then _op. A row that
// is not an object goes in the field value.
func (r Row[T]) MarshalJSON() ([]byte, error) {
	row, err := json.Marshal(&r.Value)
	if err != nil {
		return nil, err
	}
	switch {
	case row[0] != '{':
		row = fmt.Appendf(nil, `{"value":%s,`, row)
	case len(row) == len("{}"):
		row = row[:1]
	default:
		row[len(row)-1] = ','
	}
	return fmt.Appendf(row, "%q:%q}", Field, r.Kind), nil
}

// UnmarshalJSON reads what MarshalJSON wrote. A row without _op is an insert.
func (r *Row[T]) UnmarshalJSON(data []byte) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return err
	}
	*r = Row[T]{}
	if kind, hasKind := fields[Field]; hasKind {
		if err := json.Unmarshal(kind, &r.Kind); err != nil {
			return err
		}
		delete(fields, Field)
	}
	object, err := json.Marshal(fields)
	if err != nil {
		return err
	}
	err = decodeExactly(object, &r.Value)
	if value, hasValue := fields["value"]; err != nil && hasValue && len(fields) == 1 {
		return decodeExactly(value, &r.Value)
	}
	return err
}

// decodeExactly keeps the digits of a number in a field of type any.
func decodeExactly(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}
