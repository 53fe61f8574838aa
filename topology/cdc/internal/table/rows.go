package table

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// field is a column of an event's row, read but not yet admitted to the table.
type field struct {
	name []byte
	// column is -1 if it is new.
	column int
	value  value.Value
	typ    value.Type
	stated bool
}

// converter turns events into versions. An event that it refuses leaves the table's columns as they were.
type converter struct {
	*draft
	byName map[string]int
	sorter *fold.Sorter
	// truncate is the latest among the events.
	truncate fold.Rank
	// highest is the rank of the latest version.
	highest fold.Rank
	// lastTombstone is the latest arrival of any.
	lastTombstone []byte
	ranker
	schema schemaState

	fields, oldFields  []field
	key, oldKey, cells []byte
	rank               fold.Rank
}

func newConverter(d *draft, sorter *fold.Sorter) *converter {
	c := &converter{draft: d, sorter: sorter, byName: map[string]int{}}
	for i, column := range d.Columns {
		c.byName[column.Name] = i
	}
	return c
}

// convert adds the nth event of a message. Any error but [Paused] is the event's own fault.
func (c *converter) convert(m *event.Message, n int, e *event.Event) (err error) {
	if e.Op == event.None {
		return nil
	}
	if e.DDL && len(c.Histories) == 0 && len(c.Columns) == 0 {
		c.keepEarlyDDL(m, e)
		return nil
	}
	if err := c.rankEvent(m, n, e); err != nil {
		return err
	}
	if c.EarlyDDL != nil && e.Op != event.Tombstone {
		c.applyEarlyDDL(e)
	}
	c.applySchema(e)
	if e.Op == event.Describe {
		return c.describe(e)
	}
	if len(c.Spec.Key) == 0 && (e.Op == event.Set || e.Op == event.Delete) {
		if err := c.learnKey(e.Key.JSON); err != nil {
			return err
		}
	}
	var flags fold.Flags
	if e.Overlapping {
		flags = fold.Overlapping
	}
	switch e.Op {
	case event.Tombstone:
		return c.tombstone(m, e)
	case event.Gap:
		c.noteSilentChange(c.rank, e.Reason+" ("+m.Place()+")")
	case event.Truncate:
		c.truncateAll(m)
	case event.Delete:
		err = c.remove(e, flags|fold.Deleted)
	case event.Set:
		flags, err = c.set(e, flags)
	}
	if err != nil {
		return err
	}
	at := cmp.Or(e.Time, m.Time)
	if len(e.Position) > 0 {
		c.Beginning.Note(c.rank, at, flags&fold.Snapshot != 0)
	}
	if at.After(c.LatestEvent) {
		c.LatestEvent = at.UTC().Truncate(time.Millisecond)
	}
	c.followReading(m)
	return nil
}

// tombstone passes over one that is of no row of the table: it came before any, or on the topic of another schema.
func (c *converter) tombstone(m *event.Message, e *event.Event) error {
	if len(c.Key) == 0 || c.Refused && !slices.Contains(c.Topics, m.Stream) {
		return nil
	}
	if bytes.Compare(c.rank.Arrival(), c.lastTombstone) > 0 {
		c.lastTombstone = append(c.lastTombstone[:0], c.rank.Arrival()...)
	}
	return c.remove(e, fold.Tombstone)
}

// isStray reports whether an object that is no envelope has only the key in common with a table of envelopes.
func (c *converter) isStray(e *event.Event) bool {
	if !e.Flat || c.Flat || len(c.Columns) == 0 || len(e.Position)+len(e.Table) > 0 || len(c.fields) <= len(c.Key) {
		return false
	}
	isColumn := func(f field) bool { return f.column >= 0 && !slices.Contains(c.Key, string(f.name)) }
	return !slices.ContainsFunc(c.fields, isColumn)
}

func (c *converter) remove(e *event.Event, flags fold.Flags) (err error) {
	var unreadable error
	rows := [...]event.Row{e.Key, e.Before}
	if e.Key.JSON != nil && e.Key.JSON[0] != '{' { // a single value does not tell the text 7 from the number
		slices.Reverse(rows[:])
	}
	for _, row := range rows {
		if c.oldFields, err = c.read(c.oldFields[:0], row, e.Flat, true); err != nil {
			unreadable = err
		} else if c.oldKey, err = c.keyOf(c.oldKey[:0], c.oldFields); err == nil {
			_, err = c.add(c.oldKey, c.oldFields, flags)
			return err
		}
	}
	if flags == fold.Tombstone && !c.Flat {
		return nil
	} else if unreadable != nil {
		return unreadable
	}
	return fmt.Errorf("it deletes a row, and neither its Kafka key nor its before has the key %q; PostgreSQL needs a replica identity for that", c.Key)
}

func (c *converter) set(e *event.Event, flags fold.Flags) (_ fold.Flags, err error) {
	if c.fields, err = c.read(c.fields[:0], e.After, e.Flat, false); err != nil {
		return 0, err
	}
	if err := c.complete(e); err != nil {
		return 0, err
	}
	if c.key, err = c.keyOf(c.key[:0], c.fields); err != nil {
		return 0, err
	}
	if c.oldFields, err = c.read(c.oldFields[:0], e.Before, false, true); err != nil {
		return 0, err
	}
	if c.isStray(e) {
		return 0, errors.New("it is not an envelope, and has none of the table's columns but the key")
	}
	if e.Flat {
		flags, c.Flat = flags|fold.Flat, true
	}
	if e.Snapshot && len(e.Position) > 0 && !c.rebased {
		flags |= fold.Snapshot
	}
	if flags, err = c.add(c.key, c.fields, flags); err != nil || len(c.oldFields) == 0 {
		return flags, err
	}
	var unknown error
	if c.oldKey, unknown = c.keyOf(c.oldKey[:0], c.oldFields); unknown == nil && !bytes.Equal(c.oldKey, c.key) {
		_, err = c.add(c.oldKey, c.oldFields, fold.Deleted)
	}
	return flags, err
}

// complete takes the unchanged values from before, if that has them, and from the Kafka key any of its columns that the row lacks.
func (c *converter) complete(e *event.Event) (err error) {
	if e.Before.JSON != nil && slices.ContainsFunc(c.fields, func(f field) bool { return f.value.Kind == value.Unavailable }) {
		if c.oldFields, err = c.read(c.oldFields[:0], e.Before, false, false); err != nil {
			return err
		}
		for i, f := range c.fields {
			// A null there may only mean that the column is not part of the replica identity.
			if old := find(c.oldFields, string(f.name)); f.value.Kind == value.Unavailable && old != nil && old.value.Kind != value.Null {
				c.fields[i] = *old
			}
		}
	}
	for _, name := range c.Key {
		if e.Key.JSON != nil && find(c.fields, name) == nil {
			if c.oldFields, err = c.read(c.oldFields[:0], e.Key, false, true); err != nil {
				return err
			}
			if f := find(c.oldFields, name); f != nil {
				c.fields = append(c.fields, *f)
			}
		}
	}
	return nil
}

func find(fields []field, name string) *field {
	for i := range fields {
		if string(fields[i].name) == name {
			return &fields[i]
		}
	}
	return nil
}

func (c *converter) keyOf(key []byte, fields []field) ([]byte, error) {
	for _, name := range c.Key {
		f := find(fields, name)
		if f == nil || f.value.Kind <= value.Unavailable {
			return key, keyless(name)
		}
		key = value.AppendKey(key, f.value)
	}
	return key, nil
}

type keyless string

func (k keyless) Error() string {
	return fmt.Sprintf("its row has no value for the key column %q", string(k))
}
