package main

import (
	"fmt"
	"io"
	"slices"
	"time"
)

// goodputGrace is how much longer the floor is awaited. A topology that a busy machine has held up catches up in that
// time, and one that cannot keep up only falls further behind.
const goodputGrace = time.Minute

// goodputReport is how far the topologies have kept up through their steady trouble, before any fault.
type goodputReport struct {
	Seconds float64 `json:"seconds"`
	// Offered counts the good records that were due, and Share is how much of them each topology has put out.
	Offered int64              `json:"offered"`
	Share   map[string]float64 `json:"share"`
}

// awaitGoodput follows the output for at least lasts. It returns once both topologies are at the floor, or the grace
// is over too.
func (c *checker) awaitGoodput(lasts, grace time.Duration) (*goodputReport, error) {
	for began := time.Now(); ; time.Sleep(followEvery) {
		if err := c.follow(); err != nil {
			return nil, err
		}
		passed := time.Since(began)
		if passed < lasts {
			continue
		}
		g := c.goodputAt(time.Now())
		if g.clean() || passed >= lasts+grace {
			return g, nil
		}
	}
}

func (c *checker) goodputAt(now time.Time) *goodputReport {
	g := &goodputReport{Seconds: now.Sub(c.Began).Seconds(), Share: map[string]float64{}}
	for offset := range c.dueBy(now) {
		if !c.isBad(offset) {
			g.Offered += partitions
		}
	}
	for _, name := range topologies {
		g.Share[name] = float64(c.good[name]) / float64(max(g.Offered, 1))
	}
	return g
}

func (g *goodputReport) clean() bool {
	return !slices.ContainsFunc(topologies, func(name string) bool { return g.Share[name] < leastGoodput })
}

func (g *goodputReport) print(w io.Writer) {
	for _, name := range topologies {
		fmt.Fprintf(w, "%s: goodput %.1f%% of the %d good records offered in %.0f s (at least %v%%)\n",
			name, 100*g.Share[name], g.Offered, g.Seconds, 100*leastGoodput)
	}
}
