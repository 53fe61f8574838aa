// Package eventtime works out a source task's watermark from the times of its
// partitions. It has no I/O and no clock. Times of events are in Unix nanoseconds.
package eventtime

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"
)

const (
	never = math.MinInt64
	// mostUnlisted bounds the partitions that are remembered though the task no longer has them.
	mostUnlisted = 1024
)

// mostSeconds from 1970 are the times that fit, with room for any lag. The last watermark of all lies beyond.
const mostSeconds = math.MaxInt64 / 4 * 3 / 1_000_000_000

// Latest is the stored form of a partition.
type Latest struct {
	Partition string
	Nanos     int64
}

// Records names the first and the last of the records that have had a partition's latest time.
type Records struct{ First, Last uint64 }

// Clock follows the partitions of one task.
type Clock struct {
	// TracksRecords must be set for TakeDecisive, which must then be called regularly.
	TracksRecords bool
	decisive      []Records

	lag, idle  time.Duration
	partitions map[string]*partition
	recent     *partition
	// listed counts the partitions of the last review that saw them all, and reviews all such reviews.
	listed, reviews int
	emptySince      time.Time
}

type partition struct {
	name   string
	latest int64
	// latestOf is valid if observed is set. Listed says that it is in the clock's decisive.
	latestOf         Records
	observed, listed bool
	// fresh says that a record has come since activeAt was set.
	fresh    bool
	activeAt time.Time
	review   int
}

// New returns a clock that goes on from what Save returned, in this task or others.
func New(lag, idle time.Duration, saved []Latest) *Clock {
	c := &Clock{lag: min(lag, math.MaxInt64/8), idle: idle, partitions: map[string]*partition{}}
	for _, l := range saved {
		p := c.find(l.Partition)
		p.latest = max(p.latest, l.Nanos)
	}
	return c
}

func (c *Clock) find(name string) *partition {
	if c.recent == nil || c.recent.name != name {
		if c.recent = c.partitions[name]; c.recent == nil {
			c.recent = &partition{name: name, latest: never, fresh: true, review: c.reviews}
			c.partitions[name] = c.recent
		}
	}
	return c.recent
}

func (c *Clock) watermarkOf(p *partition) int64 {
	if p.latest == never {
		return never
	}
	return p.latest - int64(c.lag)
}

// Observe notes a record, and reports whether it is behind its partition's watermark. A time that does not fit counts as none.
func (c *Clock) Observe(name string, id uint64, at time.Time) (watermark int64, late bool) {
	p := c.find(name)
	if p.fresh = true; at.Unix() < -mostSeconds || at.Unix() > mostSeconds {
		return 0, false
	}
	nanos := at.UnixNano()
	watermark = c.watermarkOf(p)
	switch {
	case nanos > p.latest:
		p.latest, p.latestOf, p.observed, p.listed = nanos, Records{id, id}, c.TracksRecords, false
		watermark = c.watermarkOf(p)
	case nanos == p.latest:
		p.latestOf.Last, p.listed = id, false
	case nanos < watermark:
		c.noteDecisive(p)
	}
	return watermark, nanos < watermark
}

func (c *Clock) noteDecisive(p *partition) {
	if p.observed && !p.listed {
		p.listed, c.decisive = true, append(c.decisive, p.latestOf)
	}
}

// TakeDecisive returns the records since the last call whose time made another record late, or may yet do so.
func (c *Clock) TakeDecisive() (decisive []Records) {
	for _, p := range c.partitions {
		c.noteDecisive(p)
		p.observed = false
	}
	decisive, c.decisive = c.decisive, nil
	return decisive
}

// Review returns the least watermark of the partitions that are not idle, or if all are, the greatest.
// It is math.MinInt64 while there is none. Again is when another partition may have become idle.
func (c *Clock) Review(now time.Time, partitions iter.Seq2[string, bool]) (watermark int64, idle bool, again time.Time) {
	least, greatest := int64(math.MaxInt64), int64(never)
	quietSince := func(since time.Time) bool {
		due := since.Add(c.idle)
		if due.After(now) && (again.IsZero() || due.Before(again)) {
			again = due
		}
		return !due.After(now)
	}
	c.listed, c.reviews, idle = 0, c.reviews+1, true
	for name, caughtUp := range partitions {
		p := c.find(name)
		if c.listed, p.review = c.listed+1, c.reviews; p.fresh {
			p.fresh, p.activeAt = false, now
		}
		if greatest = max(greatest, c.watermarkOf(p)); !caughtUp || !quietSince(p.activeAt) {
			least, idle = min(least, c.watermarkOf(p)), false
		}
	}
	if c.listed > 0 || c.emptySince.IsZero() {
		c.emptySince = now
	}
	switch {
	case c.listed == 0: // it may be about to find some
		return never, quietSince(c.emptySince), again
	case idle:
		return greatest, true, again
	}
	return least, false, again
}

// Save returns the latest time of each partition, in order.
func (c *Clock) Save() (saved []Latest) {
	crowded := c.reviews > 0 && len(c.partitions) > c.listed+mostUnlisted
	for name, p := range c.partitions {
		if crowded && p.review != c.reviews {
			delete(c.partitions, name)
			c.recent = nil
		} else if p.latest != never {
			saved = append(saved, Latest{name, p.latest})
		}
	}
	slices.SortFunc(saved, func(a, b Latest) int { return cmp.Compare(a.Partition, b.Partition) })
	return saved
}
