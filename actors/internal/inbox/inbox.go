// Package inbox is the queue of a bolt task's batches and marks. It merges the
// marks of many lanes into one: the least watermark, an aligned barrier, the end.
package inbox

import (
	"math"
	"sync"

	"github.com/gale-stream/gale/actors/internal/fifo"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// Inbox takes pushes from any goroutine and has one reader. The senders' credits bound its size.
type Inbox struct {
	mu     sync.Mutex
	inlets []*Inlet
	queue  fifo.Queue[parcel]
	// behindBarrier has what came on lanes that are waiting for the others' barrier.
	behindBarrier fifo.Queue[parcel]

	arrived       uint64
	open, blocked int
	barrier       driver.Mark
	watermark     int64
	// watermarkStale says that a lane's watermark has moved since the least was taken.
	watermarkStale, endTaken bool
	idle                     bool
	// laggard is the lane that last held the watermark back. The search begins there, or each mark would cost a look at every lane.
	laggard int
	// generation is the only one whose parcels are taken, once Reset has set it.
	generation uint64
}

// Inlet is the receiving end of one lane.
type Inlet struct {
	// release returns a batch's credit to its sender.
	release func(*driver.Batch)
	// timeless says that the lane holds no watermark back until it has had one.
	timeless bool
	// believed came with its last watermark.
	believed int64
	life     driver.Life

	// watermark is the last before the end of time, which sets finished.
	watermark                      int64
	blocked, ended, idle, finished bool
	// mergeable holds the flush and the watermark that are queued with nothing but each other behind them.
	mergeable [driver.MarkWatermark + 1]*driver.Mark
}

type parcel struct {
	from  *Inlet
	life  driver.Life
	batch *driver.Batch
	mark  *driver.Mark

	// firstLink and acked are copies of the batch's LinkCursor and Acked that other goroutines may read.
	firstLink int
	acked     uint64
	aged      bool
}

// AddInlet adds a lane. All are added before the first push.
func (in *Inbox) AddInlet(timeless bool, release func(*driver.Batch)) *Inlet {
	inlet := &Inlet{release: release, timeless: timeless, watermark: math.MinInt64}
	in.inlets = append(in.inlets, inlet)
	in.open++
	in.watermark = math.MinInt64
	return inlet
}

// Reset drops all that is queued and all that the lanes have said, for a rollback.
func (in *Inbox) Reset(generation uint64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for in.unblock(); in.queue.Len() > 0; {
		in.drop(in.queue.Pop())
	}
	for _, inlet := range in.inlets {
		*inlet = Inlet{release: inlet.release, timeless: inlet.timeless, watermark: math.MinInt64}
	}
	in.generation, in.watermark, in.watermarkStale, in.idle = generation, math.MinInt64, false, false
}

func (in *Inbox) drop(p parcel) {
	if stale := p.batch; stale != nil {
		in.arrived -= uint64(stale.Len - stale.Cursor)
		stale.Recycle()
	}
}

func (in *Inbox) admits(from *Inlet, life driver.Life) bool {
	return (in.generation == 0 || life.Generation == in.generation) && from.admit(life)
}

// admit reports whether a life is the lane's latest, which it may thereby become.
func (inlet *Inlet) admit(life driver.Life) bool {
	if life.Supersedes(inlet.life) {
		inlet.life = life
		clear(inlet.mergeable[:])
	}
	return life == inlet.life
}

// Push queues a batch, or drops it if its sender has been superseded.
func (in *Inbox) Push(from *Inlet, b *driver.Batch) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if !in.admits(from, b.Stamp.Life) {
		b.Recycle()
		return
	}
	clear(from.mergeable[:])
	in.arrived += uint64(b.Len)
	in.queue.Push(parcel{from: from, life: b.Stamp.Life, batch: b})
}

// Arrived counts the tuples that have been queued, apart from those dropped since.
func (in *Inbox) Arrived() uint64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.arrived
}

// Queued counts the tuples that wait. Only the reader calls it.
func (in *Inbox) Queued() (tuples int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for p := range in.queue.All() {
		if p.batch != nil {
			tuples += p.batch.Len - p.batch.Cursor
		}
	}
	return tuples
}

// Inlets counts the lanes.
func (in *Inbox) Inlets() int { return len(in.inlets) }

// PushMark queues a mark. Marks take no credit, so one replaces its like where the order allows.
func (in *Inbox) PushMark(from *Inlet, life driver.Life, m driver.Mark) {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case !in.admits(from, life):
		return
	case m.Kind > driver.MarkWatermark, m.Value == math.MaxInt64:
		clear(from.mergeable[:])
	case from.mergeable[m.Kind] != nil:
		*from.mergeable[m.Kind] = m
		return
	default:
		from.mergeable[m.Kind] = &m
	}
	in.queue.Push(parcel{from: from, life: life, mark: &m})
}

