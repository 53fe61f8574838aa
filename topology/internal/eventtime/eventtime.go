// Package eventtime computes a source task's watermark from the event times of its partitions. It has no I/O and reads
// no clock. Event times are in Unix nanoseconds.
package eventtime

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"
)

const (
	// noTime stands for no time at all.
	noTime = math.MinInt64
	// maxUnlisted limits the partitions that are remembered although the task no longer has them.
	maxUnlisted = 1024
	// maxSeconds is how far from 1970 a time may be and still leave room for any lag. That is up to the year 2203.
	maxSeconds = math.MaxInt64 / 5 * 4 / 1_000_000_000
	// followEvery is how often a watermark advances while it follows the wall clock.
	followEvery = 100 * time.Millisecond
)

// Options are those of topology.EventTime.
type Options struct {
	Lag, Idle, FollowClock time.Duration
}

// RecordRange has the ids of the first and the last record that had a partition's latest time.
type RecordRange struct{ First, Last uint64 }

// Tracker tracks the event times of one task's partitions.
type Tracker struct {
	// TracksRecords enables TakeWatermarkSetters, which must then be called regularly.
	TracksRecords    bool
	watermarkSetters []RecordRange

	options    Options
	partitions map[string]*partition
	// recent caches the last lookup.
	recent *partition
	// listed counts the partitions of the last review, and reviews counts all reviews.
	listed, reviews int
	// emptySince is the time of the last review that had partitions, or else of the first review.
	emptySince time.Time
}

// New returns a tracker that continues from what Save returned, in this task or in others. A stored time that lies in
// the future may have been wrong, so it must be confirmed again.
func New(options Options, saved []Latest, now time.Time) *Tracker {
	options.Lag = min(options.Lag, math.MaxInt64/8)
	c := &Tracker{options: options, partitions: map[string]*partition{}}
	for _, l := range saved {
		p := c.find(l.Partition)
		if p.Nanos != noTime && !supersedes(l, p.Latest, now) {
			continue
		}
		p.Latest = l
		p.Candidates = slices.Clone(l.Candidates)
		if InFuture(l.Nanos, now) {
			p.Unproven = 1
			p.Earliest = l.Nanos
		}
	}
	return c
}

// supersedes reports whether a is better than b, where several tasks have saved one partition. A time that is not in
// the future wins, and otherwise the later one.
func supersedes(a, b Latest, now time.Time) bool {
	if bInFuture := InFuture(b.Nanos, now); InFuture(a.Nanos, now) != bInFuture {
		return bInFuture
	}
	return a.Nanos > b.Nanos || a.Nanos == b.Nanos && len(a.Candidates) > len(b.Candidates)
}

func (c *Tracker) find(name string) *partition {
	if c.recent != nil && c.recent.Partition == name {
		return c.recent
	}
	c.recent = c.partitions[name]
	if c.recent == nil {
		c.recent = &partition{
			Latest:        Latest{Partition: name, Nanos: noTime},
			lag:           c.options.Lag,
			hasNewRecords: true,
			review:        c.reviews,
		}
		c.partitions[name] = c.recent
	}
	return c.recent
}

// Observe records an event time. It returns the partition's watermark, and whether the record is behind it.
// A time that is out of range is ignored.
func (c *Tracker) Observe(name string, id uint64, at time.Time) (watermark int64, late bool) {
	p := c.find(name)
	p.hasNewRecords = true
	if second := at.Unix(); second < -maxSeconds || second > maxSeconds {
		return 0, false
	}

	nanos, before := at.UnixNano(), p.Nanos
	p.observe(nanos)
	watermark = p.watermark()
	switch {
	case p.Nanos != before:
		p.latestRecords = RecordRange{First: id, Last: id}
		p.observed = c.TracksRecords
		p.listed = false
	case nanos == p.Nanos:
		p.latestRecords.Last = id
		p.listed = false
	case nanos < watermark:
		c.addWatermarkSetter(p)
	}
	return watermark, nanos < watermark
}

func (c *Tracker) addWatermarkSetter(p *partition) {
	if p.observed && !p.listed {
		p.listed = true
		c.watermarkSetters = append(c.watermarkSetters, p.latestRecords)
	}
}

// TakeWatermarkSetters returns the records since the last call whose time has made another record late, or may yet do
// so.
func (c *Tracker) TakeWatermarkSetters() []RecordRange {
	for _, p := range c.partitions {
		c.addWatermarkSetter(p)
		p.observed = false
	}
	taken := c.watermarkSetters
	c.watermarkSetters = nil
	return taken
}

