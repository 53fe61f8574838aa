package warehouse

// The lake has a UUID as a string, and an array or a document as JSON. Where the source's type is known, the warehouse
// has that. A column falls back to its plain type, text or json, when it has a value that the other would refuse.

import (
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// misfitError names the columns that must have their plain types.
type misfitError struct{ columns []string }

func (misfitError) Error() string { return "a column has a value that is not of its source's type" }

// plainColumns names those that do not get their sources' types.
type plainColumns struct {
	// Misfits have had a value of another type since the last load that sent every row.
	Misfits []string `json:"misfits,omitempty"`
	// Kept were made with a record of format 1, and keep their types for the views and queries that rely on them.
	Kept []string `json:"kept,omitempty"`
}

func (p *place) plainColumns() plainColumns {
	switch {
	case p.relation == 0:
		return plainColumns{}
	case p.format == 1:
		return plainColumns{Kept: p.record.Known}
	}
	return p.record.plainColumns
}

// refine gives a column its source's type in place of its plain one, if it may have it. It lists those that may not.
func (l *layout) refine(c *column, in *lake.Column, isKey bool, plain plainColumns, s shape) {
	element, isArray := elementOf(in.SourceType)
	isString := in.Type.Kind == value.String && in.Declared.Kind == value.Null
	switch {
	case slices.Contains(plain.Kept, c.name) && s.types[c.name] == c.typ:
		l.plain.Kept = append(l.plain.Kept, c.name)
	case slices.Contains(plain.Misfits, c.name):
		l.plain.Misfits = append(l.plain.Misfits, c.name)
	case isString && in.SourceType == value.SourceUUID:
		c.typ = uuid
	case isKey: // since two that differ in the lake could be equal as jsonb
	case c.typ == jsonText && isArray:
		c.typ, c.element = element.sql+"[]", element
	case c.typ == jsonText && in.SourceType != value.SourceJSON, isString && in.SourceType == value.SourceJSONB:
		c.typ = jsonb
	}
}

// appendCell appends a value in the text format of COPY, and reports false if the column's type does not have it.
func (c *column) appendCell(buf []byte, v value.Value) (_ []byte, ok bool) {
	switch {
	case v.Kind != value.String && v.Kind != value.JSON:
	case c.typ == uuid:
		return append(buf, v.Bytes...), isUUID(v.Bytes)
	case c.typ == jsonb:
		return appendJSONB(buf, v.Bytes)
	case c.element.sql != "":
		return appendArray(buf, v.Bytes, c.element)
	}
	return appendValue(buf, v, c.typ), true
}

// isUUID takes only the form that PostgreSQL prints, so that two keys which differ in the lake differ in the warehouse.
func isUUID(text []byte) bool {
	for i, b := range text {
		isHyphen := i == 8 || i == 13 || i == 18 || i == 23
		if isHyphen != (b == '-') || !isHyphen && (b < '0' || b > '9') && (b < 'a' || b > 'f') {
			return false
		}
	}
	return len(text) == 36
}
