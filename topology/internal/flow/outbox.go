// Package flow is the hot path of a task: it routes emitted tuples into
// batches, keeps their lineage, gathers the task's acks, and retries the calls that fail.
//
// What a task writes for each tuple is padded, so that two tasks never share a cache line.
package flow

import (
	"context"
	"errors"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/cpu"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/ledger"
)

// Reports go without waiting for a shipment once they have this many entries, or ack this many trees.
const (
	fullReportEntries = 1024
	fullReportTrees   = 2048
)

// Outbox holds all that a task has yet to send. It outlives the task's instances,
// so a crash loses neither the output nor the acks of earlier tuples.
//
// It belongs to the task's goroutine until Share is called. From then on, every
// use is between Lock and Unlock, or inside FromBackground, except that the
// batch and the tuple in hand stay with the task's goroutine.
type Outbox struct {
	host driver.Host
	// instance ends with the present instance, and interrupts a wait for credit.
	instance context.Context
	// unsampled is the context of each tuple that is not traced.
	unsampled context.Context

	// family and member are the tree that a plain emit joins. The family is zero for none, and jointFamily for several.
	family uint64
	member uint8
	// effects is driver.WithEffects or zero, for the rows of an emit that is not plain.
	effects uint8
	call    call
	// size is that of the latest tuple.
	size int
	// Batch is the batch in hand, or nil between batches, and current the links of its row in hand.
	Batch   *driver.Batch
	current []driver.Link
	parents []ledger.Trees

	sowing  sowing
	Held    Anchors
	Orphans Orphans
	// Policy paces the task's retries, and retrying says that one is pending.
	Policy                   retry.Policy
	retrying, anyKnownOrphan atomic.Bool
	// mostUnsentBytes bounds the emits that are kept back for one tuple.
	mostUnsentBytes int
	// interrupted says that an emit was lost as the instance ended.
	interrupted bool
	// lineage is the trace context of what is being emitted, and nil for nearly every tuple.
	lineage    *driver.Lineage
	showTuples bool

	idState, emitted uint64
	// acked counts the trees that the reports ack.
	acked     int
	counters  *driver.Counters
	batchSize int
	reports   []*ledger.Report
	filling   []filler
	lanes     []driver.Lane

	isBolt, checkpointed bool
	tallying
	sharing

	_ cpu.CacheLinePad
}

// filler is a lane that has begun a batch since the last shipment.
type filler interface {
	closeLink()
	ship()
}

// NewOutbox returns the outbox of the task that host runs.
func NewOutbox(host driver.Host) *Outbox {
	settings := host.Component().Config
	x := &Outbox{host: host, counters: host.Counters(), idState: rand.Uint64(), batchSize: settings.BatchSize, showTuples: settings.ShowTuples}
	x.Policy.Settings = retrySettings(host)
	x.isBolt, x.checkpointed = host.Component().NewBolt != nil, host.Plan().Checkpointed
	x.gate.init()
	x.Held.init(x, settings.MaxHeldTuples, settings.MaxHeldBytes)
	x.Held.extendEvery = settings.MessageTimeout / 8
	for range host.Plan().Ackers {
		x.reports = append(x.reports, &ledger.Report{})
	}
	return x
}

// Begin starts a new instance.
func (x *Outbox) Begin(instance context.Context) {
	x.Lock()
	defer x.Unlock()
	x.instance, x.unsampled = instance, context.WithValue(instance, driver.Unsampled{}, true)
}

// newID returns a random id that is never zero. It is the wyrand generator,
// which a task can run without touching shared state.
func (x *Outbox) newID() uint64 {
	x.idState += 0xa0761d6478bd642f
	high, low := bits.Mul64(x.idState, x.idState^0xe7037ed1a0b428db)
	return max(high^low, 1)
}

// Emitted counts the task's emits.
func (x *Outbox) Emitted() uint64 { return x.emitted }

func (x *Outbox) reportFor(trees ledger.Trees) *ledger.Report {
	return x.reports[ledger.Shard(trees.Family, len(x.reports))]
}

// toggle opens or closes an edge in each of the trees.
func (x *Outbox) toggle(trees ledger.Trees, edge uint64) {
	r := x.reportFor(trees)
	if last := len(r.Toggles) - 1; last >= 0 && r.Toggles[last].Family == trees.Family {
		switch t := &r.Toggles[last]; {
		case t.Edge == edge:
			t.Members ^= trees.Members
			return
		case t.Members == trees.Members:
			t.Edge ^= edge
			return
		}
	}
	r.Toggles = append(r.Toggles, ledger.Toggle{Trees: trees, Edge: edge})
}

