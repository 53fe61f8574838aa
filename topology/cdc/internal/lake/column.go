package lake

import (
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// Column is one of a table's.
type Column struct {
	Name string     `json:"name"`
	Type value.Type `json:"type"`
	// Stated is the type in the latest schema, by which messages without one are read.
	Stated value.Type `json:"stated,omitzero"`
	// Declared is the type in the pipeline's file, when that was last read.
	Declared value.Type `json:"declared,omitzero"`
	// SourceType is from the latest schema too.
	SourceType value.SourceType `json:"source_type,omitempty"`
	// Digits is the most that a decimal, or an integer too large for a double, has had before its point.
	Digits int `json:"digits,omitempty"`
	// Span says that it has had a time which is negative or more than a day.
	Span     bool `json:"span,omitempty"`
	Excluded bool `json:"excluded,omitempty"`

	// ParquetText says that it has had a value which its type in Parquet lacks, so it is a string there.
	ParquetText bool `json:"parquet_text,omitempty"`
	// Rewrites counts the changes of its type in Parquet, after each of which the files are written again.
	Rewrites int `json:"rewrites,omitempty"`
	// Former has one entry for each kind of type that it had in PostgreSQL before this one.
	// Copies of a manifest share the slice, so it is replaced and never changed.
	Former []FormerType `json:"former,omitempty"`
	// Emptied is the rank of the truncate with which the table began to be read again, when the type of this key
	// column last changed.
	Emptied fold.Rank `json:"emptied,omitempty"`
}

// FormerType is one that a column no longer has.
type FormerType struct {
	Type value.Type `json:"type"`
	// Until is at least the rank of any row with this type, so a later truncate leaves none.
	Until fold.Rank `json:"until"`
}
