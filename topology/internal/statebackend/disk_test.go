package statebackend

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/statedisk"
)

// A value's first number is when its timer is due. Firing deletes the key.
func timersThatDelete(fired *[]int64) TimerSpec[string, []int] {
	return TimerSpec[string, []int]{
		Due: func(_ string, value *[]int) int64 { return int64((*value)[0]) },
		Bind: func(table any) (Fire[string], error) {
			return func(key string, due int64, _ bool) error {
				*fired = append(*fired, due)
				table.(*Table[string, []int]).Delete(key)
				return nil
			}, nil
		},
	}
}

// workload makes the same random changes to a component and to a map.
type workload struct {
	*component
	random *rand.Rand
	model  map[string][]int
	keys   int
	now    int
	fired  []int64
}

func (w *workload) changeOneKey(key string, model map[string][]int) {
	table, due := w.of(key), w.now+1+w.random.IntN(40)
	switch w.random.IntN(5) {
	case 0:
		table.Delete(key)
		delete(model, key)
	case 1, 2:
		table.Put(key, []int{due})
		model[key] = []int{due}
	default:
		value, ok := table.Get(key)
		if !reflect.DeepEqual(value, model[key]) {
			w.Fatalf("key %s has %v, and should have %v", key, value, model[key])
		}
		if ok {
			value[0] = due
			table.Put(key, value)
			model[key] = []int{due}
		}
	}
}

func (w *workload) change() {
	for _, table := range w.tables {
		if table.disk != nil && w.random.IntN(4) == 0 { // The memory that is free changes.
			table.disk.limit = uint32(1 + w.random.IntN(2*w.cachedKeys+1))
		}
	}
	for range w.random.IntN(2 * w.keys) {
		w.changeOneKey(fmt.Sprint(w.random.IntN(w.keys)), w.model)
	}
	switch w.random.IntN(4) {
	case 0:
		w.failCall()
	case 1:
		w.fireTimers()
	case 2:
		w.changeWhileListing()
	}
}

// failCall changes some keys in one call of each task, and undoes those calls.
func (w *workload) failCall() {
	for _, table := range w.tables {
		table.owner.Calls.Serial++
		table.owner.Calls.Active, table.owner.Calls.Copy = true, CopyAll
	}
	discarded := maps.Clone(w.model)
	for range w.random.IntN(30) {
		w.changeOneKey(fmt.Sprint(w.random.IntN(w.keys)), discarded)
	}
	for _, table := range w.tables {
		if !table.UndoCall() {
			w.Fatal("a call cannot be undone")
		}
		table.owner.Calls.Active = false
	}
}

func (w *workload) fireTimers() {
	w.now += w.random.IntN(10)
	var want, got []int64
	for key, value := range w.model {
		if value[0] <= w.now {
			want = append(want, int64(value[0]))
			delete(w.model, key)
		}
	}
	for _, table := range w.tables {
		w.fired = nil
		for table.NextDue(int64(w.now)) <= int64(w.now) {
			if err := table.FireNext(false); err != nil {
				w.Fatal(err)
			}
		}
		if !slices.IsSorted(w.fired) {
			w.Fatalf("timers fired in the order %v", w.fired)
		}
		got = append(got, w.fired...)
	}
	slices.Sort(want)
	slices.Sort(got)
	if !slices.Equal(got, want) {
		w.Fatalf("at %d the timers %v fired, and should be %v", w.now, got, want)
	}
}

func (w *workload) changeWhileListing() {
	unseen := maps.Clone(w.model)
	for _, table := range w.tables {
		var keys []string
		for key, value := range table.PeekAll {
			if !slices.Equal(value, unseen[key]) {
				w.Fatalf("key %s is listed with %v, and should have %v", key, value, unseen[key])
			}
			delete(unseen, key)
			keys = append(keys, key)
			if w.random.IntN(3) == 0 {
				w.changeOneKey(key, w.model)
			}
		}
		if table.Len() > len(keys) {
			w.Fatalf("%d keys are counted, and %d were listed", table.Len(), len(keys))
		}
	}
	if len(unseen) > 0 {
		w.Fatalf("%d keys were not listed", len(unseen))
	}
}

func (c *component) mustHave(model map[string][]int) {
	c.Helper()
	keys := 0
	for _, table := range c.tables {
		keys += table.Len()
	}
	if got := c.contents(); keys != len(model) || !reflect.DeepEqual(got, model) {
		c.Fatalf("%d keys are counted and %d are listed; there should be %d, or a value differs",
			keys, len(got), len(model))
	}
}

// reopen replaces each table with that of a new instance in the same process.
func (c *component) reopen(to *wirepb.Part) {
	for i, previous := range c.tables {
		owner, table := previous.owner, &Table[string, []int]{Timers: c.timers, TTL: c.ttl}
		owner.Previous = previous
		err := table.Restore(c.Context(), owner, to)
		if err == nil && c.timers.Due != nil {
			err = table.StartTimers(table)
		}
		if err != nil {
			c.Fatal(err)
		}
		c.tables[i] = table
	}
}

