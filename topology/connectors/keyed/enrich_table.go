package keyed

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/table"
	"github.com/gale-stream/gale/topology/tuple"
)

// tableReader reads the tuples of an enrich bolt's table: rows, changes and Kafka's tombstones.
type tableReader struct {
	by keyFields
	// byOption is the option that names by.
	byOption string
	// take is nil if the table's fields are not known, and all are taken.
	take    []string
	applier change.Applier
	// hasTombstones is set if the tuples are the records of a topic, with their keys.
	hasTombstones bool
}

// tableSide returns how tuples with this key are matched.
func (by keyFields) tableSide() table.Side[tuple.Tuple, joinKey] {
	return table.Side[tuple.Tuple, joinKey]{
		Key: by.joinKey, Check: by.check, NullKey: by.hasNull, Spelling: by.spelling,
	}
}

// spelling tells apart the tuples of one joinKey that [sameTexts] keeps from matching. It is empty unless a field is
// text that parses as a value which is written otherwise, as 007 is.
func (by keyFields) spelling(t tuple.Tuple) (spelling string) {
	for i, field := range by {
		if value := t.Get(field); isSpelledOddly(value) {
			spelling += strconv.Itoa(i) + strconv.Quote(tuple.Text(value))
		}
	}
	return spelling
}

func isSpelledOddly(value any) bool {
	switch v := value.(type) {
	case string:
		parsed := parseText(v)
		if parsed == nil {
			return false
		}
		plain, _ := keyOf(parsed) // Whatever text parses as can be a key.
		return string(plain) != v
	case []any:
		return slices.ContainsFunc(v, isSpelledOddly)
	}
	return false
}

func (r tableReader) side() table.Side[tuple.Tuple, joinKey] {
	return table.Side[tuple.Tuple, joinKey]{
		Check:    r.check,
		Key:      func(t tuple.Tuple) joinKey { return r.by.joinKey(r.withKey(t)) },
		NullKey:  func(t tuple.Tuple) bool { return r.by.hasNull(r.withKey(t)) },
		Spelling: func(t tuple.Tuple) string { return r.by.spelling(r.withKey(t)) },
	}
}

func (r tableReader) check(t tuple.Tuple) error {
	if r.applier.IsUpdating() {
		if _, err := change.KindOf(t); err != nil {
			return err
		}
	}
	err := r.by.check(r.withKey(t))
	if err != nil && r.isTombstone(t) {
		return fmt.Errorf("it is a tombstone, whose key must be the value of %s or an object with those fields: %w",
			r.by, err)
	}
	if err != nil {
		return err
	}
	return r.checkRecordKey(t)
}

// checkRecordKey refuses a Kafka record whose tombstone would miss its row, or delete another.
func (r tableReader) checkRecordKey(t tuple.Tuple) error {
	if !r.hasTombstones || t.Get("key") == nil || r.isTombstone(t) || r.by.hasNull(t) {
		return nil
	}
	tombstone := r.withKey(slices.DeleteFunc(slices.Clone(t), isNotOfRecord).With("value", nil))
	if r.by.check(tombstone) == nil && r.by.joinKey(tombstone) == r.by.joinKey(t) &&
		r.by.spelling(tombstone) == r.by.spelling(t) {
		return nil
	}
	return fmt.Errorf("the record's key is not the value of %s or an object with those fields, so a tombstone "+
		"could not delete this row; key the topic by them, or if it has no tombstones give its spout fields: [value]",
		r.by)
}

// recordFields are all that a tombstone from the kafka spout can have.
var recordFields = []string{"key", "value", "headers", "timestamp", "topic", "partition", "offset", "event_time"}

func isNotOfRecord(f tuple.Field) bool { return !slices.Contains(recordFields, f.Name) }

// isTombstone reports whether a tuple is a Kafka record that has a key and a null value.
func (r tableReader) isTombstone(t tuple.Tuple) bool {
	if value, hasValue := t.Lookup("value"); !hasValue || value != nil || r.applier.IsUpdating() {
		return false
	}
	return t.Index("key") >= 0 && !slices.ContainsFunc(t, isNotOfRecord)
}

// withKey gives a tombstone the fields of the table's key, which it takes from the record's key. It returns any other
// tuple as it is.
func (r tableReader) withKey(t tuple.Tuple) tuple.Tuple {
	if !r.isTombstone(t) {
		return t
	}
	key := t.Get("key")
	if text, isText := key.(string); isText {
		if object, err := new(tuple.Parser).Object([]byte(text)); err == nil {
			key = object.Map()
		}
	}
	object, isObject := key.(map[string]any)
	for _, field := range r.by {
		value, inObject := object[field]
		switch {
		case t.Index(field) >= 0:
		case inObject:
			t = t.With(field, value)
		case !isObject && len(r.by) == 1:
			t = t.With(field, key)
		}
	}
	return t
}

// timeFunc returns the time of a change. A tombstone that lacks the field holds from the record's timestamp.
func (r tableReader) timeFunc(times, deleteTimes flux.TimeReader) func(tuple.Tuple) (time.Time, error) {
	return func(t tuple.Tuple) (time.Time, error) {
		if action, _, _ := r.applier.Read(t); action == change.Remove {
			return deleteTimes.Read(t)
		}
		at, err := times.Read(t)
		if err != nil && r.isTombstone(t) {
			return flux.EventTime(t, "timestamp")
		}
		return at, err
	}
}

// change returns what a tuple that has passed check does, with the fields of its row that are stored.
func (r tableReader) change(t tuple.Tuple) (change.Row[tuple.Tuple], error) {
	action, row, err := r.applier.Read(t)
	switch {
	case action == change.Skip:
		return change.Row[tuple.Tuple]{Kind: change.Retract}, err
	case action == change.Remove, r.isTombstone(t):
		return change.Row[tuple.Tuple]{Kind: change.Delete}, nil
	}
	isStored := func(f tuple.Field) bool {
		return r.take == nil || slices.Contains(r.take, f.Name) || slices.Contains(r.by, f.Name)
	}
	stored := make(tuple.Tuple, 0, min(len(row), len(r.by)+len(r.take)))
	for _, f := range row {
		if isStored(f) {
			stored = append(stored, f)
		}
	}
	stored.Detach() // The values may be slices of a whole batch of records.
	return change.Row[tuple.Tuple]{Value: stored}, nil
}
