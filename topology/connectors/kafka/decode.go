package kafka

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/tuple"
)

// recordsPerProjection is how often a decoder asks whether skipping fields still saves work.
const recordsPerProjection = 256

var recordFields = []string{"key", "value", "headers", "timestamp", "topic", "partition", "offset"}

// noHeaders can be shared, since tuples are immutable.
var noHeaders = map[string]any{}

// tupleDecoding returns how the spout of [AddSpout] decodes records.
func (s *subscription) tupleDecoding(reject rejectFunc) decoding[tuple.Tuple] {
	keys, values := namedCodecs(s.KeyFormat, s.KeySchema, s.Format, s.Schema, reject)
	prototype := decoder{fields: s.Fields, format: s.Format, lift: s.Lift, keys: keys}
	if !isPlainFormat(s.Format) {
		prototype.values = values
	}
	return decoding[tuple.Tuple]{
		isCheap: keys == nil && (s.Format == "text" || s.Format == "bytes"),
		newDecoder: func(task *topology.Task) decodeFunc[tuple.Tuple] {
			d := prototype
			d.projection = s.projection(task)
			d.feedsTable = task.FeedsTable() && slices.Contains(s.Fields, "key")
			return d.decode
		},
	}
}

// projection returns the fields of JSON values that are worth decoding, or nil for all of them.
func (s *subscription) projection(task *topology.Task) *tuple.Projection {
	if s.project == nil || !s.Lift || s.Format != "json" {
		return nil
	}
	// An object's own field replaces the record's field of that name, so the parser must not skip it.
	ofRecord := slices.DeleteFunc(slices.Clone(s.Fields), func(name string) bool { return name == "value" })
	return s.project(task.Edges()).Including(ofRecord)
}

// decoder converts records to tuples. It copies the bytes, so that one tuple does not keep a whole fetch in memory.
type decoder struct {
	fields []string
	format string
	lift   bool
	// keys is nil without key_format. values is nil for the plain formats, which the decoder handles itself.
	keys, values codec.Codec[any]
	parser       tuple.Parser
	// projection is nil unless unused JSON fields may be skipped. parsed counts the objects, to renew it.
	projection *tuple.Projection
	parsed     int
	// feedsTable is set if a table must tell each record's key, and whether it is a tombstone.
	feedsTable bool
}

func (d *decoder) decode(ctx context.Context, r *kgo.Record, from *claim) (t tuple.Tuple, err error) {
	lifted := d.lift && r.Value != nil
	if lifted {
		t, err = d.object(ctx, r)
		if err == nil && d.feedsTable {
			err = d.checkOwnKey(ctx, t, r)
		}
		if err != nil {
			return nil, err
		}
	} else {
		t = make(tuple.Tuple, 0, len(d.fields))
	}
	for _, name := range d.fields {
		if lifted && (name == "value" || t.Index(name) >= 0) {
			continue
		}
		value, err := d.field(ctx, name, r, from)
		if err != nil {
			return nil, err
		}
		t = append(t, tuple.Field{Name: name, Value: value})
	}
	if d.feedsTable && r.Value == nil {
		t = t.With("value", nil)
	}
	return t, nil
}

// checkOwnKey refuses a value whose field key would hide a different key of its record from a table.
func (d *decoder) checkOwnKey(ctx context.Context, object tuple.Tuple, r *kgo.Record) error {
	own, hasOwn := object.Lookup("key")
	if !hasOwn || r.Key == nil {
		return nil
	}
	key, err := d.field(ctx, "key", r, nil)
	if err == nil && tuple.Text(own) != tuple.Text(key) {
		return malformed(r.Value, errors.New("its field key is not the record's key, so a tombstone could not delete "+
			"this row; if the topic has no tombstones, give its spout fields: [value]"))
	}
	return err
}

// object returns the fields of a record's value.
func (d *decoder) object(ctx context.Context, r *kgo.Record) (tuple.Tuple, error) {
	if d.values == nil {
		if d.parsed%recordsPerProjection == 0 {
			d.parser.Project(d.projection.For(recordsPerProjection))
		}
		d.parsed++
		return d.parser.Object(r.Value)
	}
	value, err := decodeValue(ctx, d.values, r)
	if err != nil {
		return nil, err
	}
	switch v := value.(type) {
	case tuple.Tuple:
		return slices.Clip(v), nil
	case map[string]any:
		t := make(tuple.Tuple, 0, len(v)+len(d.fields))
		for _, name := range slices.Sorted(maps.Keys(v)) {
			t = append(t, tuple.Field{Name: name, Value: v[name]})
		}
		return t, nil
	}
	return nil, fmt.Errorf("it is of the kind %s, and lift needs a value that has fields", tuple.Kind(value))
}

// nested converts a codec's result to the value of a field, in which a record is a map.
func nested(value any, err error) (any, error) {
	if t, ok := value.(tuple.Tuple); ok {
		return t.Map(), err
	}
	return value, err
}

func (d *decoder) field(ctx context.Context, name string, r *kgo.Record, from *claim) (any, error) {
	switch name {
	case "key":
		if d.keys != nil && r.Key != nil {
			return nested(decodeKey(ctx, d.keys, r))
		}
		return d.textOrBytes(r.Key), nil
	case "headers":
		return d.headers(r.Headers), nil
	case "timestamp":
		return r.Timestamp.UTC(), nil
	case "topic":
		return from.topicValue, nil
	case "partition":
		return int64(r.Partition), nil
	case "offset":
		return r.Offset, nil
	}
	if d.values != nil && r.Value != nil {
		return nested(decodeValue(ctx, d.values, r))
	}
	return d.value(r.Value)
}

func (d *decoder) value(raw []byte) (any, error) {
	switch {
	case raw == nil:
		return nil, nil
	case d.format == "json":
		return d.parser.Value(raw)
	case d.format == "bytes":
		return bytes.Clone(raw), nil
	case !utf8.Valid(raw):
		return nil, errors.New("the value is not UTF-8 text; the format bytes takes any value")
	}
	return string(raw), nil
}

func (d *decoder) textOrBytes(raw []byte) any {
	switch {
	case raw == nil:
		return nil
	case d.format == "bytes" || !utf8.Valid(raw):
		return bytes.Clone(raw)
	}
	return string(raw)
}

func (d *decoder) headers(headers []kgo.RecordHeader) map[string]any {
	if len(headers) == 0 {
		return noHeaders
	}
	byName := make(map[string]any, len(headers))
	for _, h := range headers {
		byName[strings.Clone(h.Key)] = d.textOrBytes(h.Value)
	}
	return byName
}

// malformed keeps a value that is not text in base64, since dead letters are stored as JSON.
func malformed(raw []byte, cause error) error {
	if utf8.Valid(raw) {
		return topology.Malformed(string(raw), cause)
	}
	return topology.Malformed(base64.StdEncoding.EncodeToString(raw),
		fmt.Errorf("%w (the dead letter has it in base64)", cause))
}

// trace holds a record's W3C Trace Context headers.
type trace struct{ parent, state string }

func traceOf(r *kgo.Record) *trace {
	var found trace
	for _, h := range r.Headers {
		switch h.Key {
		case traceparentHeader:
			found.parent = string(h.Value)
		case tracestateHeader:
			found.state = string(h.Value)
		}
	}
	if found.parent == "" {
		return nil
	}
	return new(found)
}
