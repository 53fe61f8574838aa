package s3

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
)

const (
	rowsPerWrite       = 256
	rowsPerGroup       = 128 << 10
	maxDictionaryBytes = 1 << 20
)

var codecs = map[string]compress.Codec{"none": &parquet.Uncompressed, "gzip": &parquet.Gzip, "snappy": &parquet.Snappy, "zstd": &parquet.Zstd}

// orderedGroup keeps the order of its fields, which a Group sorts by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

// schemaOf also returns each column's place in the file. One that has had only nulls is
// left out if it can be, since a guess at its type would clash with later files.
func schemaOf(columns []column) (_ *parquet.Schema, places []int) {
	if !slices.ContainsFunc(columns, func(c column) bool { return c.typeName != "" }) {
		columns[0].typeName, columns[0].columnType = "string", columnTypes["string"]
	}
	root := orderedGroup{Group: parquet.Group{}}
	for _, c := range columns {
		if places = append(places, len(root.fields)); c.typeName != "" {
			node := parquet.Optional(c.node)
			root.Group[c.name], root.fields = node, append(root.fields, parquet.Group{c.name: node}.Fields()...)
		}
	}
	return parquet.NewSchema("tuple", root), places
}

func (r *rows) encode(columns []column) ([]byte, error) {
	var file bytes.Buffer
	for i, c := range columns {
		if c.typeName == inferredDecimal {
			columns[i].columnType = r.decimalFor(i)
		} else if !r.table.declared {
			columns[i].columnType = columnTypes[c.typeName]
		}
	}
	schema, places := schemaOf(columns)
	// Pages of version 1 in the plain and dictionary encodings are what every reader takes.
	w := parquet.NewWriter(&file, schema, parquet.Compression(codecs[r.table.compression]), parquet.DataPageVersion(1),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain), parquet.DictionaryMaxBytes(maxDictionaryBytes), parquet.MaxRowsPerRowGroup(rowsPerGroup))

	nulls := make(parquet.Row, len(schema.Fields()))
	for i := range nulls {
		nulls[i] = parquet.NullValue().Level(0, 0, i)
	}
	batch, start := make([]parquet.Row, rowsPerWrite), 0
	for ends := range slices.Chunk(r.ends, rowsPerWrite) {
		for i, end := range ends {
			batch[i] = append(batch[i][:0], nulls...)
			for _, c := range r.cells[start:end] {
				if c.value == nil {
					continue
				}
				value, fits := columns[c.column].convert(c.value)
				if !fits {
					return nil, fmt.Errorf("%s was taken for column %q, which it does not fit", describe(c.value), columns[c.column].name)
				}
				batch[i][places[c.column]] = value.Level(0, 1, places[c.column])
			}
			start = end
		}
		if _, err := w.WriteRows(batch[:len(ends)]); err != nil {
			return nil, err
		}
	}
	err := w.Close()
	return file.Bytes(), err
}
