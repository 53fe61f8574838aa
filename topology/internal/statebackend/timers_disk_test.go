package statebackend

import (
	"fmt"
	"slices"
	"testing"

	"github.com/gale-stream/gale/serialization"
)

func fireUntil(t *testing.T, table *Table[string, []int], now int64) {
	t.Helper()
	for table.NextDue(now) <= now {
		if err := table.FireNext(false); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTimersFireInSlotsThatTheCacheHasDroppedAndTakenAgain(t *testing.T) {
	const keys = 100
	var fired []int64
	c := newSetup(t)
	c.cachedKeys, c.timers = keys, timersThatDelete(&fired)
	c = c.restored(1, nil)
	table := c.tables[0]
	for n := range keys + 1 {
		table.Put(fmt.Sprint(n), []int{5})
	}
	for n := range keys + 1 {
		table.Delete(fmt.Sprint(n))
	}

	table.disk.limit = keys / 2
	c.checkpoint(func() {})
	fireUntil(t, table, 5)
	table.disk.limit = keys
	for n := range keys {
		table.Put(fmt.Sprint(n), []int{10})
	}
	if fireUntil(t, table, 10); len(fired) != keys {
		t.Errorf("%d of %d timers fired", len(fired), keys)
	}
}

func TestTimersOnDiskFollowANewProgramThatMovesOnlySome(t *testing.T) {
	const keys, oldDue = 3 * checkedTimers, 1000
	var fired []int64
	c := newSetup(t)
	c.cachedKeys, c.timers = 5, timersThatDelete(&fired)
	c = c.restored(1, nil)
	// The keys of the last groups are not among those that a task checks when it starts.
	isMoved := func(key string) bool { return serialization.KeyGroup(KeyHash(key)) >= serialization.KeyGroups/2 }
	var moved []string
	for n := range keys {
		key := fmt.Sprint(n)
		c.tables[0].Put(key, []int{oldDue})
		if isMoved(key) {
			moved = append(moved, key)
		}
	}
	part := c.checkpoint(func() {})

	restart := func(t *testing.T, newDue int64) *Table[string, []int] {
		fired = nil
		calls := 0
		c.timers.Due = func(key string, _ *[]int) int64 {
			if calls++; calls > 20*keys {
				t.Fatal("the same keys are read again and again")
			}
			if isMoved(key) {
				return newDue
			}
			return oldDue
		}
		return c.restored(1, part).tables[0]
	}

	t.Run("later", func(t *testing.T) {
		table := restart(t, 2*oldDue)
		if fireUntil(t, table, oldDue); table.Len() != len(moved) {
			t.Errorf("%d keys remain, and %d are not due", table.Len(), len(moved))
		}
		if fireUntil(t, table, 2*oldDue); len(fired) != keys || !slices.IsSorted(fired) {
			t.Errorf("%d of %d timers fired, or not in order", len(fired), keys)
		}
	})
	t.Run("earlier", func(t *testing.T) {
		table := restart(t, oldDue/2)
		table.Peek(moved[0])
		if fireUntil(t, table, oldDue/2); len(fired) != len(moved) {
			t.Errorf("%d of %d timers fired", len(fired), len(moved))
		}
	})
}
