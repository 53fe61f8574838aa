package engine

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/gale-stream/gale/actors/internal/inbox"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
)

// Outlet carries parcels to one process in another worker's place, in order and without loss.
type Outlet interface {
	// Send never blocks, and keeps no reference to the parcel.
	Send(*wirepb.Parcel)
}

// errMustRestart says that a worker cannot serve a restarted peer, because it has already seen that peer's input end.
var errMustRestart = errors.New("a worker upstream began again after its output had ended")

// peer is this worker's side of all the lanes to and from another worker.
type peer struct {
	lanes  map[laneKey]*lane
	inlets map[laneKey]*inbox.Inlet
	ended  atomic.Bool
	// endedLanes is used only by Receive.
	endedLanes map[laneKey]bool

	// mu makes a batch's charge and its sending one step, so that a replacement refunds exactly what was lost.
	mu     sync.Mutex
	outlet Outlet
}

type laneKey struct{ edge, sender, receiver uint32 }

func (w *Worker) addPeers() {
	w.peers = make([]*peer, len(w.place.Outlets))
	for i, outlet := range w.place.Outlets {
		if i != w.place.Index {
			w.peers[i] = &peer{outlet: outlet, lanes: map[laneKey]*lane{}, inlets: map[laneKey]*inbox.Inlet{}}
			w.peers[i].endedLanes = map[laneKey]bool{}
		}
	}
}

func (w *Worker) addRemoteInlets() {
	for id, b := range w.bolts {
		for _, edge := range b.component.Inputs {
			for i := range edge.From.Tasks {
				sender := uint32(edge.From.FirstTask + i)
				if p := w.peers[w.homes[sender]]; p != nil {
					p.inlets[laneKey{uint32(edge.ID), sender, id}] = b.inbox.AddInlet(edge.Timeless, func(b *driver.Batch) { p.send(creditParcel(id, b)) })
				}
			}
		}
	}
}

func (p *peer) send(parcel *wirepb.Parcel) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outlet.Send(parcel)
}

func (p *peer) sendBatch(l *lane, b *driver.Batch) {
	defer b.Recycle()
	parcel := frameParcel(l.receiver, b.Frame())
	p.mu.Lock()
	defer p.mu.Unlock()
	l.charge(b)
	p.outlet.Send(parcel)
}

func (p *peer) sendMark(l *lane, m driver.Mark) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if m.Kind == driver.MarkWatermark || m.Kind == driver.MarkEnd {
		if l.lasting == nil {
			l.lasting = map[driver.MarkKind]driver.Mark{}
		}
		l.lasting[m.Kind] = m
	}
	p.outlet.Send(frameParcel(l.receiver, m.Frame(l.stamp)))
}

// Replace says that a new process has taken a worker's place, and returns an error
// if this one must be replaced too. It comes after the last Receive from the old one.
func (w *Worker) Replace(worker int, outlet Outlet) error {
	p := w.peers[worker]
	if p.ended.Load() && w.place.Ends == nil || w.rounds.stopped.Load() {
		return errMustRestart
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.outlet = outlet; w.plan.Checkpointed { // the rollback mends the lanes
		w.rounds.post(event{replaced: true})
		return nil
	}
	for _, l := range p.lanes {
		l.release(l.stamp, l.tuples.Load(), l.bytes.Load())
		for _, kind := range []driver.MarkKind{driver.MarkWatermark, driver.MarkEnd} {
			if m, ok := l.lasting[kind]; ok {
				outlet.Send(frameParcel(l.receiver, m.Frame(l.stamp)))
			}
		}
	}
	return nil
}

// SetView names the set of worker processes once all agree on it, and is given zero while they do not.
func (w *Worker) SetView(view uint64) {
	if w.view.Swap(view) != view {
		w.signalSpouts()
		w.rounds.post(event{})
	}
}

// Receive takes a parcel from another worker. It never blocks. A parcel that makes no sense is an error and has no effect.
func (w *Worker) Receive(worker int, parcel *wirepb.Parcel) error {
	p := w.peers[worker]
	switch content := parcel.Content.(type) {
	case *wirepb.Parcel_Frame:
		return w.receiveFrame(p, parcel.Index, content.Frame)
	case *wirepb.Parcel_Credit:
		stamp := driver.StampOf(content.Credit.GetStamp())
		l := p.lanes[laneKey{stamp.Edge, stamp.Sender, parcel.Index}]
		if l == nil {
			return fmt.Errorf("credit for a lane from task %d to task %d, which does not exist", stamp.Sender, parcel.Index)
		}
		l.release(stamp, int64(content.Credit.GetTuples()), int64(content.Credit.GetBytes()))
	case *wirepb.Parcel_Report:
		if int(parcel.Index) >= len(w.ackers) || w.ackers[parcel.Index] == nil {
			return fmt.Errorf("a report for acker %d, which is not here", parcel.Index)
		}
		m := reportPool.Get().(*reportMessage)
		if err := m.parse(content.Report); err != nil {
			return err
		}
		if w.ctx.Err() == nil {
			w.ackers[parcel.Index].mailbox.Post(m)
		}
	case *wirepb.Parcel_Order:
		w.obey(content.Order)
	case *wirepb.Parcel_Answer:
		w.rounds.post(event{answer: content.Answer})
	default:
		return errors.New("a parcel of unknown kind")
	}
	return nil
}

func (w *Worker) receiveFrame(p *peer, receiver uint32, frame *wirepb.Frame) error {
	batch, mark, err := driver.ParseFrame(frame)
	if err != nil {
		return err
	}
	stamp := driver.StampOf(frame.Stamp)
	key := laneKey{stamp.Edge, stamp.Sender, receiver}
	inlet, b := p.inlets[key], w.bolts[receiver]
	if inlet == nil {
		return fmt.Errorf("a frame on a lane from task %d to task %d, which does not exist", stamp.Sender, receiver)
	}
	if w.dropAfterEnd(p, key, batch, mark) {
		return nil
	}
	if batch != nil {
		b.inbox.Push(inlet, batch)
	} else {
		if mark.Kind == driver.MarkEnd {
			p.ended.Store(true)
		}
		b.inbox.PushMark(inlet, stamp.Life, mark)
	}
	b.arrived()
	return nil
}
