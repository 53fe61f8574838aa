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
	// mostSeconds from 1970 are the times that fit, with room for any lag. That is up to the year 2203.
	mostSeconds = math.MaxInt64 / 5 * 4 / 1_000_000_000
	// followEvery is how often a watermark that follows the clock moves.
	followEvery = 100 * time.Millisecond
)

// Options are those of topology.EventTime.
type Options struct {
	Lag, Idle, FollowClock time.Duration
}

// Records names the first and the last of the records that have had a partition's latest time.
type Records struct{ First, Last uint64 }

// Clock follows the partitions of one task.
type Clock struct {
	// TracksRecords must be set for TakeDecisive, which must then be called regularly.
	TracksRecords bool
	decisive      []Records

	options    Options
	partitions map[string]*partition
	recent     *partition
	// listed counts the partitions of the last review, and reviews all reviews.
	listed, reviews int
	emptySince      time.Time
}

// New returns a clock that goes on from what Save returned, in this task or others.
// A stored time that lies in the future may have been wrong, so it must be proven again.
func New(options Options, saved []Latest, now time.Time) *Clock {
	options.Lag = min(options.Lag, math.MaxInt64/8)
	c := &Clock{options: options, partitions: map[string]*partition{}}
	for _, l := range saved {
		p, inFuture := c.find(l.Partition), InFuture(l.Nanos, now)
		wasInFuture := InFuture(p.Nanos, now)
		if p.Nanos == never || wasInFuture && !inFuture || wasInFuture == inFuture && isLater(l, p.Latest) {
			p.Latest, p.Candidates = l, slices.Clone(l.Candidates)
			if inFuture {
				p.Unproven, p.Earliest = 1, l.Nanos
			}
		}
	}
	return c
}

func isLater(a, b Latest) bool {
	return a.Nanos > b.Nanos || a.Nanos == b.Nanos && len(a.Candidates) > len(b.Candidates)
}

func (c *Clock) find(name string) *partition {
	if c.recent != nil && c.recent.Partition == name {
		return c.recent
	}
	c.recent = c.partitions[name]
	if c.recent == nil {
		c.recent = &partition{Latest: Latest{Partition: name, Nanos: never}, lag: c.options.Lag, fresh: true, review: c.reviews}
		c.partitions[name] = c.recent
	}
	return c.recent
}

// Observe notes a record, and reports whether it is behind its partition's watermark.
// A time that does not fit counts as none.
func (c *Clock) Observe(name string, id uint64, at time.Time) (watermark int64, late bool) {
	p := c.find(name)
	p.fresh = true
	if second := at.Unix(); second < -mostSeconds || second > mostSeconds {
		return 0, false
	}
	nanos, before := at.UnixNano(), p.Nanos
	p.observe(nanos)
	watermark = p.watermark()
	switch {
	case p.Nanos != before:
		p.latestOf, p.observed, p.listed = Records{id, id}, c.TracksRecords, false
	case nanos == p.Nanos:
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

// Review is the result of a look at all of a task's partitions.
type Review struct {
	// Watermark is the least of the partitions that are not idle, or if all are, the greatest.
	// It is math.MinInt64 while there is none.
	Watermark int64
	Idle      bool
	// Laggard names the partition that has the least.
	Laggard string
	// Again is when the result may change with no further record, or zero.
	Again time.Time
	// Partitions counts those that were looked at.
	Partitions int

	now time.Time
}

func (r *Review) lookAgain(at time.Time) {
	if !at.IsZero() && (r.Again.IsZero() || at.Before(r.Again)) {
		r.Again = at
	}
}

// reached reports whether a time has come, and otherwise asks for another review then.
func (r *Review) reached(due time.Time) bool {
	if due.After(r.now) {
		r.lookAgain(due)
	}
	return !due.After(r.now)
}

// Review takes the task's unfinished partitions, each with whether it is caught up.
func (c *Clock) Review(now time.Time, partitions iter.Seq2[string, bool]) Review {
	r := Review{Watermark: math.MaxInt64, Idle: true, now: now}
	greatest := int64(never)
	c.reviews++
	for name, caughtUp := range partitions {
		p := c.find(name)
		r.Partitions, p.review = r.Partitions+1, c.reviews
		watermark := c.reviewPartition(&r, p, caughtUp)
		greatest = max(greatest, watermark)
		if caughtUp && r.reached(p.activeAt.Add(c.options.Idle)) {
			continue
		}
		r.Idle = false
		if watermark < r.Watermark {
			r.Watermark, r.Laggard = watermark, name
		}
	}
	c.listed = r.Partitions
	if c.listed > 0 || c.emptySince.IsZero() {
		c.emptySince = now
	}
	switch {
	case c.listed == 0: // it may be about to find some
		r.Watermark, r.Idle = never, r.reached(c.emptySince.Add(c.options.Idle))
	case r.Idle:
		r.Watermark = greatest
	}
	return r
}

// reviewPartition returns the watermark that bolts may be told of.
func (c *Clock) reviewPartition(r *Review, p *partition, caughtUp bool) int64 {
	var quiet time.Duration
	if p.fresh {
		if !p.activeAt.IsZero() {
			quiet = r.now.Sub(p.activeAt)
		}
		p.fresh, p.activeAt = false, r.now
	}
	if p.Nanos != never && caughtUp {
		r.lookAgain(p.settleDoubts(r.now, quiet))
	}
	if p.Nanos == never || p.Unproven > 0 {
		return never
	}
	if wait := c.options.FollowClock; wait > 0 && caughtUp && r.reached(p.activeAt.Add(wait)) {
		r.lookAgain(r.now.Add(followEvery))
		return p.watermark() + int64(r.now.Sub(p.activeAt))
	}
	return p.watermark()
}

// Believed returns the latest time that no record has contradicted, apart from a last jump into the future.
func (c *Clock) Believed(now time.Time) int64 {
	latest := int64(never)
	for _, p := range c.partitions {
		latest = max(latest, p.Nanos)
		for _, nanos := range p.Candidates {
			if !p.leavesThePresent(nanos, now) {
				latest = max(latest, nanos)
			}
		}
	}
	return latest
}

// Save returns the state of each partition, in order.
func (c *Clock) Save() (saved []Latest) {
	crowded := c.reviews > 0 && len(c.partitions) > c.listed+mostUnlisted
	for name, p := range c.partitions {
		if crowded && p.review != c.reviews {
			delete(c.partitions, name)
			c.recent = nil
		} else if p.Nanos != never {
			saved = append(saved, p.Latest)
			saved[len(saved)-1].Candidates = slices.Clone(p.Candidates)
		}
	}
	slices.SortFunc(saved, func(a, b Latest) int { return cmp.Compare(a.Partition, b.Partition) })
	return saved
}
