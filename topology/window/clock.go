package window

import (
	"errors"
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/internal/eventtime"
	"github.com/gale-stream/gale/topology/state"
)

// With these bounds, no sum of a time and a few durations overflows.
const (
	firstYear, lastYear = 1800, 2199
	longest             = 10 * 366 * 24 * time.Hour
)

var (
	firstSecond = time.Date(firstYear, 1, 1, 0, 0, 0, 0, time.UTC).Unix()
	lastSecond  = time.Date(lastYear+1, 1, 1, 0, 0, 0, 0, time.UTC).Unix() - 1
)

// clock is the part of a bolt that knows how far time has come.
type clock struct {
	// processing says that time is that of the machine.
	processing bool
	// closed is the time before which nothing is accepted, because results up to it may be out.
	closed int64
	stored state.PerTask[int64]
}

func newClock(processing bool) clock {
	return clock{processing: processing, closed: beginningOfTime, stored: state.PerTask[int64]{Layout: formatVersion + ": " + timeName(processing)}}
}

// ticksFor looks at the machine's clock often enough for windows that close once in each period.
func ticksFor(period time.Duration) []config.Option {
	return []config.Option{config.TickEvery(min(max(period/10, 10*time.Millisecond), time.Second).Truncate(time.Millisecond))}
}

// open takes the latest of all tasks' times, which is the same however the keys are now divided. An event time in the
// future is left out and returned: it may have been wrong, and if it was right the sources will send it again.
func (c *clock) open(task *topology.Task) (doubted int64) {
	doubted = beginningOfTime
	now := time.Now()
	for _, closed := range c.stored.Restored() {
		if !c.processing && eventtime.InFuture(closed, now) {
			doubted = max(doubted, closed)
		} else {
			c.close(closed)
		}
	}
	if doubted != beginningOfTime {
		task.Warn("the state had closed windows up to a time in the future, which is ignored", "closed", format(doubted))
	}
	return doubted
}

func (c *clock) Snapshot() error {
	c.stored.Set(c.closed)
	return nil
}

func (c *clock) close(before int64) { c.closed = max(c.closed, before) }

// timeOf returns the time of the tuple in hand, and the watermark to judge it by.
func timeOf[In, Out any](c *clock, of func(In) time.Time, in In, out *topology.Emitter[Out]) (at, watermark int64, err error) {
	if c.processing {
		return time.Now().UnixNano(), c.closed, nil
	}
	t := of(in)
	if second := t.Unix(); second < firstSecond || second > lastSecond {
		if t.IsZero() {
			return 0, 0, topology.Permanent(errors.New("the tuple has no event time"))
		}
		return 0, 0, topology.Permanent(fmt.Errorf("the event time %s is not in the years %d to %d", t.Format(time.RFC3339), firstYear, lastYear))
	}
	at, watermark = t.UnixNano(), max(c.closed, nanos(out.Watermark()))
	if watermark >= 0 && watermark < smallNumbers && at > watermark+int64(longest) {
		out.Task().Warn("the watermark is decades behind the tuples, so no window closes; "+
			"the source's event time may be a field that is not their time",
			"watermark", format(watermark), "time", format(at))
	}
	return at, watermark, nil
}

// smallNumbers is the time below which fall ids and amounts that are taken for seconds since 1970.
const smallNumbers = int64(1e8 * time.Second)

// nanos converts a watermark, which may be zero or far out of range.
func nanos(watermark time.Time) int64 {
	switch second := watermark.Unix(); {
	case second < firstSecond:
		return beginningOfTime
	case second <= lastSecond:
		return watermark.UnixNano()
	case topology.EndOfTime().Sub(watermark) <= time.Nanosecond:
		return endOfTime
	}
	return (lastSecond + 1) * int64(time.Second)
}

func instant(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }
