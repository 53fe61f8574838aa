package main

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// row is one kind of trouble on one workload, with what is wanted of it.
type row struct {
	name, what string
	job        job
	targets    []target
	// rounds is how many pairs of runs are made, if more than one.
	rounds int
}

// sizes are those of all rows.
type sizes struct {
	// lasts is the length of paced input and of a slow spell.
	lasts time.Duration
	// backlog is the records of an unpaced run, and beforeSlow those that come before a slow spell.
	backlog, beforeSlow int
	fewKeys, manyKeys   int
}

func sizesFor(lasts time.Duration) sizes {
	return sizes{
		lasts: lasts, backlog: int(lasts.Seconds() * 150_000), beforeSlow: 100_000, fewKeys: 1000, manyKeys: 1_000_000,
	}
}

func (s sizes) paced(rate int) workload {
	return workload{Records: int(s.lasts.Seconds() * float64(rate)), Rate: rate, Keys: s.fewKeys}
}

func allRows(s sizes) []row {
	small, fast := s.paced(1000), s.paced(10_000)
	large, overHTTP := small, small
	large.Keys, large.Filling, overHTTP.Bolt = s.manyKeys, s.manyKeys, httpBolt
	smallAfter, largeAfter := small, large
	smallAfter.Bolt, largeAfter.Bolt = afterCount, afterCount
	backlog := workload{Records: s.backlog, Keys: s.fewKeys}
	// There is input enough to fill every queue when the bolt turns slow.
	longBacklog := workload{Records: 3 * s.beforeSlow, Keys: s.fewKeys}

	permanent := trouble{Kind: permanentError, OneIn: 100}
	// The outage ends before the input does. With the default length it lasts 10 s.
	down := trouble{Kind: outage, From: small.Records / 12, Lasts: s.lasts * 5 / 6}
	return []row{
		{
			name: "flaky", what: "1% of the calls fail at random, at 1,000 records/s",
			job: job{small, trouble{Kind: randomError, OneIn: 100}}, targets: []target{noRollback, fewCalls},
		}, {
			name: "flaky-fast", what: "0.1% of the calls fail at random, at 10,000 records/s",
			job: job{fast, trouble{Kind: randomError, OneIn: 1000}}, targets: []target{keepsUp},
		}, {
			name: "flaky-backlog", what: "0.1% of the calls fail at random, on a backlog", rounds: 3,
			job: job{backlog, trouble{Kind: randomError, OneIn: 1000}}, targets: []target{keepsUp},
		}, {
			name: "bad-records", what: "0.1% of the records always fail with a plain error",
			job: job{small, trouble{Kind: plainError, OneIn: 1000}}, targets: []target{keepsUp},
		}, {
			name: "permanent-1k", what: "1% of the records fail with Permanent, on a thousand keys",
			job: job{small, permanent}, targets: []target{littleCPU},
		}, {
			name: "permanent-1m", what: "1% of the records fail with Permanent, on a million keys",
			job: job{large, permanent}, targets: []target{littleCPU},
		}, {
			name: "outage", what: fmt.Sprint("Execute returns Outage for ", down.Lasts.Round(time.Millisecond)),
			job: job{small, down}, targets: []target{noRollback, fewCalls},
		}, {
			name: "http", what: "the http bolt gets the status 500 for 1% of its requests",
			job: job{overHTTP, trouble{Kind: randomError, OneIn: 100}}, targets: []target{keepsUp},
		}, {
			name: "after-count-1k", what: "1% of the records fail with Permanent after count, on a thousand keys",
			job: job{smallAfter, permanent},
		}, {
			name: "after-count-1m", what: "1% of the records fail with Permanent after count, on a million keys",
			job: job{largeAfter, permanent},
		}, {
			name: "turns-slow", what: fmt.Sprintf("after %d records the bolt takes %v a tuple", s.beforeSlow, slowCall),
			job:     job{longBacklog, trouble{Kind: slowSpell, From: s.beforeSlow, Lasts: s.lasts}},
			targets: []target{commitsSoon},
		}, {
			name: "panics", what: "1% of the calls panic at random, at 1,000 records/s",
			job: job{small, trouble{Kind: randomPanic, OneIn: 100}}, targets: []target{noRollback, fewCalls, keepsUp},
		},
	}
}

// pickRows takes names with commas between, or none for all rows.
func pickRows(all []row, names string) (picked []row, _ error) {
	if names == "" {
		return all, nil
	}
	var known []string
	for _, r := range all {
		known = append(known, r.name)
	}
	for name := range strings.SplitSeq(names, ",") {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("--rows: %q is not one of %s", name, strings.Join(known, ", "))
		}
		picked = append(picked, all[i])
	}
	return picked, nil
}