func TestOneWorkloadHasOneAnswerForEveryCacheSizeCrashAndRescale(t *testing.T) {
	for seed := range uint64(12) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			w := &workload{component: newSetup(t), random: r, model: map[string][]int{}, keys: 1 + r.IntN(900)}
			w.timers = timersThatDelete(&w.fired)
			restart := func(from *wirepb.Part) {
				w.cachedKeys = []int{0, 1, 7, 60, 300}[r.IntN(5)]
				w.component = w.restored([]int{max(len(w.tables), 1), 1, 2, 3, 7}[r.IntN(5)], from)
			}
			restart(nil)
			for range 20 {
				w.change()
				atBarrier := maps.Clone(w.model)
				part := w.checkpoint(w.change)
				switch r.IntN(6) {
				case 0, 1:
					w.mustHave(w.model)
					w.close()
					w.model = atBarrier
					restart(part)
				case 2:
					w.model = atBarrier
					w.reopen(part)
				}
			}
			w.mustHave(w.model)
		})
	}
}

// newLargeComponent returns tables that have several of Pebble's tables, and a checkpoint of them.
func newLargeComponent(t *testing.T, tasks int) (*component, map[string][]int, *wirepb.Part) {
	c := newSetup(t)
	c.cachedKeys = 100
	c = c.restored(tasks, nil)
	model := map[string][]int{}
	for n := range 6000 {
		key := fmt.Sprint(n)
		model[key] = slices.Repeat([]int{n << 40}, 1000)
		c.of(key).Put(key, slices.Clone(model[key]))
	}
	return c, model, c.checkpoint(func() {})
}

func tablesOf(part *wirepb.Part) (count int64) {
	for _, share := range part.Shares {
		for _, d := range share.Databases {
			for _, file := range d.Files {
				if filepath.Ext(file.Name) == ".sst" {
					count++
				}
			}
		}
	}
	return count
}

func TestLargeStateOnDisk(t *testing.T) {
	c, model, part := newLargeComponent(t, 1)
	if tablesOf(part) < 3 {
		t.Fatalf("the checkpoint has only %d tables", tablesOf(part))
	}

	t.Run("a small change uploads little", func(t *testing.T) {
		known := map[string]bool{}
		// At first flushes and compactions may still be running.
		for n, smallInARow := 0, 0; smallInARow < 10; n++ {
			c.tables[0].Put("7", []int{n})
			model["7"] = []int{n}
			for _, blob := range part.Shares[0].Blobs {
				known[blob.Name] = true
			}
			part = c.checkpoint(func() {})
			var uploaded uint64
			for _, blob := range part.Shares[0].Blobs {
				if blob.Name == "" || !known[blob.Name] {
					uploaded += blob.Size
				}
			}
			smallInARow++
			if uploaded > 600<<10 {
				smallInARow = 0
			}
			if n == 1000 {
				t.Fatalf("checkpoints still upload up to %d bytes", uploaded)
			}
		}
	})
	c.close()

	t.Run("a restart fetches no table that its node has", func(t *testing.T) {
		restored := c.restored(1, part)
		defer restored.close()
		if reads, others := c.reads.Swap(0), int64(len(part.Shares[0].Blobs))-tablesOf(part); reads > others {
			t.Errorf("%d blobs were read, and only %d are not tables", reads, others)
		}
		restored.mustHave(model)
	})

	t.Run("a damaged file is an error and is fetched again", func(t *testing.T) {
		damageKeptFiles(t, c.root)
		restored := c.restored(1, part)
		defer restored.close()
		for key := range model {
			if found, panicked := tryPeek(restored.tables[0], key); !found && !panicked {
				t.Fatalf("key %s seems to be missing", key)
			}
		}
		if err := <-c.diskFailures; restored.tables[0].UndoCall() {
			t.Fatalf("the task would continue after this error: %v", err)
		}

		restored.reopen(part)
		restored.mustHave(model)
	})

	t.Run("a rescale on other nodes keeps every key", func(t *testing.T) {
		for _, tasks := range []int{3, 2, 7, 1} {
			c.root = t.TempDir()
			restored := c.restored(tasks, part)
			restored.mustHave(model)
			part = restored.checkpoint(func() {})
			restored.close()
		}
	})
}

func tryPeek(table *Table[string, []int], key string) (found, panicked bool) {
	defer func() { panicked = recover() != nil }()
	_, found = table.Peek(key)
	return found, false
}

