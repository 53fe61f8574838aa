package eventtime

import (
	"math"
	"slices"
	"time"
)

// This file keeps one wrong time, or a short run of them, from moving a partition's watermark.
//
// A time that jumps far ahead of the partition's usual pace is held as a candidate. A later record at the old level
// shows that the candidates were wrong. A run of runLength candidates shows that the gap is real.
const (
	runLength = 100
	// A jump is far if it exceeds the lag, leastJump, and jumpSteps times the mean step by which the latest time has
	// grown. Until it has grown stepsToKnow times, a jump is far only beyond unknownJump.
	leastJump              = 10 * time.Second
	jumpSteps, stepsToKnow = 30, 8
	unknownJump            = 7 * 24 * time.Hour
	// With at least two steps, but fewer than stepsToKnow, a jump is far beyond earlyJump and earlySteps times the
	// mean step. A new partition also starts again if two records in a row are more than earlyJump behind.
	earlyJump, earlySteps = time.Hour, 1000
	// clockSkew is how far a live record may be ahead of the machine's clock.
	clockSkew = time.Minute
	// confirmAfter is how long an input that is caught up waits for a record to contradict its candidates.
	confirmAfter = 5 * time.Second
)

// InFuture reports whether a time is over a day ahead of the machine's clock. A clock that was never set says nothing.
func InFuture(nanos int64, now time.Time) bool {
	return clockIsSet(now) && nanos > now.Add(24*time.Hour).UnixNano()
}

func clockIsSet(now time.Time) bool { return now.Year() > 2000 }

// Latest is the stored form of a partition.
type Latest struct {
	Partition string
	Nanos     int64
	// Step is the mean of the Steps by which Nanos has grown. That count stops at stepsToKnow.
	Step  int64
	Steps int
	// Candidates are the times since a far jump.
	Candidates []int64
	// Unproven counts a new partition's records, which may all be wrong, and Earliest is the least of their times.
	// It is zero once there have been runLength of them, or the input has been caught up.
	Unproven int
	Earliest int64
	// Contradicted says that an unproven partition's last record was far behind.
	Contradicted bool
}

type partition struct {
	Latest
	lag time.Duration
	// latestOf is valid if observed is set. Listed says that it is in the clock's decisive.
	latestOf         Records
	observed, listed bool
	// fresh says that a record has come since activeAt was set.
	fresh    bool
	activeAt time.Time
	// doubtedAt is when a review first found candidates, or unproven times in the future.
	doubtedAt time.Time
	review    int
}

// watermark is the one that the partition's own records are judged by.
func (p *partition) watermark() int64 {
	if p.Nanos == never {
		return never
	}
	return p.Nanos - int64(p.lag)
}

// exceeds reports whether later is more than limit after earlier. Their difference may not fit an int64.
func exceeds(later, earlier int64, limit time.Duration) bool {
	return later > earlier && uint64(later-earlier) > uint64(limit)
}

func (p *partition) farJump() time.Duration {
	far := max(p.lag, leastJump, time.Duration(min(p.Step, math.MaxInt64/4/jumpSteps)*jumpSteps))
	switch {
	case p.Steps >= stepsToKnow:
		return far
	case p.Steps >= 2 && p.Step < int64(unknownJump/earlySteps):
		return max(far, earlyJump, time.Duration(p.Step*earlySteps))
	}
	return max(far, unknownJump)
}

func (p *partition) observe(nanos int64) {
	if p.Nanos == never || p.Unproven > 0 && p.isDisproven(nanos) {
		p.Latest = Latest{Partition: p.Partition, Nanos: nanos, Unproven: 1, Earliest: nanos}
		p.doubtedAt = time.Time{}
		return
	}
	if p.Unproven > 0 {
		p.Unproven, p.Earliest = (p.Unproven+1)%runLength, min(p.Earliest, nanos)
	}
	p.admit(nanos)
	if len(p.Candidates) >= runLength {
		p.confirm()
	}
}

// isDisproven notes a record of a new partition, and reports whether the times so far must have been wrong.
func (p *partition) isDisproven(nanos int64) bool {
	before := p.Contradicted
	p.Contradicted = p.Steps < stepsToKnow && exceeds(p.Nanos, nanos, max(earlyJump, p.lag))
	return before && p.Contradicted || exceeds(p.Earliest, nanos, max(unknownJump, p.lag))
}

// leavesThePresent reports whether a time is ahead of the machine's clock, though the partition's are not.
func (p *partition) leavesThePresent(nanos int64, now time.Time) bool {
	limit := now.Add(clockSkew).UnixNano()
	return clockIsSet(now) && nanos > limit && p.Nanos <= limit
}

func (p *partition) admit(nanos int64) {
	if nanos > p.Nanos && exceeds(nanos, p.Nanos, p.farJump()) {
		p.Candidates = append(p.Candidates, nanos)
		return
	}
	// A record that is far behind may be wrong itself, and then says nothing about the candidates.
	if len(p.Candidates) > 0 && !exceeds(p.Nanos, nanos, p.farJump()) {
		p.Candidates, p.doubtedAt = nil, time.Time{}
	}
	if nanos > p.Nanos {
		p.advance(nanos)
	}
}

// advance counts a real gap as no more than a far jump, or it would excuse the wrong times after it.
func (p *partition) advance(nanos int64) {
	step := int64(min(uint64(nanos-p.Nanos), uint64(p.farJump())))
	if p.Steps < stepsToKnow {
		p.Steps++
		p.Step += (step - p.Step) / int64(p.Steps)
	} else {
		p.Step += (step - p.Step) / (2 * stepsToKnow)
	}
	p.Nanos = nanos
}

// confirm accepts the earliest candidate, and judges the others again by it.
func (p *partition) confirm() {
	candidates := p.Candidates
	p.Candidates = nil
	p.advance(slices.Min(candidates))
	for _, nanos := range candidates {
		p.admit(nanos)
	}
}

// settleDoubts is for an input that is caught up, where the records that would settle them may be long in coming.
// Quiet is how long it had no record before its last ones. It returns when to look again, or zero.
func (p *partition) settleDoubts(now time.Time, quiet time.Duration) (again time.Time) {
	inFuture := InFuture(p.Nanos, now)
	if !inFuture {
		p.Unproven = 0
	}
	if p.Unproven == 0 && len(p.Candidates) == 0 {
		return time.Time{}
	}
	if p.doubtedAt.IsZero() {
		p.doubtedAt = now
	}
	due := p.doubtedAt.Add(confirmAfter)
	waited := !due.After(now)
	if waited && p.Unproven > 1 {
		p.Unproven = 0
	}
	for len(p.Candidates) > 0 {
		earliest := slices.Min(p.Candidates)
		keptPace := !exceeds(earliest, p.Nanos, p.farJump()+quiet) // a live input was silent for as long as the gap
		if !keptPace && (!waited || p.leavesThePresent(earliest, now)) {
			break
		}
		p.confirm()
	}
	if p.Unproven == 0 && len(p.Candidates) == 0 {
		p.doubtedAt = time.Time{}
	} else if !waited {
		return due
	}
	return time.Time{}
}
