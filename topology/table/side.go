package table

import (
	"errors"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/internal/keys"
)

// Side is one input of a join, in this package or in package window.
type Side[T any, K comparable] struct {
	// Input needs the fields grouping on the key, or else both sides need the global grouping.
	Input topology.Input[T]
	// Key returns a tuple's key, by the rules of a state.Map. By default it reads the fields of Input's grouping.
	Key func(T) K
	// Time returns a tuple's event time, or the time from which a change of a table holds. Either both sides have a
	// time, or neither has.
	Time func(T) time.Time
	// ReadTime replaces Time if a tuple's time may be unreadable. With an error, the tuple fails permanently.
	ReadTime func(T) (time.Time, error)
	// Check, if set, is called first. If it returns an error, the tuple fails permanently.
	Check func(T) error
	// NullKey, if set, reports whether a tuple has no key. As in SQL, such tuples match nothing, not even each other.
	NullKey func(T) bool

	// Spelling is only for [AddJoinWhere]. It tells apart rows that have one Key, as the texts 7 and 007 may.
	Spelling func(T) string
	// Pack and Unpack are only for a join with a time bound. Pack converts a tuple to the form in which it is buffered
	// and stored. Unpack converts a buffered tuple back whenever it may match, and must accept its own results.
	Pack, Unpack func(T) T
}

// complete fills in Key and ReadTime.
func (s *Side[T, K]) complete() (err error) {
	s.Key, err = keys.Complete(s.Key, s.Input)
	switch timeOf := s.Time; {
	case s.Key == nil:
		return errors.New("it needs the fields grouping, or a Key")
	case timeOf != nil && s.ReadTime != nil:
		return errors.New("only one of Time and ReadTime may be set")
	case timeOf != nil:
		s.ReadTime = func(in T) (time.Time, error) { return timeOf(in), nil }
	}
	return err
}

// Table is an input whose tuples, of type In, change rows of type R. [Rows] and [Changes] make the usual ones.
type Table[In, R any, K comparable] struct {
	Side[In, K]
	// Read returns a tuple's change. With an error, the tuple fails permanently.
	Read func(In) (change.Row[R], error)
	// ID is needed by a join with no time bound, if rows can be taken back. It returns a text that only equal rows
	// share while they are in the table, such as their primary key.
	ID func(R) string
}

// Rows returns the table of an ordinary stream, in which each tuple is a row. K is the type of its key.
func Rows[K comparable, R any](input topology.Input[R]) Table[R, R, K] {
	read := func(row R) (change.Row[R], error) { return change.Row[R]{Value: row}, nil }
	return Table[R, R, K]{Side: Side[R, K]{Input: input}, Read: read}
}

// Changes returns the table whose rows an updating stream inserts, updates and deletes. K is the type of its key.
func Changes[K comparable, R any](input topology.Input[change.Row[R]]) Table[change.Row[R], R, K] {
	read := func(row change.Row[R]) (change.Row[R], error) { return row, nil }
	return Table[change.Row[R], R, K]{Side: Side[change.Row[R], K]{Input: input}, Read: read}
}
