// Package debezium decodes the JSON that Debezium's connectors write, with or without schemas, in envelopes or flattened.
package debezium

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/scan"
)

// Refused is the member of an envelope in which Gale's own reader says why its row must be quarantined.
const Refused = "gale_refused"

// Decoder is an [event.Decoder]. The zero Decoder is ready to use.
type Decoder struct {
	schemas  map[string]*schema
	object   object
	position []uint64
	events   [1]event.Event
}

// object has the members of a message that say what it is, each as JSON.
type object struct {
	members                            int
	schema, payload, before, after, op []byte
	written, deleted                   []byte
	ddl, databaseName, filter          []byte
	status, data, refused              []byte
	hasSource, hasDDL                  bool
	hints                              hints
	// source is from an envelope's source, and flat from the members that begin with __.
	source, flat origin
}

func isObject(raw []byte) bool { return len(raw) > 0 && raw[0] == '{' }
func isNull(raw []byte) bool   { return len(raw) == 0 || raw[0] == 'n' }

// isWrapper tells the converter's wrapping from a row that has a column called payload.
func (o *object) isWrapper() bool {
	alone := o.members == 1 || o.members == 2 && o.schema != nil && (isNull(o.schema) || isObject(o.schema))
	return alone && o.payload != nil && (o.schema != nil || isNull(o.payload) || isObject(o.payload))
}

func (o *object) isEnvelope() bool {
	hasRows := (o.before != nil || o.after != nil) && (isNull(o.before) || isObject(o.before)) && (isNull(o.after) || isObject(o.after))
	fromConnector := o.hasSource && (o.source.table != nil || o.source.connector != nil)
	return hasRows && (o.op != nil || o.hasSource) || fromConnector && (o.op != nil || o.hasDDL)
}

func (d *Decoder) scan(text []byte) error {
	o, r := &d.object, scan.New(text)
	*o = object{}
	r.Enter()
	for name, ok := r.Member(); ok; name, ok = r.Member() {
		o.members++
		o.hints |= hintOf(name)
		if string(name) != "source" || !r.Enter() {
			o.set(name, r.Value())
			continue
		}
		o.hasSource = true
		for name, ok := r.Member(); ok; name, ok = r.Member() {
			o.source.set(name, r.Value())
		}
	}
	if !r.Done() {
		return syntaxError(text)
	}
	return nil
}

func (o *object) set(name, raw []byte) {
	switch string(name) {
	case "before":
		o.before = raw
	case "after":
		o.after = raw
	case "op":
		o.op = raw
	case "ts_ms":
		o.written = raw
	case "schema":
		o.schema = raw
	case "payload":
		o.payload = raw
	case "ddl":
		o.hasDDL, o.ddl = true, raw
	case "databaseName":
		o.databaseName = raw
	case "filter":
		o.filter = raw
	case "status":
		o.status = raw
	case "data":
		o.data = raw
	case Refused:
		o.refused = raw
	case "__deleted":
		o.deleted = raw
	case "__op":
		o.flat.op = raw
	case "__ts_ms":
		o.flat.written = raw
	default:
		if field, ok := bytes.CutPrefix(name, []byte("__")); ok {
			o.flat.set(bytes.TrimPrefix(field, []byte("source_")), raw)
		}
	}
}

// syntaxError quotes nothing of the message, which may have excluded columns.
func syntaxError(text []byte) error {
	if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); ok {
		return fmt.Errorf("it is not JSON: it goes wrong at byte %d of %d", bad.Offset, len(text))
	}
	if isObject(text) {
		return fmt.Errorf("it is nested more than %d deep", scan.MaxDepth)
	}
	return errors.New("it is not a JSON object")
}

// unwrap returns the payload and its schema. If the payload is an object, it has been scanned.
func (d *Decoder) unwrap(text []byte) (payload []byte, s *schema, err error) {
	if payload = bytes.TrimSpace(text); !isObject(payload) {
		return payload, &noSchema, nil
	}
	if err = d.scan(payload); err != nil || !d.object.isWrapper() {
		return payload, &noSchema, err
	}
	payload = d.object.payload
	if s, err = d.schemaOf(d.object.schema); err == nil && isObject(payload) {
		err = d.scan(payload)
	}
	return payload, s, err
}

