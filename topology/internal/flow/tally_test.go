package flow

import (
	"testing"

	"github.com/gale-stream/gale/topology/driver"
)

func TestATallyKeepsCommitsThatTheTaskDidNotHearOf(t *testing.T) {
	for restored, want := range map[uint64]uint64{1: 1, 2: 11} {
		x := &Outbox{counters: &driver.Counters{}, checkpointed: true}
		x.CountBatch(&driver.Batch{Len: 1})
		x.freezeTally(1)
		x.CountBatch(&driver.Batch{Len: 10})
		x.freezeTally(2)
		x.CountBatch(&driver.Batch{Len: 100})
		x.RestoreTally(restored)
		x.freezeTally(3)
		x.CommitTally()
		if got := x.counters.Tally.Load().In; got != want {
			t.Errorf("after a rollback to checkpoint %d the tally has %d tuples, want %d", restored, got, want)
		}
	}
}
