package engine

import (
	"time"

	"github.com/gale-stream/gale/actors/internal/yield"
)

// While a worker is being queried, its busy tasks regularly yield, so that a query does not wait for their time slices.
const (
	// yieldAfter is how long a task works before it yields.
	yieldAfter = 250 * time.Microsecond
	// yieldPeriod is for how long after a query the tasks do so.
	yieldPeriod = time.Minute
)

// yieldIfQueried is called between two pieces of work.
func (t *task) yieldIfQueried() {
	until := t.worker.yieldsUntil.Load()
	if until == 0 {
		return
	}
	switch now := t.worker.now(); {
	case now > time.Duration(until):
		t.worker.yieldsUntil.CompareAndSwap(until, 0)
	case t.busy.total(now)-t.busyAtYield >= yieldAfter:
		yield.ToNetwork(t.queries.arrived)
		t.busyAtYield = t.busy.total(t.worker.now())
	}
}
