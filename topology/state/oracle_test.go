package state_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
)

var oracleSeeds = flag.Uint64("seeds", 36, "how many seeds the oracle tries")

// Each of two sources reads eventsPerSource events, under keys of its own.
const eventsPerSource = 150

func nextDigest(digest int, e event) int { return (digest*31 + e.N + 1) % 1_000_003 }

func withDigest(e event, digest int) event {
	if e.Key == countKey {
		return e
	}
	return event{fmt.Sprint(e.Key, "/", digest), e.N}
}

// ofSource is one of two sources, whose events have different numbers and keys.
type ofSource struct {
	numbers
	index        int
	deadLettered *list[string]
}

func (s *ofSource) DeadLetter(position int, _ topology.Failure) {
	s.deadLettered.add(fmt.Sprint(position))
}

func eventOf(source, n int) event {
	return event{fmt.Sprint("s", source, "k", n%5), source*eventsPerSource + n}
}

func (s *ofSource) Read() (event, int, error) {
	_, n, err := s.numbers.Read()
	return eventOf(s.index, n), eventOf(s.index, n).N, err
}

// injectedFailure is a failure that is injected for one event.
type injectedFailure struct {
	stage  int
	at     moment
	fail   func() error
	always bool
	// left counts the failures to come, if it does not always fail.
	left atomic.Int32
}

func randomFailure(r *rand.Rand) *injectedFailure {
	plain := func() error { return errors.New("no") }
	panics := func() error { panic("boom") }
	t := &injectedFailure{stage: r.IntN(3), at: moment(r.IntN(2))}
	switch r.IntN(6) {
	case 0:
		t.fail, t.always = plain, true
	case 1:
		t.fail, t.always = func() error { return topology.Permanent(errors.New("never")) }, true
	case 2:
		t.fail, t.always = panics, true
	case 3:
		t.fail = plain
		t.left.Store(1 + r.Int32N(3))
	case 4:
		t.fail = panics
		t.left.Store(1 + r.Int32N(2))
	default:
		t.fail = func() error { return topology.Outage(errors.New("down")) }
		t.left.Store(1 + r.Int32N(7))
	}
	return t
}

type injectedFailures map[int]*injectedFailure

func (all injectedFailures) in(stage int) fault {
	return func(e event, at moment) error {
		t := all[e.N]
		if t == nil || e.Key == countKey || t.stage != stage || t.at != at || !t.always && t.left.Add(-1) < 0 {
			return nil
		}
		return t.fail()
	}
}

// expected computes the output and the dead letters without the engine.
func (all injectedFailures) expected(countingStages int) (lines, letters []string) {
	digests := map[string]int{}
	for n := range 2 * eventsPerSource {
		if t := all[n]; t != nil && t.always {
			letters = append(letters, fmt.Sprint(n))
			continue
		}
		e := eventOf(n/eventsPerSource, n%eventsPerSource)
		digests[e.Key] = nextDigest(digests[e.Key], e)
		lines = append(lines, fmt.Sprint(withDigest(e, digests[e.Key])))
	}
	count := event{countKey, -len(lines)}
	for range countingStages {
		lines = append(lines, fmt.Sprint(count))
	}
	return lines, letters
}

// The digests depend on the order of each key's events, and on every event that has changed the state.
func TestTheResultIsThatOfARunWithoutTheDeadLetters(t *testing.T) {
	for seed := range *oracleSeeds {
		kinds := uint64(len(boltKinds))
		first, last := boltKinds[seed%kinds], boltKinds[seed/kinds%kinds]
		t.Run(fmt.Sprint(seed, "-", first.name, "-", last.name), func(t *testing.T) {
			topologytest.Run(t, func(t *testing.T, h *harness) {
				r, b := rand.New(rand.NewPCG(seed, 1)), h.Builder
				all := injectedFailures{}
				for range 3 + r.IntN(25) {
					all[r.IntN(2*eventsPerSource)] = randomFailure(r)
				}
				b.Configure(
					config.Guarantee(config.ExactlyOnce),
					config.CheckpointEvery(time.Duration(10+r.IntN(1000))*time.Millisecond),
					config.CreditTuples(1+r.IntN(200)),
					config.StateCachedKeys(int(seed%3)),
				)
				out, letters, deadLettered := &world{}, &world{}, &list[string]{}
				var inputs []topology.Input[event]
				var letterInputs []topology.Input[topology.DeadLetter[event]]
				for i := range 2 {
					pace := time.Duration(r.IntN(3)*10) * time.Millisecond
					source := ofSource{numbers{end: eventsPerSource, pace: pace}, i, deadLettered}
					in := topology.AddSource(b, fmt.Sprint("source", i), func() *ofSource { return new(source) })
					inputs = append(inputs, in.Fields("Key"))
					letterInputs = append(letterInputs, topology.DeadLetters(in).Shuffle())
				}
				toStream := r.IntN(2) == 0
				if toStream {
					positions := topology.AddFunc(b, "letters", positionOf, letterInputs...)
					addSink(b, "letters-out", letters, positions.Shuffle())
				}
				before := first.add(b, "before", all.in(0), inputs...)
				if first.name != "per-task" {
					before.Parallelism(1 + r.IntN(3))
				}
				history := topology.AddBolt(b, "history", func() *historyBolt { return &historyBolt{fault: all.in(1)} },
					before.Fields("Key")).Parallelism(1 + r.IntN(3))
				addSink(b, "out", out, last.add(b, "after", all.in(2), history.Shuffle()).Shuffle())
				for range r.IntN(4) {
					h.Advance(time.Duration(r.IntN(700)) * time.Millisecond)
					h.Crash([]string{"source0", "source1", "before", "history", "after", "out"}[r.IntN(6)])
				}
				err := h.Finish()
				wantLines, wantLetters := all.expected(strings.Count(first.name+last.name, "per-task"))
				if toStream {
					sameLines(t, letters.all(), wantLetters)
				}
				if (err != nil) != (!toStream && len(wantLetters) > 0) {
					t.Errorf("the run ended with %v", err)
				}
				sameLines(t, deadLettered.all(), wantLetters)
				sameLines(t, out.all(), wantLines)
			})
		})
	}
}

func positionOf(l topology.DeadLetter[event], out *topology.Emitter[string]) error {
	out.Emit(l.Position)
	return nil
}
