// Package calendar has time zones, and durations in days and weeks.
package calendar

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
	_ "time/tzdata" // for machines and images that have no zone files
)

// Day and Week are durations. A day in a zone may be longer or shorter.
const (
	Day  = 24 * time.Hour
	Week = 7 * Day
)

// LoadZone takes a name such as Europe/Paris, or an offset such as +05:30. It returns nil for no name.
func LoadZone(name string) (*time.Location, error) {
	if name == "" {
		return nil, nil
	}
	if t, err := time.Parse("-07:00", name); err == nil {
		_, seconds := t.Zone()
		return time.FixedZone(name, seconds), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || name == "Local" || name == "localtime" { // those may differ between the machines of a cluster
		return nil, fmt.Errorf("%q is not a time zone such as Europe/Paris, UTC or +05:30", name)
	}
	return zone, nil
}

// FromWallClock returns the time at which a zone's clocks show what wall shows in UTC. If they show it twice, it is
// the first. If they skip it, it is read by the offset before the skip. A nil zone is UTC.
func FromWallClock(wall time.Time, zone *time.Location) time.Time {
	if zone == nil {
		return wall
	}
	byOffsetAt := func(near time.Duration) (_ time.Time, holds bool) {
		_, assumed := wall.Add(near).In(zone).Zone()
		t := wall.Add(-time.Duration(assumed) * time.Second).In(zone)
		_, actual := t.Zone()
		return t, actual == assumed
	}
	first, holds := byOffsetAt(-Day)
	if holds {
		return In(first, zone)
	}
	if second, holds := byOffsetAt(Day); holds {
		return In(second, zone)
	}
	return In(first, zone)
}

// In is t.In, except that it gives UTC for an old offset with odd seconds, which RFC 3339 cannot write.
func In(t time.Time, zone *time.Location) time.Time {
	if _, seconds := t.In(zone).Zone(); seconds%60 != 0 {
		return t.UTC()
	}
	return t.In(zone)
}

var longUnits = regexp.MustCompile(`^([-+]?)(?:(\d+(?:\.\d+)?)w)?(?:(\d+(?:\.\d+)?)d)?(\d.*)?$`)

// ParseDuration is time.ParseDuration with the units w and d as well, as in 1d12h.
func ParseDuration(text string) (time.Duration, error) {
	parts := longUnits.FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		return time.ParseDuration(text)
	}
	weeks, _ := strconv.ParseFloat("0"+parts[2], 64)
	days, _ := strconv.ParseFloat("0"+parts[3], 64)
	seconds := math.Round((weeks*7 + days) * Day.Seconds())
	return time.ParseDuration(fmt.Sprintf("%s%.0fs%s", parts[1], seconds, parts[4]))
}
