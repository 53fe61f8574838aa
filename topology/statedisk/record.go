package statedisk

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/gale-stream/gale/serialization"
)

// A database has two kinds of entries. Numbers in keys are big-endian, so a key group's records are adjacent.
//
//	key group (2 bytes), key                             flags, expiry and due time as flagged (varints), value
//	timerPrefix, due time (8 bytes), key group, key      nothing
const (
	groupBytes  = 2
	timerPrefix = 0xff
	timerBytes  = 1 + 8

	hasExpiry = 1 << 0
	hasDue    = 1 << 1
)

// Never is the due time of a record that has no timer.
const Never = math.MaxInt64

// Record is one key with its value, both encoded.
type Record struct {
	Group      int
	Key, Value []byte
	// Expires is in Unix milliseconds, or zero for never.
	Expires int64
	// Due is the time of the key's timer in Unix nanoseconds, or Never.
	Due int64
}

var errBadRecord = errors.New("a record cannot be decoded")

func appendKey(buf []byte, group int, key []byte) []byte {
	return append(binary.BigEndian.AppendUint16(buf, uint16(group)), key...)
}

func appendTimerKey(buf []byte, r *Record) []byte {
	buf = binary.BigEndian.AppendUint64(append(buf, timerPrefix), uint64(r.Due)^1<<63) // Negative times sort first.
	return appendKey(buf, r.Group, r.Key)
}

func appendValue(buf []byte, r *Record) []byte {
	flags := len(buf)
	buf = append(buf, 0)
	if r.Expires != 0 {
		buf[flags] |= hasExpiry
		buf = binary.AppendVarint(buf, r.Expires)
	}
	if r.Due != Never {
		buf[flags] |= hasDue
		buf = binary.AppendVarint(buf, r.Due)
	}
	return append(buf, r.Value...)
}

func parseKey(key []byte) (r Record, err error) {
	if len(key) < groupBytes || binary.BigEndian.Uint16(key) >= serialization.KeyGroups {
		return r, errBadRecord
	}
	return Record{Group: int(binary.BigEndian.Uint16(key)), Key: key[groupBytes:], Due: Never}, nil
}

// parseRecord returns a record that points into its arguments.
func parseRecord(key, value []byte) (Record, error) {
	r, err := parseKey(key)
	if err != nil || len(value) == 0 || value[0] > hasExpiry|hasDue {
		return r, errBadRecord
	}
	flags := value[0]
	r.Value = value[1:]
	readTime := func(flag byte, into *int64) {
		if flags&flag == 0 {
			return
		}
		var n int
		if *into, n = binary.Varint(r.Value); n <= 0 {
			err = errBadRecord
		}
		r.Value = r.Value[max(n, 0):]
	}
	readTime(hasExpiry, &r.Expires)
	readTime(hasDue, &r.Due)
	return r, err
}

// parseTimerKey returns a record with no value.
func parseTimerKey(key []byte) (Record, error) {
	if len(key) < timerBytes {
		return Record{}, errBadRecord
	}
	r, err := parseKey(key[timerBytes:])
	r.Due = int64(binary.BigEndian.Uint64(key[1:]) ^ 1<<63)
	return r, err
}

// Groups is a range of key groups, from First to Last inclusive.
type Groups struct{ First, Last int }

// AllGroups has every key group.
var AllGroups = Groups{0, serialization.KeyGroups - 1}

// GroupsOf returns the key groups of one of a component's tasks.
func GroupsOf(task, tasks int) Groups {
	firstOf := func(task int) int { return (task*serialization.KeyGroups + tasks - 1) / tasks }
	return Groups{firstOf(task), firstOf(task+1) - 1}
}

func (g Groups) has(group int) bool { return g.First <= group && group <= g.Last }

func (g Groups) count() int { return max(g.Last-g.First+1, 0) }

func (g Groups) intersect(other Groups) Groups {
	return Groups{max(g.First, other.First), min(g.Last, other.Last)}
}
