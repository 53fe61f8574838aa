package multiset_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/internal/multiset"
	"github.com/gale-stream/gale/topology/state"
)

// checker compares a set with a sorted slice, while the set grows to three levels and shrinks to nothing.
type checker struct {
	t     *testing.T
	pages multiset.Pages[string, int]
}

func (c *checker) State() state.Parts { return state.Parts{"pages": &c.pages} }

func (c *checker) Execute(seed uint64, _ *topology.Emitter[topology.None]) error {
	random := rand.New(rand.NewPCG(seed, 0))
	set := multiset.Set[string, int]{Pages: &c.pages, Root: &multiset.Root[int]{}, Compare: cmp.Compare[int]}
	var model []int
	const growth = 12_000
	for step := 0; step < growth || len(model) > 0; step++ {
		value := random.IntN(20_000)
		i, has := slices.BinarySearch(model, value)
		if found := set.Find(value).Count > 0; found != has || !has && set.Add(value, -1) {
			c.t.Errorf("at step %d the set is wrong about %d", step, value)
		}
		for item := range set.From(value) {
			if item.Value != model[i] {
				c.t.Errorf("at step %d the first value from %d is %d", step, value, item.Value)
			}
			break
		}
		if step < growth && step%5 != 4 {
			model = slices.Insert(model, i, value)
			set.Add(value, 1)
		} else {
			i = min(i, len(model)-1)
			set.Add(model[i], -1)
			model = slices.Delete(model, i, i+1)
		}
		if step%500 == 0 && !slices.Equal(set.First(len(model)+1), model) {
			c.t.Errorf("at step %d the set has other values than the slice", step)
		}
	}
	afterRemoving := c.pages.Len()
	for value := range growth {
		set.Add(value, 2)
	}
	distinct := set.Root.Len
	set.Clear()
	if distinct != growth || afterRemoving != 0 || c.pages.Len() != 0 {
		c.t.Errorf("it had %d values, and left %d and %d pages", distinct, afterRemoving, c.pages.Len())
	}
	return nil
}

func TestASetAgreesWithASortedSlice(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		seeds := topologytest.NewFeed[uint64](h, "seeds")
		topology.AddBolt(h.Builder, "checker", func() *checker { return &checker{t: t} }, seeds.Global())
		trees := seeds.SendAll(1, 2, 3)
		h.Checkpoint()
		if !trees[2].Acked() {
			t.Errorf("the last tree is %v", trees[2])
		}
	})
}
