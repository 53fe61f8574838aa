// Package rolling is the bolt that writes whole files of JSON Lines, Parquet or Avro, in Hive-style partitions. The s3
// bolt uses it for any of them, and the file bolt for the formats that it cannot append to.
package rolling

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/columnar"
	"github.com/gale-stream/gale/topology/internal/records"
	"github.com/gale-stream/gale/topology/internal/spelling"
)

// Store is where the files go. Its methods and errors are those of a bucket.Bucket.
type Store interface {
	Check(ctx context.Context) error
	CheckKey(key string) error
	Put(ctx context.Context, key string, data []byte) error
	Create(ctx context.Context, key string, data []byte) error
}

// Options are the s3 bolt's options of the same names, with their defaults.
type Options struct {
	Format, Compression, Nested        string
	PartitionBy                        []any
	Columns                            flux.Pairs
	MaxBytes, MaxRecords, MaxOpenFiles int
	MaxAge                             time.Duration
	// Open is called by each task.
	Open func() (_ Store, release func(), _ error)

	levels  partitioning
	columns []columnar.Field
}

// Resolve validates the options, and sets the defaults of the format and the compression. It must be called before
// [AddBolt]. The input's fields are nil if they are not known.
func (o *Options) Resolve(fields []string, reject func(option string, err error)) {
	o.levels = newPartitioning(o.PartitionBy, fields, reject)
	if o.Format == "" && len(o.Columns) > 0 {
		o.Format = records.Parquet
	}
	switch o.Format {
	case records.Parquet:
		o.Compression = cmp.Or(o.Compression, "snappy")
	case records.Avro:
		o.Compression = cmp.Or(o.Compression, "gzip") // the only one that every Avro reader must have
	default:
		o.checkLines(reject)
		return
	}
	reject("format", records.CheckLinked(o.Format))
	o.parseColumns(fields, reject)
}

func (o *Options) checkLines(reject func(string, error)) {
	const onlyContainers = "it is for the format parquet or avro, and the format is jsonl"
	if len(o.Columns) > 0 {
		reject("columns", errors.New(onlyContainers))
	}
	if o.Nested != "" {
		reject("nested", errors.New(onlyContainers))
	}
	if o.Compression == "snappy" {
		reject("compression", errors.New("snappy is for the format parquet or avro; jsonl takes gzip or zstd"))
	}
}

func (o *Options) parseColumns(fields []string, reject func(string, error)) {
	if len(o.Columns) > columnar.MaxColumns {
		reject("columns", fmt.Errorf("there are %d, and may be %d", len(o.Columns), columnar.MaxColumns))
		return
	}
	for i, c := range o.Columns {
		columnType, typeErr := columnar.ParseType(c.Value)
		switch {
		case typeErr != nil:
			reject("columns", typeErr)
		case o.levels.has(c.Name):
			reject("columns", fmt.Errorf("%q is in partition_by, so readers take it from the path; leave it out here",
				c.Name))
		case slices.ContainsFunc(o.Columns[:i], func(earlier flux.Pair) bool { return earlier.Name == c.Name }):
			reject("columns", fmt.Errorf("%q is named twice", c.Name))
		default:
			reject("columns", spelling.CheckField(c.Name, fields))
		}
		o.columns = append(o.columns, columnar.Field{Name: c.Name, Type: columnType})
	}
}

// AddBolt adds the bolt, and the committer that replaces it under exactly-once or with an updating input.
func AddBolt[T any](
	b *topology.Builder, name string, o Options, encoder *structs.Encoder[T], inputs ...topology.Input[T],
) *topology.Component[topology.None] {
	newBolt := func() *bolt[T] { return &bolt[T]{sink: sink[T]{options: o, encoder: encoder}} }
	c := topology.AddBolt(b, name, newBolt, inputs...)
	topology.AddCommitter(c, func() *Committer[T] { return NewCommitter(o, encoder) })
	return c
}
