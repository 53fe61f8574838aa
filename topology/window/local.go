package window

import (
	"sort"
	"time"

	"github.com/gale-stream/gale/topology/internal/calendar"
)

const (
	day = int64(calendar.Day)
	// firstMonday is how long after the start of 1970, a Thursday, its first week began.
	firstMonday = 4 * calendar.Day
	// meanMonth stands for a month where only a rough length is needed. On a localAxis it is exact.
	meanMonth = 2_629_746 * time.Second
)

// localAxis maps time to a scale on which all local days, or all months, are equally long, so that calendar windows
// are ordinary ones there. The scale never goes back: while a zone's clocks repeat an hour, it stands still.
type localAxis struct {
	zone *time.Location
	// modulus, if set, is the slide of windows that keep their true length. Only the rest of the offset moves them.
	modulus int64
	// months says that the scale has meanMonth for each month, and that months begin shift after midnight.
	months bool
	shift  int64

	// offset holds from one time until another, during which the scale is at least floor.
	from, until, offset, floor int64
}

// newLocalAxis returns nil if time needs no mapping.
func newLocalAxis(zone *time.Location, size, slide time.Duration, months bool, shift time.Duration) *localAxis {
	if zone == nil && !months {
		return nil
	}
	a := &localAxis{zone: zone, months: months, shift: int64(shift)}
	if zone == nil {
		a.zone = time.UTC
	}
	if time.Hour%slide == 0 && size%calendar.Day != 0 {
		a.modulus = int64(slide)
	}
	return a
}

func (a *localAxis) offsetAt(t time.Time) int64 {
	_, seconds := t.Zone()
	offset := int64(seconds) * int64(time.Second)
	if a.modulus != 0 {
		return (offset%a.modulus + a.modulus) % a.modulus
	}
	return offset
}

// wall returns the latest time that the zone's clocks have shown by then.
func (a *localAxis) wall(at int64) int64 {
	if at < a.from || at >= a.until {
		t := time.Unix(0, at).In(a.zone)
		start, end := t.ZoneBounds()
		a.from, a.until, a.offset, a.floor = beginningOfTime, endOfTime, a.offsetAt(t), beginningOfTime
		if !start.IsZero() {
			a.from = start.UnixNano()
			a.floor = a.from - 1 + a.offsetAt(start.Add(-time.Nanosecond))
		}
		if !end.IsZero() {
			a.until = end.UnixNano()
		}
	}
	return max(at+a.offset, a.floor)
}

// scaled returns a time's place on the scale.
func (a *localAxis) scaled(at int64) int64 {
	if at == beginningOfTime || at == endOfTime {
		return at
	}
	if !a.months {
		return a.wall(at)
	}
	year, month, _ := instant(a.wall(at) - a.shift).Date()
	return int64((year-1970)*12+int(month)-1) * int64(meanMonth)
}

// unscaled returns the first time that has reached a place on the scale.
func (a *localAxis) unscaled(place int64) int64 {
	if a.months {
		month := time.January + time.Month(place/int64(meanMonth))
		place = time.Date(1970, month, 1, 0, 0, 0, 0, time.UTC).UnixNano() + a.shift
	}
	if guess := place - a.offset; a.wall(guess-1) < place && a.wall(guess) >= place {
		return guess
	}
	// The offset has changed. Search by seconds, in which zones change, and then within the second.
	const second = int64(time.Second)
	at := place - 2*day
	seconds := sort.Search(int(4*day/second), func(i int) bool { return a.wall(at+int64(i+1)*second) >= place })
	at += int64(seconds) * second
	return at + int64(sort.Search(int(second), func(i int) bool { return a.wall(at+int64(i)) >= place }))
}

// localCore runs a timeCore on the scale of a localAxis.
type localCore[In any, K comparable, A any] struct {
	scaled timeCore[In, K, A]
	axis   *localAxis
}

//nolint:unused // the linter misses calls through a generic interface
func (c localCore[In, K, A]) add(key K, in In, at, watermark int64) bool {
	return c.scaled.add(key, in, c.axis.scaled(at), c.axis.scaled(watermark))
}

//nolint:unused // the linter misses calls through a generic interface
func (c localCore[In, K, A]) advance(watermark int64, emit func(key K, start, end int64, value A)) {
	c.scaled.advance(c.axis.scaled(watermark), func(key K, start, end int64, value A) {
		emit(key, c.axis.unscaled(start), c.axis.unscaled(end), value)
	})
}

// instantIn is instant for a zone that may be nil.
func instantIn(nanos int64, zone *time.Location) time.Time {
	if zone == nil {
		return instant(nanos)
	}
	return calendar.In(instant(nanos), zone)
}