// Decode returns the one event of a message.
func (d *Decoder) Decode(m *event.Message) ([]event.Event, error) {
	e := &d.events[0]
	*e = event.Event{Key: d.keyOf(m.Key)}
	if !utf8.Valid(m.Value) {
		return nil, errors.New("it is not UTF-8 text")
	}
	payload, s, err := d.unwrap(m.Value)
	switch {
	case err != nil:
	case len(payload) == 0 || string(payload) == "null":
		if e.Key.JSON != nil {
			// Nothing tells whether it is of MongoDB, whose key has another name than the column.
			e.Op, e.Before = event.Tombstone, documentKey(e.Key)
		}
	case !isObject(payload):
		err = syntaxError(payload)
	case d.object.isEnvelope():
		err = d.fromEnvelope(e, s)
	case d.object.isControl():
		e.Time = timeOf(d.object.written)
	default:
		e.Columns = s.flatColumns
		err = cmp.Or(d.object.otherTool(), d.fromFlatRow(e, event.Row{JSON: payload, Types: s.flat}))
	}
	return d.events[:], err
}

// keyOf takes what is not JSON for the text of a key of one column, as Kafka's string converter writes it.
func (d *Decoder) keyOf(key []byte) event.Row {
	if key == nil {
		return event.Row{}
	}
	payload, s, err := d.unwrap(key)
	switch {
	case len(payload) == 0 || string(payload) == "null" || !utf8.Valid(key):
		return event.Row{}
	case err == nil && (isObject(payload) || jx.Valid(payload)):
		return event.Row{JSON: payload, Types: s.flat}
	case isObject(payload) || bytes.HasPrefix(payload, []byte("Struct{")):
		return event.Row{}
	}
	var quoted jx.Writer
	quoted.ByteStr(key)
	return event.Row{JSON: quoted.Buf}
}

func (d *Decoder) fromEnvelope(e *event.Event, s *schema) error {
	o := &d.object
	if isObject(o.before) {
		e.Before = event.Row{JSON: o.before, Types: s.row}
	}
	if isObject(o.after) {
		e.After = event.Row{JSON: o.after, Types: s.row}
	}
	if len(e.Key.Types) == 0 { // keys have a converter of their own, which may write no schemas
		e.Key.Types = s.row
	}
	e.Columns = s.rowColumns
	o.source.op, o.source.written = o.op, o.written
	err := d.locate(e, &o.source)
	if o.refused != nil {
		return fmt.Errorf("%.1000s", text(o.refused))
	}
	if string(text(o.source.connector)) == "mongodb" || !isNull(o.source.ordinal) {
		if err := fromDocuments(e, o); err != nil {
			return err
		}
	}
	switch op := string(o.op); {
	case op == `"c"`, op == `"u"`, op == `"r"`:
		if e.Op = event.Set; e.After.JSON == nil {
			return fmt.Errorf("its op is %s, and it has no row in after", op)
		}
	case op == `"d"`:
		e.Op = event.Delete
	case op == `"t"`:
		e.Op = event.Truncate
	case op == `"`+string(DescribeOp)+`"` && e.Own:
		e.Op = event.Describe
	case op == `"m"`:
	case op == "" && o.hasDDL:
		fromDDL(e, o)
	case op == "":
		return errors.New("it has no op")
	default:
		return fmt.Errorf("its op is %.20s, and not c, u, r, d, t or m", op)
	}
	return err
}

func (d *Decoder) fromFlatRow(e *event.Event, row event.Row) error {
	o := &d.object
	if e.Flat = true; string(text(o.deleted)) == "true" || string(o.flat.op) == `"d"` {
		e.Op, e.Before = event.Delete, row
	} else {
		e.Op, e.After = event.Set, row
	}
	return d.locate(e, &o.flat)
}
