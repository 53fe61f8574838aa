package elasticsearch

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/connectors/internal/template"
	"github.com/gale-stream/gale/topology/tuple"
)

// maxIDBytes is the server's limit. A longer id would have it refuse the whole request.
const maxIDBytes = 512

// encoder turns tuples into the lines of a bulk request.
type encoder struct {
	action             string
	index, id, routing *template.Template
	versionField       string
	fields             []string
}

// document names one. Its id is empty if the server is to choose it.
type document struct{ index, id string }

// append returns buf as it was on an error.
func (e encoder) append(buf []byte, t tuple.Tuple) ([]byte, document, error) {
	header, d, err := e.header(t)
	if err != nil {
		return buf, d, err
	}
	out, err := tuple.Tuple{{Name: e.action, Value: header}}.AppendJSON(buf)
	if out = append(out, '\n'); err != nil || e.action == "delete" {
		return out, d, err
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

func (e encoder) header(t tuple.Tuple) (header tuple.Tuple, d document, err error) {
	add := func(key, option string, from *template.Template) (text string) {
		if from != nil && err == nil {
			if text, err = from.Render(t); err == nil && text == "" {
				err = errors.New("it is empty")
			}
			if header = append(header, tuple.Field{Name: key, Value: text}); err != nil {
				err = fmt.Errorf("%s: %w", option, err)
			}
		}
		return text
	}
	d = document{add("_index", "index", e.index), add("_id", "id", e.id)}
	switch add("routing", "routing", e.routing); {
	case err != nil:
	case len(d.id) > maxIDBytes:
		err = fmt.Errorf("id: it has %d bytes, and the server takes %d", len(d.id), maxIDBytes)
	case e.versionField != "":
		var version int64
		version, err = versionOf(t, e.versionField)
		header = append(header, tuple.Field{Name: "version", Value: version}, tuple.Field{Name: "version_type", Value: "external_gte"})
	case e.action == "update":
		header = append(header, tuple.Field{Name: "retry_on_conflict", Value: int64(3)})
	}
	return header, d, err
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
