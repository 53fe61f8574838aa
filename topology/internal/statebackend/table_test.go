package statebackend

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/statedisk"
)

// component has the tables of all of a bolt's tasks.
type component struct {
	*testing.T
	store *checkpoint.Store
	// cachedKeys is the size of each table's cache, or zero for a table that stays in memory.
	cachedKeys int
	root       string
	folder     *statedisk.Folder
	// timers, if set, is given to each table.
	timers TimerSpec[string, []int]
	ttl    time.Duration
	// reads counts the blobs that were read, and diskFailures receives the stores' errors.
	reads        *atomic.Int64
	diskFailures chan error
	tables       []*Table[string, []int]
}

func newComponent(t *testing.T) *component { return newSetup(t).restored(1, nil) }

// newSetup returns a component with no tables yet.
func newSetup(t *testing.T) *component {
	store, _ := checkpoint.Open("", config.Defaults())
	return &component{
		T: t, store: store, root: t.TempDir(), reads: new(atomic.Int64), diskFailures: make(chan error, 64),
	}
}

func (c *component) ReadBlob(ctx context.Context, b *wirepb.Blob) ([]byte, error) {
	if b.Name != "" {
		c.reads.Add(1)
	}
	return c.store.ReadBlob(ctx, b)
}

func (c *component) WriteBlob(ctx context.Context, number uint64, data []byte) (*wirepb.Blob, error) {
	return c.store.WriteBlob(ctx, number, data)
}

// restored returns the tables of a new process.
func (c *component) restored(tasks int, from *wirepb.Part) *component {
	next := *c
	next.tables = nil
	settings := config.Defaults()
	settings.StateCachedKeys = c.cachedKeys
	next.folder = statedisk.NewFolder(c.Context(), c.root, &settings)
	c.Cleanup(next.close)
	for i := range tasks {
		table := &Table[string, []int]{Timers: c.timers, TTL: c.ttl}
		spec, _ := table.Describe()
		owner := Owner{
			Blobs:           &next,
			Task:            i,
			Tasks:           tasks,
			Spec:            spec,
			Calls:           &Calls{MaxLogBytes: 1 << 20},
			CurrentKeyGroup: func() (int, bool) { return 0, false },
			Stop:            func(err error) { c.Fatal(err) },
			Folder:          next.folder,
			Run:             c.Context(),
			FrozenFor:       func() uint64 { return 1 },
			DiskFailed:      func(err error) { c.diskFailures <- err },
		}
		if err := table.Restore(c.Context(), owner, from); err != nil {
			c.Fatal(err)
		}
		if c.timers.Due != nil {
			if err := table.StartTimers(table); err != nil {
				c.Fatal(err)
			}
		}
		next.tables = append(next.tables, table)
	}
	return &next
}

func (c *component) close() {
	if err := c.folder.Close(); err != nil {
		c.Error(err)
	}
}

// of returns the table of the task that owns a key.
func (c *component) of(key string) *Table[string, []int] {
	group := serialization.KeyGroup(c.tables[0].keys.hash(key))
	return c.tables[serialization.GroupOwner(group, len(c.tables))]
}

func (c *component) checkpoint(meanwhile func()) *wirepb.Part {
	part, _ := c.tables[0].Describe()
	part.Tasks = uint32(len(c.tables))
	for _, table := range c.tables {
		table.Freeze()
	}
	meanwhile()
	for _, table := range c.tables {
		var save Save
		for save == nil {
			var err error
			if save, err = table.Capture(); err != nil {
				c.Fatal(err)
			}
		}
		if share, err := save(c.Context(), 1); err != nil {
			c.Fatal(err)
		} else if share != nil {
			part.Shares = append(part.Shares, share)
		}
	}
	return part
}

func (c *component) contents() map[string][]int {
	all := map[string][]int{}
	for _, table := range c.tables {
		maps.Insert(all, table.All)
	}
	return all
}

func TestACheckpointHasTheStateAsItWasAtTheBarrier(t *testing.T) {
	for seed := range uint64(30) {
		r := rand.New(rand.NewPCG(seed, 0))
		c := newComponent(t)
		model := map[string][]int{}
		keys := 1 + r.IntN(700)
		change := func() {
			for range r.IntN(1 + r.IntN(keys)) {
				key, n := fmt.Sprint(r.IntN(keys)), r.Int()
				switch table := c.of(key); r.IntN(4) {
				case 0:
					table.Delete(key)
					delete(model, key)
				case 1:
					table.Put(key, []int{n})
					model[key] = []int{n}
				default:
					if v, ok := table.Get(key); ok {
						v[0] = n // in place, which must not reach a checkpoint that is being captured
						table.Put(key, v)
						model[key] = []int{n}
					}
				}
			}
		}
		for round := range 25 {
			change()
			atBarrier := maps.Clone(model)
			part := c.checkpoint(change)
			restored := c.restored([]int{len(c.tables), 1 + r.IntN(5)}[r.IntN(2)], part)
			got := restored.contents()
			if !reflect.DeepEqual(got, atBarrier) || !reflect.DeepEqual(c.contents(), model) {
				t.Fatalf("seed %d, round %d: %d keys are restored, and there were %d",
					seed, round, len(got), len(atBarrier))
			}
			if i := slices.IndexFunc(part.Shares, func(s *wirepb.Share) bool { return s.Records > 2*s.Keys }); i >= 0 {
				t.Fatalf("seed %d, round %d: %d records for %d keys",
					seed, round, part.Shares[i].Records, part.Shares[i].Keys)
			}
			if r.IntN(4) == 0 {
				c, model = restored, atBarrier
			}
		}
	}
}

func TestSmallChangesWriteLittleAndDoNotPileUp(t *testing.T) {
	c := newComponent(t)
	for n := range 50_000 {
		c.tables[0].Put(fmt.Sprint(n), []int{n})
	}
	base := c.checkpoint(func() {}).Shares[0].Blobs[0]
	for n := range 300 {
		c.tables[0].Put("7", []int{n})
		blobs := c.checkpoint(func() {}).Shares[0].Blobs
		if len(blobs) != 2 || blobs[0] != base || blobs[1].Size > base.Size/100 {
			t.Fatalf("after %d changes there are %d blobs", n, len(blobs))
		}
	}
}

func TestKeysThatComeAndGoLeaveNothing(t *testing.T) {
	table := newComponent(t).tables[0]
	for n := range 10_000 {
		table.Put(fmt.Sprint(n), nil)
		table.Delete(fmt.Sprint(n))
	}
	if len(table.changed) != 1 || table.slots != 1 || len(table.deletions) > 0 {
		t.Errorf("%d changes, %d slots and %d bytes of deletions",
			len(table.changed), table.slots, len(table.deletions))
	}
}

func TestAKeyHashesAsItsTuplesDo(t *testing.T) {
	type tuple struct {
		A string
		B int32
	}
	type one struct{ Name string }
	type two struct {
		Name string
		ID   int64
	}
	grouped := func(fields ...string) uint64 {
		key, _ := serialization.NewKey[tuple](fields...)
		hash, _ := key.Hash(&tuple{"x", 7})
		return hash
	}
	if hashOf("x") != grouped("A") || hashOf(one{"x"}) != grouped("A") || hashOf(uint8(7)) != grouped("B") ||
		hashOf(two{"x", 7}) != grouped("A", "B") {
		t.Error("the hashes differ")
	}
}

func hashOf[K comparable](key K) uint64 {
	kind, _ := newKeyType[K]()
	return kind.hash(key)
}
