// Package flow is the hot path of a task: it routes emitted tuples into
// batches, keeps their lineage, and gathers the task's acks.
package flow

import (
	"context"
	"math/rand/v2"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// Outbox holds all that a task has yet to send. It outlives the task's instances,
// so a crash loses neither the output nor the acks of earlier tuples.
//
// It belongs to the task's goroutine until Share is called. From then on, every
// use is between Lock and Unlock, or inside FromBackground.
type Outbox struct {
	host driver.Host
	// instance ends with the present instance, and interrupts a wait for credit.
	instance context.Context

	// Current is the lineage of the tuple in hand.
	Current []driver.Link
	Held    Anchors

	idState   uint64
	batchSize int
	reports   []*ledger.Report
	filling   []interface{ ship() }
	lanes     []driver.Lane

	sharing
}

// NewOutbox returns the outbox of the task that host runs.
func NewOutbox(host driver.Host) *Outbox {
	settings := host.Component().Config
	x := &Outbox{host: host, idState: rand.Uint64(), batchSize: settings.BatchSize}
	x.gate = make(chan struct{}, 1)
	x.Held.init(x, settings.MaxHeldTuples, settings.MaxHeldBytes)
	for range host.Plan().Ackers {
		x.reports = append(x.reports, &ledger.Report{})
	}
	return x
}

// Begin starts a new instance.
func (x *Outbox) Begin(instance context.Context) {
	x.Lock()
	defer x.Unlock()
	x.instance = instance
}

// newID returns a random id that is never zero. It is SplitMix64, which a task
// can run without touching shared state.
func (x *Outbox) newID() uint64 {
	x.idState += 0x9e3779b97f4a7c15
	z := x.idState
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return max(z^z>>31, 1)
}

func (x *Outbox) reportFor(root uint64) *ledger.Report {
	return x.reports[ledger.Shard(root, len(x.reports))]
}

func (x *Outbox) ack(root, xor uint64) {
	r := x.reportFor(root)
	if last := len(r.Acks) - 1; last >= 0 && r.Acks[last].Root == root {
		r.Acks[last].XOR ^= xor
		return
	}
	r.Acks = append(r.Acks, ledger.Ack{Root: root, XOR: xor})
}

func (x *Outbox) extend(root uint64) {
	r := x.reportFor(root)
	r.Extends = append(r.Extends, root)
}

// fail fails the trees of a tuple whose links will be acked later. A fresh edge
// joins the two, so that the ack cannot complete a tree ahead of the failure.
func (x *Outbox) fail(links []driver.Link, f *ledger.Failure) {
	x.warn(f, len(links) > 0)
	for i := range links {
		edge := x.newID()
		links[i].Edge ^= edge
		r := x.reportFor(links[i].Root)
		r.Fails = append(r.Fails, ledger.Fail{Root: links[i].Root, XOR: edge, Failure: f})
	}
}

func (x *Outbox) warn(f *ledger.Failure, tracked bool) {
	switch {
	case !tracked:
		x.host.Warn("a tuple failed and is lost, because it is not tracked", "cause", f.Cause, "error", f.Text)
	case f.Cause == ledger.CauseError:
		x.host.Warn("a tuple failed", "error", f.Text)
	}
}

// FailureOf describes an error of this task's component.
func (x *Outbox) FailureOf(err error) *ledger.Failure {
	return &ledger.Failure{
		Cause: ledger.CauseError, Component: x.host.Component().Name,
		Text: err.Error(), Permanent: driver.IsPermanent(err),
	}
}

// Ship sends everything that is buffered.
func (x *Outbox) Ship() {
	x.Held.announce()
	for shard, r := range x.reports {
		if r.Len() > 0 {
			x.reports[shard] = x.host.SendReport(shard, r)
		}
	}
	for _, l := range x.filling {
		l.ship()
	}
	x.filling = x.filling[:0]
}

// SendMark ships, then sends the mark on every lane.
func (x *Outbox) SendMark(m driver.Mark) {
	x.Ship()
	for _, l := range x.lanes {
		l.SendMark(m)
	}
}

// awaitCredit ships before it parks, since what it holds may be what the receiver waits for.
func (x *Outbox) awaitCredit(l driver.Lane, bytes int) (granted bool) {
	x.Ship()
	wait := func() { granted = l.AwaitCredit(x.instance, bytes) }
	if x.inBackground {
		wait()
	} else {
		x.host.Yield(wait)
	}
	return granted
}
