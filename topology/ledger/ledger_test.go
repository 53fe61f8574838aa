package ledger

import (
	"math/rand/v2"
	"slices"
	"testing"
)

type entry struct {
	sender uint32
	report Report
}

// growTree returns the reports of one random tree, an entry to a report.
func growTree(r *rand.Rand, root uint64, failure *Failure) []entry {
	open := []uint64{r.Uint64()}
	entries := []entry{{7, Report{Starts: []Start{{root, open[0], 42}}}}}
	for len(open) > 0 {
		xor := open[0]
		open = open[1:]
		for children := r.IntN(3); children > 0 && len(entries) < 12; children-- {
			open = append(open, r.Uint64())
			xor ^= open[len(open)-1]
		}
		switch resting := r.Uint64(); {
		case failure != nil && len(open) == 0:
			entries = append(entries, entry{report: Report{Fails: []Fail{{root, xor, failure}}}})
		case r.IntN(4) == 0:
			entries = append(entries,
				entry{report: Report{Rests: []Rest{{root, xor ^ resting, resting, resting}}}},
				entry{report: Report{Rests: []Rest{{root, resting, resting, resting}}}})
		default:
			entries = append(entries, entry{report: Report{Acks: []Ack{{root, xor}}}})
		}
	}
	return entries
}

func (e entry) root() uint64 {
	switch r := &e.report; {
	case len(r.Starts) > 0:
		return r.Starts[0].Root
	case len(r.Acks) > 0:
		return r.Acks[0].Root
	case len(r.Rests) > 0:
		return r.Rests[0].Root
	}
	return e.report.Fails[0].Root
}

func TestTreesGetOneRightAnswerInAnyOrder(t *testing.T) {
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		var entries []entry
		left, want := map[uint64]int{}, map[uint64]State{}
		for range 500 {
			// Roots that agree in their low bits collide in the table.
			root := r.Uint64()<<(r.IntN(2)*20) | 1
			var failure *Failure
			if want[root] = Acked; r.IntN(5) == 0 {
				want[root], failure = Failed, &Failure{Text: "injected"}
			}
			tree := growTree(r, root, failure)
			entries, left[root] = append(entries, tree...), len(tree)
		}
		r.Shuffle(len(entries), func(i, j int) { entries[i], entries[j] = entries[j], entries[i] })

		l := New(func(spout uint32, o Outcome) {
			if o.State != Acked && o.State != Failed {
				return
			}
			if spout != 7 || o.Ticket != 42 || o.State != want[o.Root] || o.State == Acked && left[o.Root] > 0 {
				t.Fatalf("seed %d: spout %d got %+v with %d reports to come, want state %d", seed, spout, o, left[o.Root], want[o.Root])
			}
			delete(want, o.Root)
		})
		for _, e := range entries {
			left[e.root()]--
			l.Apply(e.sender, &e.report)
		}
		if len(want) > 0 || l.Len()+len(l.rests)+len(l.failures) > 0 {
			t.Fatalf("seed %d: %d trees got no answer, and %d are still on record", seed, len(want), l.Len())
		}
	}
}

func TestStatesOfATree(t *testing.T) {
	var states []State
	l := New(func(_ uint32, o Outcome) { states = append(states, o.State) })
	for _, step := range []struct {
		what   string
		report Report
		want   []State
	}{
		{"two edges open", Report{Starts: []Start{{Root: 1, XOR: 1 ^ 2}}}, nil},
		{"one waits for a commit", Report{Rests: []Rest{{1, 1 ^ 4, 4, 4}}}, nil},
		{"the other is held", Report{Rests: []Rest{{1, 2 ^ 8, 8, 0}}}, []State{Held}},
		{"and extended", Report{Extends: []uint64{1, 99}}, []State{Extended}},
		{"and acked with a child", Report{Rests: []Rest{{1, 8 ^ 16, 8, 0}}}, []State{Active}},
		{"the child is acked", Report{Acks: []Ack{{1, 16}}}, []State{Durable}},
		{"the commit is done", Report{Rests: []Rest{{1, 4, 4, 4}}}, []State{Acked}},
	} {
		states = nil
		if l.Apply(1, &step.report); !slices.Equal(states, step.want) {
			t.Errorf("%s: got %v, want %v", step.what, states, step.want)
		}
	}
}

func TestSweepDropsOnlyWhatNobodyAwaits(t *testing.T) {
	var answered []uint64
	l := New(func(_ uint32, o Outcome) { answered = append(answered, o.Root) })
	orphans := Report{}
	for root := range uint64(10_000) {
		orphans.Acks = append(orphans.Acks, Ack{(root + 10) * 0x9e3779b97f4a7c15, 1})
	}
	l.Apply(2, &orphans)
	l.Apply(1, &Report{Starts: []Start{{Root: 1, XOR: 5}, {Root: 2, XOR: 5}}, Forgets: []uint64{2}})
	if l.Sweep(); l.Len() != 10_002 {
		t.Errorf("the first sweep left %d trees", l.Len())
	}
	if l.Sweep(); l.Len() != 1 || len(l.trees.slots) != leastSlots {
		t.Errorf("the second sweep left %d trees in %d slots", l.Len(), len(l.trees.slots))
	}
	if l.Apply(2, &Report{Acks: []Ack{{1, 5}, {2, 5}}}); !slices.Equal(answered, []uint64{1}) {
		t.Errorf("answered %v, want [1]", answered)
	}
}