// Next returns what the task should deal with: a batch, which stays at the front
// until Finish, or a merged mark, or neither.
func (in *Inbox) Next() (*driver.Batch, driver.Mark) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for {
		if m := in.merged(); m.Kind != 0 || in.queue.Len() == 0 {
			return nil, m
		}
		switch p := in.queue.Front(); {
		case p.life != p.from.life:
			in.drop(in.queue.Pop())
		case p.from.blocked:
			in.behindBarrier.Push(in.queue.Pop())
		case p.batch != nil:
			p.firstLink, p.acked = p.batch.LinkCursor, p.batch.Acked
			return p.batch, driver.Mark{}
		default:
			if m := in.takeMark(in.queue.Pop()); m.Kind == driver.MarkFlush {
				return nil, m
			}
		}
	}
}

// Finish removes the batch that Next returned and gives its credit back.
func (in *Inbox) Finish() {
	in.mu.Lock()
	p := in.queue.Pop()
	in.mu.Unlock()
	p.from.release(p.batch)
	p.batch.Recycle()
}

func (in *Inbox) takeMark(p parcel) driver.Mark {
	m, from := *p.mark, p.from
	if m.Kind <= driver.MarkWatermark && from.mergeable[m.Kind] == p.mark {
		from.mergeable[m.Kind] = nil
	}
	switch {
	case from.ended:
	case m.Kind == driver.MarkWatermark && m.Value == math.MaxInt64:
		from.finished, from.believed, in.watermarkStale = true, m.Believed, true
	case m.Kind == driver.MarkWatermark:
		from.watermark, from.idle, in.watermarkStale = max(from.watermark, m.Value), m.Idle, true
		from.believed = m.Believed
	case m.Kind == driver.MarkBarrier:
		from.blocked, in.barrier = true, m
		in.blocked++
	case m.Kind == driver.MarkEnd:
		from.ended, in.watermarkStale = true, true
		in.open--
	}
	return m
}

// merged returns a mark that has now come on every open lane.
func (in *Inbox) merged() driver.Mark {
	switch {
	case in.watermarkStale && in.advanceWatermark():
		return driver.Mark{Kind: driver.MarkWatermark, Value: in.watermark, Idle: in.idle, Believed: in.believed()}
	case in.blocked > 0 && in.blocked == in.open:
		in.unblock()
		return in.barrier
	case in.open == 0 && !in.endTaken:
		in.endTaken = true
		return driver.Mark{Kind: driver.MarkEnd}
	}
	return driver.Mark{}
}

// believed returns what goes with the merged watermark.
func (in *Inbox) believed() int64 {
	if in.watermark < driver.EndOfEventTime {
		return 0
	}
	latest := int64(math.MinInt64)
	for _, inlet := range in.inlets {
		switch {
		case inlet.believed != 0:
			latest = max(latest, inlet.believed)
		case !inlet.timeless:
			return 0
		}
	}
	return latest
}

// advanceWatermark takes the least of the lanes that are active. If the others are only idle, time stands at the greatest.
func (in *Inbox) advanceWatermark() bool {
	in.watermarkStale = false
	least, greatest, idle := int64(math.MaxInt64), int64(math.MinInt64), false
	timelessLeft := false
	for i := range in.inlets {
		index := (in.laggard + i) % len(in.inlets)
		inlet := in.inlets[index]
		switch greatest = max(greatest, inlet.watermark); {
		case inlet.ended || inlet.finished:
		case inlet.timeless && inlet.watermark == math.MinInt64:
			timelessLeft = true
		case inlet.idle:
			idle = true
		case inlet.watermark <= in.watermark && !in.idle:
			in.laggard = index
			return false
		default:
			least = min(least, inlet.watermark)
		}
	}
	if idle = idle && least == math.MaxInt64; idle {
		least = greatest
	}
	if timelessLeft { // their tuples may still come, so time itself has not ended
		least = min(least, driver.EndOfEventTime)
	}
	changed := least > in.watermark || idle != in.idle
	in.watermark, in.idle = max(in.watermark, least), idle
	return changed && in.open > 0
}

func (in *Inbox) unblock() {
	for _, inlet := range in.inlets {
		inlet.blocked = false
	}
	in.blocked = 0
	for in.queue.Len() > 0 {
		in.behindBarrier.Push(in.queue.Pop())
	}
	in.queue, in.behindBarrier = in.behindBarrier, in.queue
}

// Age calls old with the trees of the tuples that were already queued at the call
// before, and reports whether anything is queued.
func (in *Inbox) Age(old func(ledger.Trees)) (queued bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	for _, q := range []*fifo.Queue[parcel]{&in.behindBarrier, &in.queue} {
		for p := range q.All() {
			for i := p.firstLink; p.aged && p.batch != nil && i < len(p.batch.Links); i++ {
				trees := p.batch.Links[i].Trees
				if i == p.firstLink {
					trees.Members &^= p.acked
				}
				old(trees)
			}
			p.aged, queued = true, true
		}
	}
	return queued
}