// Review is the result of checking all of a task's partitions.
type Review struct {
	// Watermark is the lowest among the partitions that are not idle, or the highest if all are idle.
	// It is math.MinInt64 while there is none.
	Watermark int64
	Idle      bool
	// IsLevel is set if there is a watermark, and no partition is ahead of it.
	IsLevel bool
	// Blocker names the partition that has the lowest watermark.
	Blocker string
	// NextReview is when the result may change without a further record, or zero.
	NextReview time.Time
	// Partitions counts the partitions that were checked.
	Partitions int

	now time.Time
}

// scheduleReview moves NextReview forward to at, unless that is zero or later.
func (r *Review) scheduleReview(at time.Time) {
	if !at.IsZero() && (r.NextReview.IsZero() || at.Before(r.NextReview)) {
		r.NextReview = at
	}
}

// reached reports whether a time has come, and otherwise asks for another review then.
func (r *Review) reached(due time.Time) bool {
	if due.After(r.now) {
		r.scheduleReview(due)
	}
	return !due.After(r.now)
}

// Review computes the task's watermark. partitions yields the unfinished partitions, and whether each is caught up.
func (c *Tracker) Review(now time.Time, partitions iter.Seq2[string, bool]) Review {
	r := Review{Watermark: math.MaxInt64, Idle: true, now: now}
	greatest := int64(noTime)
	c.reviews++
	for name, caughtUp := range partitions {
		p := c.find(name)
		r.Partitions++
		p.review = c.reviews
		watermark := c.reviewPartition(&r, p, caughtUp)
		greatest = max(greatest, watermark)
		if caughtUp && r.reached(p.activeAt.Add(c.options.Idle)) {
			continue
		}
		r.Idle = false
		if watermark < r.Watermark {
			r.Watermark, r.Blocker = watermark, name
		}
	}

	c.listed = r.Partitions
	if c.listed > 0 || c.emptySince.IsZero() {
		c.emptySince = now
	}
	switch {
	case c.listed == 0: // The source may be about to find partitions.
		r.Watermark = noTime
		r.Idle = r.reached(c.emptySince.Add(c.options.Idle))
	case r.Idle:
		r.Watermark = greatest
	}
	r.IsLevel = r.Watermark != noTime && r.Watermark == greatest
	return r
}

// reviewPartition returns the partition's watermark as it may be sent downstream. It has none while it is unproven.
func (c *Tracker) reviewPartition(r *Review, p *partition, caughtUp bool) int64 {
	var quiet time.Duration
	if p.hasNewRecords {
		if !p.activeAt.IsZero() {
			quiet = r.now.Sub(p.activeAt)
		}
		p.hasNewRecords = false
		p.activeAt = r.now
	}
	if p.Nanos != noTime && caughtUp {
		r.scheduleReview(p.confirmByWallClock(r.now, quiet))
	}
	if p.Nanos == noTime || p.Unproven > 0 {
		return noTime
	}
	if wait := c.options.FollowClock; wait > 0 && caughtUp && r.reached(p.activeAt.Add(wait)) {
		r.scheduleReview(r.now.Add(followEvery))
		return p.watermark() + int64(r.now.Sub(p.activeAt))
	}
	return p.watermark()
}

// LatestPlausible returns the latest time that no record has contradicted, leaving out a last jump into the future.
func (c *Tracker) LatestPlausible(now time.Time) int64 {
	latest := int64(noTime)
	for _, p := range c.partitions {
		latest = max(latest, p.Nanos)
		for _, nanos := range p.Candidates {
			if !p.jumpsIntoFuture(nanos, now) {
				latest = max(latest, nanos)
			}
		}
	}
	return latest
}

// Save returns the state of each partition, sorted by name. If too many partitions were missing from the last review,
// it forgets those.
func (c *Tracker) Save() (saved []Latest) {
	crowded := c.reviews > 0 && len(c.partitions) > c.listed+maxUnlisted
	for name, p := range c.partitions {
		if crowded && p.review != c.reviews {
			delete(c.partitions, name)
			c.recent = nil
		} else if p.Nanos != noTime {
			saved = append(saved, p.Latest)
			saved[len(saved)-1].Candidates = slices.Clone(p.Candidates)
		}
	}
	slices.SortFunc(saved, func(a, b Latest) int { return cmp.Compare(a.Partition, b.Partition) })
	return saved
}