// ack closes an edge for which nothing more will be emitted.
func (x *Outbox) ack(trees ledger.Trees, edge uint64) {
	x.toggle(trees, edge)
	if x.acked += trees.Len(); x.acked >= fullReportTrees {
		x.shipReports()
	}
}

func (x *Outbox) extend(trees ledger.Trees) {
	r := x.reportFor(trees)
	r.Extends = append(r.Extends, trees)
}

func (x *Outbox) fail(trees ledger.Trees, f *ledger.Failure) {
	r := x.reportFor(trees)
	r.Fails = append(r.Fails, ledger.Fail{Trees: trees, Failure: f})
}

// report counts, logs and keeps a failure. A panic is kept by the runtime, which has its stack.
func (x *Outbox) report(f *ledger.Failure, tracked bool, span *tupleSpan, tuple, orphan func() string) {
	if span.fail(f); x.host.Component().NewBolt != nil { // a spout's are counted as its trees fail
		x.counters.Failed(f.Cause).Add(1)
	}
	if f.Cause == ledger.CauseError {
		x.host.NoteIncident(driver.Incident{Cause: f.Cause, Error: f.Text, Span: span.context(), Tuple: tuple})
	}
	switch {
	case !tracked && x.Orphans.GiveUp != nil:
		if !f.Blameless || f.Outage {
			x.failOrphan(f, orphan())
		}
	case !tracked:
		x.host.Warn("a tuple failed and is lost, because it is not tracked", "cause", f.Cause, "error", f.Text)
	case f.Cause == ledger.CauseError:
		x.host.Warn("a tuple failed", "error", f.Text)
	}
}

// FailureOf describes an error of this task's component.
func (x *Outbox) FailureOf(err error) *ledger.Failure {
	f := &ledger.Failure{
		Cause: ledger.CauseError, Component: x.host.Component().Name,
		Text: x.host.Plan().Redact(err.Error()), Permanent: driver.IsPermanent(err),
	}
	if exhausted, ok := errors.AsType[*driver.ExhaustedError](err); ok {
		f.Tries, f.GivenUp = exhausted.Tries, true
	} else if !f.Permanent && driver.IsOutage(err) {
		f.Outage, f.Blameless = true, true
	}
	return f
}

// Ship sends everything that is buffered.
func (x *Outbox) Ship() {
	x.counters.Emitted.Store(x.emitted)
	x.Held.announce()
	x.Held.publish()
	x.Held.extendQueue()
	x.shipReports()
	for _, l := range x.filling {
		l.ship()
	}
	x.filling = x.filling[:0]
	x.shipTally()
	if m, due := x.Held.dueWatermark(); due {
		x.sendOnEachLane(m)
	}
}

// beforeSend sees that no bolt reports on a tree before its spout has, and that reports stay small.
func (x *Outbox) beforeSend() {
	x.sowing.room = 0 // the receiver may now be out of credit
	if x.sowing.unreported || slices.ContainsFunc(x.reports, func(r *ledger.Report) bool { return r.Len() >= fullReportEntries }) {
		x.shipReports()
	}
}

// shipReports first closes the links that are being filled, since an ack must not go without the edges opened for it.
func (x *Outbox) shipReports() {
	x.closeFamily()
	for _, l := range x.filling {
		l.closeLink()
	}
	x.acked, x.sowing.unreported = 0, false
	for shard, r := range x.reports {
		if r.Len() > 0 {
			x.reports[shard] = x.host.SendReport(shard, r)
		}
	}
}

// SendMark ships, then sends the mark on every lane.
func (x *Outbox) SendMark(m driver.Mark) {
	x.Ship()
	if m.Kind == driver.MarkBarrier {
		x.freezeTally(uint64(m.Value))
	}
	if m.Kind != driver.MarkWatermark || !x.Held.delayWatermark(m) {
		x.sendOnEachLane(m)
	}
}

func (x *Outbox) sendOnEachLane(m driver.Mark) {
	for _, l := range x.lanes {
		l.SendMark(m)
	}
}

// awaitCredit ships before it parks, since what it holds may be what the receiver waits for.
func (x *Outbox) awaitCredit(l driver.Lane, bytes int) bool {
	if x.inBackground {
		x.Ship()
	} else {
		x.ShipDuringCall()
		if x.leave(); !x.Shared() {
			defer x.rejoin()
		}
	}
	return l.AwaitCredit(x.instance, bytes, func() {
		x.Held.extendAfter(0) // being held back is not their fault
		x.shipReports()
	})
}