func damageKeptFiles(t *testing.T, root string) {
	paths, _ := filepath.Glob(filepath.Join(root, "*", "kept", "*"))
	for _, path := range paths {
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			t.Fatal(err)
		}
		_, err = file.WriteAt([]byte("damage"), 1000)
		if err = cmp.Or(err, file.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestStateOnDiskWorksUnderFakeClocks(t *testing.T) {
	for range 3 {
		synctest.Test(t, func(t *testing.T) {
			c := newSetup(t)
			c.cachedKeys = 10
			c = c.restored(1, nil)
			model := map[string][]int{}
			for n := range 2000 {
				model[fmt.Sprint(n)] = []int{n}
				c.tables[0].Put(fmt.Sprint(n), []int{n})
			}
			c.restored(2, c.checkpoint(func() {})).mustHave(model)
		})
	}
}

func TestAStateThatReturnsToMemoryLeavesNoLocalFiles(t *testing.T) {
	c := newSetup(t)
	c.cachedKeys = 1
	c = c.restored(1, nil)
	for n := range 100 {
		c.tables[0].Put(fmt.Sprint(n), slices.Repeat([]int{n << 40}, 1000))
	}
	part := c.checkpoint(func() {})
	c.reopen(part) // This turns the log into a table.
	part = c.checkpoint(func() {})
	c.close()

	c.cachedKeys = 0
	c = c.restored(1, part)
	c.checkpoint(func() {})
	if err := c.folder.Trim(); err != nil {
		t.Fatal(err)
	}
	kept, _ := filepath.Glob(filepath.Join(c.root, "*", "kept", "*"))
	if tablesOf(part) == 0 || c.tables[0].disk != nil || len(kept) > 0 {
		t.Errorf("%d of the checkpoint's %d tables are kept", len(kept), tablesOf(part))
	}
}

func TestExpiredKeysLeaveTheDisk(t *testing.T) {
	c := newSetup(t)
	c.cachedKeys, c.ttl = 10, time.Millisecond
	c = c.restored(1, nil)
	table := c.tables[0]
	for n := range 3000 {
		table.Put(fmt.Sprint(n), []int{n})
	}
	for shares := 1; shares > 0; { // Each barrier sweeps some keys.
		shares = len(c.checkpoint(func() {}).Shares)
	}
	records, _, err := table.disk.store.Scan(nil)
	if table.Len() > 0 || len(records) > 0 || err != nil {
		t.Errorf("%d keys are counted, and %d records remain: %v", table.Len(), len(records), err)
	}
}

func TestTimersOnDiskFollowANewProgram(t *testing.T) {
	var fired []int64
	c := newSetup(t)
	c.cachedKeys, c.timers = 5, timersThatDelete(&fired)
	c = c.restored(1, nil)
	for n := range 500 {
		c.tables[0].Put(fmt.Sprint(n), []int{1000 + n})
	}
	part := c.checkpoint(func() {})

	c.timers.Due = func(_ string, value *[]int) int64 { return int64((*value)[0] - 1000) }
	table := c.restored(1, part).tables[0]
	for table.NextDue(99) <= 99 {
		if err := table.FireNext(false); err != nil {
			t.Fatal(err)
		}
	}
	if len(fired) != 100 || table.Len() != 400 {
		t.Errorf("%d timers fired, and %d keys remain", len(fired), table.Len())
	}
}

func TestATableShrinksUnderPressureAndGrowsAgain(t *testing.T) {
	c := newComponent(t)
	table, model := c.tables[0], map[string][]int{}
	table.pressure = newPressure(0.5)
	put := func(from, to int) {
		for n := from; n < to; n++ {
			model[fmt.Sprint(n)] = []int{n}
			table.Put(fmt.Sprint(n), []int{n})
		}
	}
	put(0, 60_000)
	if table.disk != nil {
		t.Fatal("state that fits has moved to disk")
	}

	table.pressure = newPressure(2)
	put(60_000, 62_000)
	part := c.checkpoint(func() {})
	shrunk := table.slots
	if shrunk > 31_000 || len(table.pages) > 31_000/pageSlots+1 || !statedisk.IsOnDisk(part.Shares[0]) {
		t.Fatalf("the table still has %d slots in %d pages", shrunk, len(table.pages))
	}
	c.restored(2, part).mustHave(model)

	table.pressure = newPressure(0.5)
	put(0, 62_000)
	if table.slots <= shrunk {
		t.Errorf("the cache has stayed at %d slots", table.slots)
	}
	c.mustHave(model)
}

func TestADeletionIsNotCommittedJustAfterATableMovesToDisk(t *testing.T) {
	for _, deletesFirst := range []bool{true, false} {
		c := newSetup(t)
		c.cachedKeys = 10
		c = c.restored(1, nil)
		table := c.tables[0]
		table.Put("key", []int{1})
		c.checkpoint(func() {})
		c.checkpoint(func() {})
		if deletesFirst {
			table.Delete("key")
		}
		if err := table.openDisk(t.Context(), nil); err != nil {
			t.Fatal(err)
		}
		table.Delete("key")

		for _, query := range []func(){func() { table.Peek("key") }, func() { c.contents() }} {
			table.owner.Calls.Reads = &Reads{}
			if query(); table.owner.Calls.Reads.Committed() {
				t.Errorf("a query takes the deletion for committed (deleted before the move: %v)", deletesFirst)
			}
		}
	}
}

func newPressure(ratio float64) *atomic.Pointer[statedisk.Pressure] {
	pressure := new(atomic.Pointer[statedisk.Pressure])
	pressure.Store(&statedisk.Pressure{Ratio: ratio})
	return pressure
}
