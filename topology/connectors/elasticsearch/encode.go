package elasticsearch

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/connectors/internal/template"
	"github.com/gale-stream/gale/topology/tuple"
)

// maxIDBytes is the server's limit. With a longer id, the server would reject the whole request.
const maxIDBytes = 512

// encoder turns tuples into the lines of a bulk request.
type encoder struct {
	action             string
	index, id, routing *template.Template
	versionField       string
	fields             []string
	// isEncoded says that each tuple has its document as bytes from a codec.
	isEncoded bool
	// defaultID, if set, is the id of the next document, in place of the template.
	defaultID string
}

// addressFields returns the fields that say where a document is.
func (e encoder) addressFields() (fields []string) {
	for _, t := range []*template.Template{e.index, e.id, e.routing} {
		if t != nil {
			fields = append(fields, t.Fields()...)
		}
	}
	return fields
}

// document identifies a document. Its id is empty if the server is to generate it.
type document struct{ index, id string }

// append appends a tuple's action line and, except for a delete, its source line. On an error it returns buf unchanged.
func (e encoder) append(buf []byte, t tuple.Tuple) ([]byte, document, error) {
	metadata, d, err := e.actionMetadata(t)
	if err != nil {
		return buf, d, err
	}
	out, err := tuple.Tuple{{Name: e.action, Value: metadata}}.AppendJSON(buf)
	out = append(out, '\n')
	if err != nil || e.action == "delete" {
		return out, d, err
	}
	if e.isEncoded {
		source, _ := t.Get(structs.EncodedField).([]byte)
		if out, err = e.appendEncoded(out, source); err != nil {
			return buf, d, err
		}
		return append(out, '\n'), d, nil
	}
	if e.fields != nil {
		chosen := make(tuple.Tuple, 0, len(e.fields))
		for _, name := range e.fields {
			if value, ok := t.Lookup(name); ok {
				chosen = append(chosen, tuple.Field{Name: name, Value: value})
			}
		}
		t = chosen
	}
	if e.action == "update" {
		t = tuple.Tuple{{Name: "doc", Value: t}, {Name: "doc_as_upsert", Value: true}}
	}
	if out, err = t.AppendJSON(out); err != nil {
		return buf, d, err
	}
	return append(out, '\n'), d, nil
}

// actionMetadata returns the metadata object of a tuple's action line.
func (e encoder) actionMetadata(t tuple.Tuple) (metadata tuple.Tuple, d document, err error) {
	// add renders a template into the metadata. It does nothing after an error.
	add := func(key, option string, from *template.Template) (text string) {
		if from == nil || err != nil {
			return ""
		}
		text, err = from.Render(t)
		if err == nil && text == "" {
			err = errors.New("it is empty")
		}
		metadata = append(metadata, tuple.Field{Name: key, Value: text})
		if err != nil {
			err = fmt.Errorf("%s: %w", option, err)
		}
		return text
	}
	d.index = add("_index", "index", e.index)
	d.id = add("_id", "id", e.id)
	if e.defaultID != "" {
		metadata = append(metadata, tuple.Field{Name: "_id", Value: e.defaultID})
	}
	add("routing", "routing", e.routing)
	switch {
	case err != nil:
	case len(d.id) > maxIDBytes:
		err = fmt.Errorf("id: it has %d bytes, and the server takes %d", len(d.id), maxIDBytes)
	case e.versionField != "":
		var version int64
		version, err = versionOf(t, e.versionField)
		metadata = append(metadata, tuple.Field{Name: "version", Value: version},
			tuple.Field{Name: "version_type", Value: "external_gte"})
	case e.action == "update":
		metadata = append(metadata, tuple.Field{Name: "retry_on_conflict", Value: int64(3)})
	}
	return metadata, d, err
}

func versionOf(t tuple.Tuple, field string) (int64, error) {
	value, err := t.Need(field)
	if err != nil {
		return 0, fmt.Errorf("version_field: %w", err)
	}
	text := tuple.Text(value)
	version, err := strconv.ParseInt(strings.TrimSuffix(text, ".0"), 10, 64)
	if at, timeErr := time.Parse(time.RFC3339Nano, text); timeErr == nil && at.Year() >= 1970 && at.Year() < 2262 {
		version, err = at.UnixNano(), nil
	}
	if err != nil || version < 0 {
		return 0, fmt.Errorf("version_field: %.40q is neither a whole number from 0 up nor a time since 1970", text)
	}
	return version, nil
}
