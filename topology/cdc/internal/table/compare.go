package table

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// Comparison gathers the checksums of a source's rows, which [Comparison.Join] compares with the table.
//
// The rows come as messages and are converted as a fold would convert them. They are then sorted by the lake's key,
// since the source has an order of its own.
type Comparison struct {
	// converter has a manifest of its own, which is never stored.
	*converter
	// edition is that of the stored manifest at the beginning.
	edition int
	// compared has the indexes of the source's columns, but for those of the key.
	compared []int

	// rows has a group for each row. Its key is the row's key and then its number, which keeps equal keys apart.
	// Its one version has the cells of the key, and a checksum in place of each other value.
	rows  diskSorter
	count int64
	// pending has the changes that the lake is yet to get, and truncated says that a truncate is among them.
	pending   diskSorter
	truncated bool
	// Unfit is why the first row could not be converted, if there was such a one.
	Unfit error
	// Unnamed counts those of them whose key could not be converted either, and which a join does not visit.
	Unnamed int64

	scratch, entryKey, entryCells []byte
}

const (
	numberBytes = 8
	// unfitRow marks a row of which only the key could be converted.
	unfitRow = fold.Deleted
)

// noRank is that of versions which are never reduced with others.
var noRank = fold.AppendRank(nil, nil)

// NewComparison needs the table's Decoder and Limits. It fails with [Paused] if the table is.
func (t *Table) NewComparison(ctx context.Context) (*Comparison, error) {
	d, err := t.begin(ctx)
	if err != nil {
		return nil, err
	}
	if d.Paused != "" {
		return nil, Paused{d.Paused}
	}
	if err := d.adopt(); err != nil {
		return nil, err
	}
	c := &Comparison{converter: newConverter(d, new(fold.Sorter)), edition: d.stored.Edition}
	c.rows.limits, c.pending.limits = t.Limits, t.Limits
	return c, nil
}

// Close frees the temporary files.
func (c *Comparison) Close() {
	c.rows.close()
	c.pending.close()
}

// Rows counts those that were added.
func (c *Comparison) Rows() int64 { return c.count }

// AddRow takes the next row of the source. They are numbered from 0.
func (c *Comparison) AddRow(m *event.Message) error {
	number := c.count
	c.count++
	version := fold.Version{Rank: noRank}
	e, err := c.convertRow(m)
	if _, paused := errors.AsType[Paused](err); paused {
		return err
	}
	if err != nil {
		if c.Unfit == nil {
			c.Unfit = err
		}
		if e == nil || !c.convertKey(e) {
			c.Unnamed++
			return nil
		}
		version.Flags = unfitRow
	}
	version.Cells = c.checksums()
	c.entryKey = binary.BigEndian.AppendUint64(append(c.entryKey[:0], c.key...), uint64(number))
	c.rows.Add(c.entryKey, version)
	return c.rows.spillIfFull()
}

// convertRow leaves the row's key and fields in the converter.
func (c *Comparison) convertRow(m *event.Message) (*event.Event, error) {
	events, err := c.Decoder.Decode(m)
	if len(events) == 0 {
		return nil, err
	}
	if err == nil {
		err = c.convert(m, 0, &events[0])
		c.sorter.Reset()
	}
	if err == nil && c.compared == nil {
		c.compared = []int{}
		for _, f := range c.fields {
			if !slices.Contains(c.Key, string(f.name)) {
				c.compared = append(c.compared, f.column)
			}
		}
	}
	return &events[0], err
}

// convertKey is convertRow for the key alone, and reports whether there is one.
func (c *Comparison) convertKey(e *event.Event) bool {
	if len(c.Key) == 0 && c.learnKey(e.Key.JSON) != nil {
		return false
	}
	var err error
	c.fields, err = c.read(c.fields[:0], e.Key, false, true)
	if err != nil {
		return false
	}
	for i := range c.fields {
		c.fields[i].column = c.addColumn(string(c.fields[i].name))
	}
	c.key, err = c.keyOf(c.key[:0], c.fields)
	return err == nil
}

func (c *Comparison) checksums() []byte {
	c.entryCells = c.entryCells[:0]
	for _, f := range c.fields {
		cell, column := f.value, &c.Columns[f.column]
		if !slices.Contains(c.Key, column.Name) {
			cell = c.checksum(cell, column.Type)
		}
		if cell.Kind != value.Null {
			c.entryCells = value.AppendCell(c.entryCells, f.column, cell)
		}
	}
	return c.entryCells
}

// checksum is the same for values that readers see as equal, whatever type their column had when they were stored.
// A null stays null.
func (c *Comparison) checksum(v value.Value, t value.Type) value.Value {
	if v.Kind <= value.Unavailable {
		return value.Value{Kind: v.Kind}
	}
	if converted, ok := value.Convert(v, t); ok {
		v = converted
	}
	var sum uint64
	if v.Kind == value.String || v.Kind == value.Bytes || v.Kind == value.JSON {
		sum = xxh3.HashSeed(v.Bytes, uint64(v.Kind))
	} else {
		c.scratch = value.AppendKey(c.scratch[:0], v)
		sum = xxh3.Hash(c.scratch)
	}
	return value.Value{Kind: value.Int64, Int: int64(sum)}
}

// AddPending takes a truncate, or a change of one key, that the lake is yet to get.
func (c *Comparison) AddPending(m *event.Message) error {
	events, _ := c.Decoder.Decode(m) // even one that will be quarantined has its key
	for i := range events {
		e := &events[i]
		c.truncated = c.truncated || e.Op == event.Truncate
		if e.Key.JSON == nil || !c.convertKey(e) {
			continue
		}
		if slices.Equal(c.Key, event.SyntheticKey) { // it may change any copy of the row
			c.key = value.AppendKey(c.key[:0], find(c.fields, event.RowColumn).value)
		}
		c.pending.Add(c.key, fold.Version{Rank: noRank})
	}
	return c.pending.spillIfFull()
}

// KeyOf returns the lake's key for a message, or nil. It is valid until the comparison is used again.
func (c *Comparison) KeyOf(m *event.Message) []byte {
	events, err := c.Decoder.Decode(m)
	if err != nil || len(events) == 0 || !c.convertKey(&events[0]) {
		return nil
	}
	return c.key
}

// sourceRow is one of those that were added.
type sourceRow struct {
	key, cells []byte
	number     int64
	unfit      bool
}

func sourceRowOf(g fold.Group) sourceRow {
	end := len(g.Key) - numberBytes
	number := int64(binary.BigEndian.Uint64(g.Key[end:]))
	return sourceRow{g.Key[:end], g.Versions[0].Cells, number, g.Versions[0].Flags == unfitRow}
}

// positionOf encodes a position so that it compares with those of ranks.
func positionOf(numbers []uint64) []byte { return fold.AppendRank(nil, numbers).Position() }

func isAbove(r fold.Rank, position []byte) bool {
	return r != nil && bytes.Compare(r.Position(), position) > 0
}
