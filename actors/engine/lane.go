package engine

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/actors/internal/inbox"
	"github.com/gale-stream/gale/topology/driver"
)

// spoutOverdraft is how many windows one call of Next may fill before even a
// spout has to park. Only a spout that emits in an endless loop gets that far.
const spoutOverdraft = 16

// lane carries one task's batches to another and holds the credit between the
// two. Each pair has its own, so a fast sender cannot starve a slow one.
type lane struct {
	from  *task
	stamp driver.Stamp
	sent  *atomic.Uint64
	// The receiver is to, through inlet, or else the task with the id receiver in the worker peer.
	to       *bolt
	inlet    *inbox.Inlet
	peer     *peer
	receiver uint32
	// lasting has the marks that a new process in the peer's place must be told again.
	lasting map[driver.MarkKind]driver.Mark

	window   creditWindow
	maxBytes int64
	// tuples and bytes are sent and not yet processed.
	tuples, bytes atomic.Int64
	awaited       atomic.Bool
	// joining guards the window, and keeps a late credit from being taken off the next generation's.
	joining sync.Mutex

	// spout is set when the sender is one, and dry while it knows the lane to be out of credit.
	spout *spout
	dry   bool
}

func (t *task) Lanes(edge *driver.Edge) []driver.Lane {
	lanes := make([]driver.Lane, edge.To.Tasks)
	for i := range lanes {
		receiver := uint32(edge.To.FirstTask + i)
		l := &lane{
			from: t, receiver: receiver, to: t.worker.bolts[receiver], spout: t.worker.spouts[uint32(t.id)],
			sent:     &t.sent[slices.Index(t.component.Outputs, edge)],
			stamp:    driver.Stamp{Sender: uint32(t.id), Edge: uint32(edge.ID), Life: t.worker.place.Life},
			maxBytes: int64(t.component.Config.CreditBytes),
		}
		l.window.init(t.component.Config.CreditTuples, t.worker.plan.Checkpointed)
		if l.Local() {
			l.inlet = l.to.inbox.AddInlet(edge.Timeless, func(b *driver.Batch) { l.release(b.Stamp, int64(b.Len), int64(b.Bytes)) })
		} else {
			l.peer = t.worker.peers[t.worker.homes[receiver]]
			l.peer.lanes[laneKey{l.stamp.Edge, l.stamp.Sender, receiver}] = l
		}
		lanes[i], t.lanes = l, append(t.lanes, l)
	}
	return lanes
}

func (l *lane) Local() bool   { return l.to != nil }
func (l *lane) Encoded() bool { return !l.Local() || l.from.component.Config.SerializeLocalEdges }

func (l *lane) Credit(firstBytes int) (tuples, bytes int) {
	usedTuples, usedBytes, maxTuples := l.tuples.Load(), l.bytes.Load(), l.window.tuples.Load()
	// A quarter of the window for each batch keeps sender and receiver working at once.
	share := l.maxBytes/4 + 1
	switch {
	case usedTuples == 0: // even an oversized tuple passes now
		return int(maxTuples), int(share)
	case usedTuples < maxTuples && usedBytes+int64(firstBytes) <= l.maxBytes:
		return int(maxTuples - usedTuples), int(min(share, l.maxBytes-usedBytes))
	case l.spout != nil && usedTuples < spoutOverdraft*l.window.most && usedBytes < spoutOverdraft*l.maxBytes:
		return int(maxTuples), int(share)
	}
	return 0, 0
}

func (l *lane) exhausted() bool {
	return l.tuples.Load() >= l.window.tuples.Load() || l.bytes.Load() >= l.maxBytes
}

func (l *lane) AwaitCredit(ctx context.Context, firstBytes int, meanwhile func()) bool {
	long := time.NewTicker(l.from.component.Config.MessageTimeout / checksPerTimeout)
	defer long.Stop()
	l.from.parked.Store(true)
	l.from.blocked.set(true, l.from.worker.now())
	defer func() {
		l.from.parked.Store(false)
		l.from.blocked.set(false, l.from.worker.now())
	}()
	var halted <-chan struct{}
	if g := l.from.generation.Load(); g != nil {
		halted = g.ctx.Done()
	}
	for {
		l.awaited.Store(true) // before looking, so that a release in between is not missed
		if tuples, _ := l.Credit(firstBytes); tuples > 0 {
			return true
		}
		select {
		case <-l.from.credit:
		case <-long.C:
			meanwhile()
		case <-halted:
			return false
		case <-ctx.Done():
			return false
		}
	}
}

func (l *lane) Send(b *driver.Batch) {
	b.Stamp = l.stamp
	l.sent.Add(uint64(b.Len))
	if l.Local() {
		l.charge(b)
		if l.Encoded() {
			b = throughFrame(b)
		}
		l.to.inbox.Push(l.inlet, b)
		l.to.arrived()
	} else {
		l.peer.sendBatch(l, b)
	}
	if l.spout != nil && !l.dry && l.exhausted() {
		l.dry, l.spout.dry = true, append(l.spout.dry, l)
	}
}

func (l *lane) charge(b *driver.Batch) {
	l.tuples.Add(int64(b.Len))
	l.bytes.Add(int64(b.Bytes))
	if l.window.adapts {
		l.joining.Lock()
		defer l.joining.Unlock()
		l.window.noteSent(l.tuples.Load(), l.from.worker.now())
	}
}

// throughFrame gives a local batch the form that one from another worker has.
func throughFrame(b *driver.Batch) *driver.Batch {
	defer b.Recycle()
	parsed, _, err := driver.ParseFrame(proto.CloneOf(b.Frame()))
	if err != nil {
		panic("engine: a frame that was just written cannot be read: " + err.Error())
	}
	return parsed
}

func (l *lane) SendMark(m driver.Mark) {
	if !l.Local() {
		l.peer.sendMark(l, m)
		return
	}
	l.to.inbox.PushMark(l.inlet, l.stamp.Life, m)
	l.to.arrived()
}

// release returns the credit of a processed batch, unless an earlier life took it.
func (l *lane) release(stamp driver.Stamp, tuples, bytes int64) {
	l.joining.Lock()
	if stamp == l.stamp {
		l.bytes.Add(-bytes)
		l.tuples.Add(-tuples)
		if l.window.adapts {
			l.window.noteReleased(tuples, l.from.worker.now())
		}
	}
	l.joining.Unlock()
	if l.awaited.Load() && l.awaited.Swap(false) {
		select {
		case l.from.credit <- struct{}{}:
		default:
		}
		if l.spout != nil {
			l.from.Wake()
		}
	}
}

// join gives the lane all of its credit again, since the receiver drops what was outstanding.
func (l *lane) join(generation uint64) {
	l.joining.Lock()
	defer l.joining.Unlock()
	l.stamp.Generation = generation
	l.tuples.Store(0)
	l.bytes.Store(0)
	l.window.sampled = 0
}

// keepShort follows a rollback that was caused by long queues.
func (l *lane) keepShort(until time.Duration) {
	l.joining.Lock()
	defer l.joining.Unlock()
	l.window.restart(until)
}
