package debezium

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/go-faster/jx"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/scan"
)

// place is where in a message a value stands, which says what may be taken out of it.
type place uint8

const (
	inWrapper place = iota
	inEnvelope
	inSource
	inRow
	// inSchema and inEnvelopeSchema are the schemas of a row and of an envelope.
	inSchema
	inEnvelopeSchema
)

// Redact takes columns out of the rows, the key and the schemas, and with them the text of any query.
// Names match whatever their case, since a slip there must not let a secret through.
func (d *Decoder) Redact(m *event.Message, columns []string) (key, value []byte, err error) {
	if key, err = d.redact(m.Key, columns); err != nil && !isObject(bytes.TrimSpace(m.Key)) && !bytes.HasPrefix(m.Key, []byte("Struct{")) {
		key = m.Key // a single value, which has no columns
	}
	value, err = d.redact(m.Value, columns)
	return key, value, err
}

func (d *Decoder) redact(text []byte, columns []string) ([]byte, error) {
	payload, _, err := d.unwrap(text)
	switch {
	case err != nil:
		return nil, err
	case len(payload) == 0 || string(payload) == "null":
		return text, nil
	case !isObject(payload):
		return nil, errors.New("it is not a JSON object")
	}
	r := redactor{columns: columns, payload: inRow, schema: inSchema}
	if d.object.isEnvelope() {
		r.payload, r.schema = inEnvelope, inEnvelopeSchema
	} else if d.object.before != nil || d.object.after != nil { // perhaps a broken envelope
		r.doubtful = true
	}
	at, whole := r.payload, bytes.TrimSpace(text)
	if len(payload) < len(whole) {
		at = inWrapper
	}
	if err := r.object(whole, at); err != nil || !r.changed {
		return text, err
	}
	return r.out.Buf, nil
}

type redactor struct {
	columns           []string
	payload, schema   place
	doubtful, changed bool
	out               jx.Writer
}

func (r *redactor) excludes(name []byte) bool {
	return slices.ContainsFunc(r.columns, func(column string) bool { return strings.EqualFold(column, string(name)) })
}

func (r *redactor) object(raw []byte, at place) error {
	if at == inRow && !isObject(raw) && !isNull(raw) {
		return errors.New("its row is not a JSON object")
	} else if !isObject(raw) {
		r.out.Raw(raw)
		return nil
	}
	r.out.ObjStart()
	start := len(r.out.Buf)
	members := scan.New(raw)
	members.Enter()
	for key, ok := members.Member(); ok; key, ok = members.Member() {
		member := members.Value()
		if r.drops(key, member, at) {
			r.changed = true
			continue
		}
		if len(r.out.Buf) > start {
			r.out.Comma()
		}
		r.out.FieldStart(string(key))
		if err := r.member(string(key), member, at); err != nil {
			return err
		}
	}
	r.out.ObjEnd()
	return nil
}

// drops reports whether a member is an excluded column, or may quote one as a query and MongoDB's description of an update do.
func (r *redactor) drops(name, raw []byte, at place) bool {
	switch at {
	case inRow:
		return r.excludes(name) || isQuery(name)
	case inSource:
		return string(name) == "query" && !isNull(raw)
	case inEnvelope:
		return (string(name) == "updateDescription" || string(name) == "patch") && !isNull(raw)
	}
	return false
}

// document takes the columns out of a row of MongoDB, which is JSON in a string.
func (r *redactor) document(raw []byte) error {
	inner := redactor{columns: r.columns}
	document := bytes.TrimSpace(text(raw))
	if !isObject(document) || !jx.Valid(document) {
		return errors.New("its row is not a JSON object")
	}
	err := inner.object(document, inRow)
	r.changed = r.changed || inner.changed
	r.out.ByteStr(inner.out.Buf)
	return err
}

func isQuery(key []byte) bool { return string(key) == "__query" || string(key) == "__source_query" }

func (r *redactor) member(name string, raw []byte, at place) error {
	switch isRow := name == "before" || name == "after"; {
	case at == inWrapper && name == "payload":
		return r.object(raw, r.payload)
	case at == inWrapper:
		return r.object(raw, r.schema)
	case at == inEnvelope && isRow && isString(raw):
		return r.document(raw)
	case at == inEnvelope && isRow, at == inRow && isRow && r.doubtful && isObject(raw):
		return r.object(raw, inRow)
	case at == inEnvelope && name == "source":
		return r.object(raw, inSource)
	case at >= inSchema && name == "fields" && raw[0] == '[':
		return r.fields(raw, at)
	}
	r.out.Raw(raw)
	return nil
}

func (r *redactor) fields(raw []byte, at place) error {
	r.out.ArrStart()
	start := len(r.out.Buf)
	err := jx.DecodeBytes(raw).Arr(func(j *jx.Decoder) error {
		j.Next() // or Raw has the space before it
		entry, err := j.Raw()
		if err != nil {
			return err
		}
		name := fieldName(entry)
		if at == inSchema && r.excludes(name) {
			r.changed = true
			return nil
		}
		if len(r.out.Buf) > start {
			r.out.Comma()
		}
		if at == inEnvelopeSchema && (string(name) == "before" || string(name) == "after") {
			return r.object(entry, inSchema)
		}
		r.out.Raw(entry)
		return nil
	})
	r.out.ArrEnd()
	return err
}

func fieldName(entry []byte) []byte {
	if members := scan.New(entry); members.Enter() {
		for key, ok := members.Member(); ok; key, ok = members.Member() {
			if raw := members.Value(); string(key) == "field" {
				return text(raw)
			}
		}
	}
	return nil
}
