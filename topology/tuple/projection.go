package tuple

import (
	"slices"
	"strings"
	"sync/atomic"
)

// Projection names the fields of records that are worth decoding at once. It is not for users: the YAML loader makes
// one for a spout whose subscribers are all ready-made bolts that expect partial tuples. See [Tuple.Expanded].
type Projection struct {
	names []string
	// timeField, unless it is empty, is a field whose timestamp is parsed with the record. See [TimeFormat.Parsed].
	timeField string
	// decodeText returns all the fields of a record, in memory of their own. It is nil for JSON.
	decodeText func(text string) Tuple
	// credit falls when partial tuples have to be expanded, and rises with every record that is parsed.
	credit atomic.Int64
}

// A projection is used while at most half of the partial tuples are expanded. Otherwise it is tried on about one record
// in thirty, to notice a change. Packing a tuple saves as much as expanding one costs.
const (
	creditPerPartial   = 16
	creditPerWhole     = 1
	creditPerExpansion = -2 * creditPerPartial
	creditPerPacking   = -creditPerExpansion
	maxCredit          = 1 << 16
)

// NewProjection returns a projection on the given fields of JSON objects, which may be nested ones such as m.t.
func NewProjection(fields []string) *Projection {
	p := &Projection{}
	for _, name := range fields {
		for end := len(name); end >= 0; end = strings.LastIndexByte(name[:end], '.') {
			p.names = append(p.names, name[:end])
		}
	}
	return p
}

// WithTime returns the same projection for records that have their event time in a field.
func (p *Projection) WithTime(field string) *Projection {
	return &Projection{names: p.names, timeField: field, decodeText: p.decodeText}
}

// Including returns a projection that has the given fields too. It returns nil for nil.
func (p *Projection) Including(fields []string) *Projection {
	if p == nil {
		return nil
	}
	return NewProjection(slices.Concat(p.names, fields)).WithTime(p.timeField)
}

// DecodedBy returns the same projection for another format than JSON, or nil for nil. The function returns a record's
// fields in order. It may leave any value in those that the partial tuples have.
func (p *Projection) DecodedBy(decodeText func(text string) Tuple) *Projection {
	if p == nil {
		return nil
	}
	return &Projection{names: p.names, timeField: p.timeField, decodeText: decodeText}
}

// For returns the projection with which to parse the next few records, or nil if it has not been saving work.
func (p *Projection) For(records int) *Projection {
	if p == nil {
		return nil
	}
	// Another goroutine's change may be lost between the load and the store, which does no harm.
	credit := min(max(p.credit.Load(), -maxCredit), maxCredit)
	if credit < 0 {
		p.credit.Store(credit + creditPerWhole*int64(records))
		return nil
	}
	p.credit.Store(credit + creditPerPartial*int64(records))
	return p
}

// Includes reports whether partial tuples have a field decoded. A nil projection includes none.
func (p *Projection) Includes(name string) bool { return p != nil && slices.Contains(p.names, name) }
