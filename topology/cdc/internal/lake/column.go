package lake

import "github.com/gale-stream/gale/topology/cdc/internal/value"

// Column is one of a table's.
type Column struct {
	Name string     `json:"name"`
	Type value.Type `json:"type"`
	// Stated is the type in the latest schema, by which messages without one are read.
	Stated value.Type `json:"stated,omitzero"`
	// Declared is the type in the pipeline's file, when that was last read.
	Declared value.Type `json:"declared,omitzero"`
	// Digits is the most that a decimal, or an integer too large for a double, has had before its point.
	Digits int `json:"digits,omitempty"`
	// Span says that it has had a time which is negative or more than a day.
	Span     bool `json:"span,omitempty"`
	Excluded bool `json:"excluded,omitempty"`
}
