package postgres

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/pgtable"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

// maxRawBytes bounds how much of a value that cannot be converted its dead letter keeps.
const maxRawBytes = 1 << 20

// source is one task of the spout.
type source[T any] struct {
	options SpoutOptions
	convert func(change.Kind, tuple.Tuple) (T, error)

	saved state.PerTask[[]byte]
	// outdated is the row to delete next, because its last change was a dead letter. A checkpoint may come in between.
	outdated      outdatedRow
	savedOutdated state.PerTask[outdatedRow]
	// follower is nil in all tasks but the first.
	follower   *pgtable.Follower
	isCaughtUp bool
	types      *pgtype.Map
}

// outdatedRow is stored in checkpoints. Its Key is empty if there is no such row.
type outdatedRow struct {
	Key tuple.Tuple
	// Change describes the change that was a dead letter.
	Change string
}

// position identifies a change, or the delete that follows one which was a dead letter.
type position struct {
	id      pgtable.ChangeID
	follows string
}

func (p position) String() string {
	if p.follows != "" {
		return "the delete after " + p.follows
	}
	return p.id.String()
}

func addSource[T any](
	b *topology.Builder, name string, options SpoutOptions, convert func(change.Kind, tuple.Tuple) (T, error),
) *topology.Component[T] {
	return topology.AddSource(b, name, func() *source[T] {
		s := &source[T]{options: options, convert: convert}
		// The rows that are downstream would not match those of another table or key.
		s.saved.Layout = fmt.Sprintf("table %s.%s by %q", options.Schema, options.Table, options.Key)
		return s
	})
}

func (s *source[T]) State() state.Parts {
	return state.Parts{"position": &s.saved, "outdated": &s.savedOutdated}
}

func (s *source[T]) Open(task *topology.Task) (err error) {
	o := &s.options
	switch {
	case task.Config().Guarantee == config.AtMostOnce:
		return topology.Permanent(errors.New("it cannot run at most once, since a lost change leaves a wrong row"))
	case !task.HasDurableState():
		return topology.Permanent(errors.New("it needs a place for its position, because the server keeps its log " +
			"until the next run has read it; give gale run --state DIR, or set topology.state.url"))
	case task.Index() > 0:
		s.isCaughtUp = true
		return nil
	}
	if _, err := (login{o.Connection}).ConnConfig(); err != nil {
		return topology.Permanent(err)
	}

	var saved []byte
	for _, restored := range s.saved.Restored() {
		if len(restored) > 0 {
			saved = restored
		}
	}
	for _, row := range s.savedOutdated.Restored() {
		if len(row.Key) > 0 {
			s.outdated = row
		}
	}
	s.types = pgtype.NewMap()
	s.follower, err = pgtable.Follow(task, pgtable.Config{
		Configurer:         login{o.Connection},
		Schema:             o.Schema,
		Table:              o.Table,
		Key:                o.Key,
		Columns:            o.Columns,
		Publication:        o.Publication,
		PollEvery:          o.PollEvery,
		Once:               s.Ends(),
		FetchesLargeValues: o.LargeValues == "fetch",
		ContinuesAtGaps:    o.OnGap == "continue",
	}, saved)
	return err
}

func (s *source[T]) Close() error {
	if s.follower != nil {
		s.follower.Close()
	}
	return nil
}

func (s *source[T]) Ends() bool     { return s.options.Until == "end" }
func (s *source[T]) CaughtUp() bool { return s.isCaughtUp }

func (s *source[T]) Snapshot() (err error) {
	var frozen []byte
	if s.follower != nil {
		frozen, err = s.follower.Freeze()
	}
	s.saved.Set(frozen)
	s.savedOutdated.Set(s.outdated)
	return err
}

func (s *source[T]) SnapshotCommitted() {
	if s.follower != nil {
		s.follower.Commit()
	}
}

func (s *source[T]) Read() (record T, id position, _ error) {
	if row := s.outdated; len(row.Key) > 0 {
		s.outdated = outdatedRow{}
		if deletion, err := s.convert(change.Delete, row.Key); err == nil { // Otherwise the key was never emitted.
			return deletion, position{follows: row.Change}, nil
		}
	}
	if s.follower == nil || s.isCaughtUp && s.Ends() {
		return record, id, topology.ErrFinished
	}
	c, err := s.follower.Next()
	if errors.Is(err, pgtable.ErrCaughtUp) {
		s.isCaughtUp = true
		return s.Read()
	} else if err != nil {
		return record, id, err
	}
	if slices.ContainsFunc(c.Columns, s.isReserved) {
		return record, id, topology.Permanent(fmt.Errorf("the table has a column with the name of the field %s or of "+
			"time_field; leave it out with the option columns", change.Field))
	}

	row, err := s.decode(&c)
	if err == nil {
		record, err = s.convert(c.Kind, row)
	}
	if err != nil {
		s.outdated = outdatedRow{Key: s.keyOf(&c), Change: c.ID.String()}
		return record, position{id: c.ID}, topology.Malformed(describeChange(&c), err)
	}
	return record, position{id: c.ID}, nil
}

// keyOf returns the key of a change, or nil if that cannot be converted either.
func (s *source[T]) keyOf(c *pgtable.Change) tuple.Tuple {
	key := pgtable.Change{Time: c.Time}
	for i, column := range c.Columns {
		if !slices.Contains(s.options.Key, column.Name) {
			continue
		}
		if c.Values[i] == nil || !utf8.Valid(c.Values[i]) {
			return nil
		}
		key.Columns, key.Values = append(key.Columns, column), append(key.Values, c.Values[i])
	}
	row, _ := s.decode(&key) // The change's dead letter has the error.
	return row
}

func (s *source[T]) isReserved(c pgtable.Column) bool {
	return c.Name == change.Field || c.Name == s.options.TimeField
}

// decode converts a change's values as a lookup does.
func (s *source[T]) decode(c *pgtable.Change) (tuple.Tuple, error) {
	if c.Err != nil {
		return nil, c.Err
	}
	row := make(tuple.Tuple, 0, len(c.Columns)+1)
	for i, column := range c.Columns {
		t := dataType{Base: column.Type}
		if column.Element != 0 {
			t.element = &dataType{Base: column.Element}
		}
		value, err := t.decode(s.types, c.Values[i])
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", column.Name, err)
		}
		row = append(row, tuple.Field{Name: column.Name, Value: value})
	}
	if s.options.TimeField != "" {
		row = append(row, tuple.Field{Name: s.options.TimeField, Value: c.Time})
	}
	return row, nil
}

// describeChange returns a change as JSON, with PostgreSQL's text for each value.
func describeChange(c *pgtable.Change) string {
	row := make(tuple.Tuple, len(c.Columns))
	for i, column := range c.Columns {
		row[i].Name = column.Name
		if text := c.Values[i]; text != nil {
			row[i].Value = string(text[:min(len(text), maxRawBytes)])
		}
	}
	return change.Tuple(c.Kind, row).String()
}
