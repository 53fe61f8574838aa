package running

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/internal/eventtime"
	"github.com/gale-stream/gale/topology/state"
)

// group is the state of one key. It is checkpointed, so its fields must keep their names.
type group[V, R any] struct {
	// Rows are those that were last emitted, unless the bolt emits only final results.
	Rows  []R
	Value V
	// Changed is set if Value has changed since rows were emitted.
	Changed bool
	// Touched is the time of the key's last tuple if there is a TTL, and Closes the watermark that closes the key if
	// there is an Until. Otherwise they are zero.
	Touched, Closes int64
}

type bolt[In any, K comparable, V, C, R, Out any] struct {
	Definition[In, K, V, C, R, Out]
	table  Table[K, V, C, R]
	groups state.Map[K, group[V, R]]
	// changed lists the keys whose updates are still to be emitted. Flush empties it before each checkpoint.
	changed []K
	// current is scratch space. A local variable passed to the table would escape to the heap.
	current group[V, R]

	deadline deadline
	// storedClosed keeps closed keys from reopening if the watermark starts lower after a restart.
	storedClosed  state.PerTask[int64]
	hasInputEnded bool
	unmatched     topology.Counter
}

func (b *bolt[In, K, V, C, R, Out]) State() state.Parts {
	parts := state.Parts{"groups": &b.groups, "closed": &b.storedClosed}
	switch {
	case b.Until != nil:
		parts["groups"] = state.OnDue(&b.groups, state.EventTime, b.closingTime, b.close)
	case b.TTL > 0:
		parts["groups"] = state.OnDue(&b.groups, state.ProcessingTime, b.expiryTime, b.expire)
	}
	maps.Copy(parts, b.table.Parts())
	return parts
}

func (b *bolt[In, K, V, C, R, Out]) Open(task *topology.Task) error {
	b.unmatched = task.Counter("unmatched_retractions")
	b.deadline.closed = math.MinInt64
	if b.Until == nil {
		return nil
	}
	for _, closed := range b.storedClosed.Restored() {
		// A time in the future may have been wrong, and if it was right the sources will send it again.
		if !eventtime.InFuture(closed, time.Now()) {
			b.deadline.closed = max(b.deadline.closed, closed)
		}
	}
	return nil
}

func (b *bolt[In, K, V, C, R, Out]) Snapshot() error {
	b.storedClosed.Set(b.deadline.closed)
	return nil
}

func (b *bolt[In, K, V, C, R, Out]) Execute(in In, out *topology.Emitter[Out]) error {
	key, c, err := b.Read(in)
	if err != nil {
		return readFailure(err)
	}
	return b.apply(key, c, out)
}

func (b *bolt[In, K, V, C, R, Out]) apply(key K, c C, out *topology.Emitter[Out]) error {
	closes, err := check(&b.deadline, b.Until, key, out)
	if err != nil {
		return err
	}

	g := &b.current
	*g, _ = b.groups.Get(key)
	if !b.table.Apply(key, &g.Value, c) {
		b.unmatched.Add(1)
		out.Task().Warn("a row was retracted that this bolt never had, so its results may be wrong; " +
			"the bolts before it must treat a row and its retraction alike")
	}
	if b.table.IsEmpty(&g.Value) {
		b.table.Clear(key, &g.Value)
		g.Value = *new(V)
	}
	g.Closes = closes
	if b.TTL > 0 {
		g.Touched = time.Now().UnixNano()
	}
	if !g.Changed && !b.Each && !b.Final {
		b.changed = append(b.changed, key)
	}
	g.Changed = true
	if b.Each {
		b.publish(key, g, out)
	}
	b.store(key, g)
	return nil
}

func (b *bolt[In, K, V, C, R, Out]) store(key K, g *group[V, R]) {
	isWaiting := g.Changed && !b.Final
	if len(g.Rows) == 0 && !isWaiting && b.table.IsEmpty(&g.Value) {
		b.groups.Delete(key)
	} else {
		b.groups.Put(key, *g)
	}
}

// query answers with a key's present rows, which may not have been emitted yet.
func (b *bolt[In, K, V, C, R, Out]) query(key K) (answer any, found bool) {
	if b.QueriedKey != nil {
		key = b.QueriedKey(key)
	}
	g, _ := b.groups.Peek(key)
	if b.table.IsEmpty(&g.Value) {
		return nil, false
	}
	return b.Answer(key, b.table.Rows(key, &g.Value)), true
}

// publish emits what has changed in a key's rows.
func (b *bolt[In, K, V, C, R, Out]) publish(key K, g *group[V, R], out *topology.Emitter[Out]) {
	if !g.Changed {
		return
	}
	var rows []R
	if !b.table.IsEmpty(&g.Value) {
		rows = b.table.Rows(key, &g.Value)
	}
	b.emitDifference(key, g.Rows, rows, out)
	g.Changed = false
	if !b.Final {
		g.Rows = rows
	}
}

func (b *bolt[In, K, V, C, R, Out]) emitDifference(key K, old, rows []R, out *topology.Emitter[Out]) {
	for i, row := range rows {
		switch {
		case i >= len(old):
			out.Emit(b.Output(change.Insert, key, i, row))
		case !b.Equal(old[i], row):
			out.Emit(b.Output(change.Retract, key, i, old[i]))
			out.Emit(b.Output(change.Update, key, i, row))
		}
	}
	for i := len(rows); i < len(old); i++ {
		out.Emit(b.Output(change.Delete, key, i, old[i]))
	}
}

func (b *bolt[In, K, V, C, R, Out]) publishKey(key K, out *topology.Emitter[Out]) {
	g, exists := &b.current, false
	*g, exists = b.groups.Get(key)
	if exists && g.Changed {
		b.publish(key, g, out)
		b.store(key, g)
	}
}

func (b *bolt[In, K, V, C, R, Out]) Flush(out *topology.Emitter[Out]) error {
	for _, key := range b.changed {
		b.publishKey(key, out)
	}
	b.changed = slices.Delete(b.changed, 0, len(b.changed))
	return nil
}

func (b *bolt[In, K, V, C, R, Out]) Watermark(t time.Time, out *topology.Emitter[Out]) error {
	b.hasInputEnded = isEnd(t)
	b.deadline.advance(t)
	if b.hasInputEnded || b.FollowsWatermark {
		return b.Flush(out)
	}
	return nil
}

// Finish keeps the keys, so that a later run with more input can continue them.
func (b *bolt[In, K, V, C, R, Out]) Finish(out *topology.Emitter[Out]) error {
	if !b.Final {
		return b.Flush(out)
	}
	for key, g := range b.groups.PeekAll() {
		if g.Changed {
			b.publishKey(key, out)
		}
	}
	return nil
}

func (b *bolt[In, K, V, C, R, Out]) closingTime(_ K, g *group[V, R]) int64 {
	if g.Closes == 0 {
		return state.NotDue
	}
	return g.Closes
}

// close forgets a key whose time has passed. Its rows stay valid, since no more of its tuples are accepted.
func (b *bolt[In, K, V, C, R, Out]) close(key K, at time.Time, out *topology.Emitter[Out]) error {
	if b.hasInputEnded { // More tuples for the key may follow this one, up to Finish.
		return nil
	}
	b.publishKey(key, out)
	if watermark := out.Watermark(); !isEnd(watermark) && !at.After(watermark) {
		b.remove(key)
	}
	return nil
}

func (b *bolt[In, K, V, C, R, Out]) expiryTime(_ K, g *group[V, R]) int64 {
	if g.Touched == 0 {
		return state.NotDue
	}
	return g.Touched + min(int64(b.TTL), state.NotDue-g.Touched)
}

// expire deletes an idle key's rows. If they stayed, the key's next tuple would add a second row beside them.
func (b *bolt[In, K, V, C, R, Out]) expire(key K, at time.Time, out *topology.Emitter[Out]) error {
	if at.After(time.Now()) { // The timer fires early because the input has ended.
		return nil
	}
	b.publishKey(key, out)
	b.emitDifference(key, b.remove(key), nil, out)
	return nil
}

// remove deletes a key's state, and returns the rows that it had emitted.
func (b *bolt[In, K, V, C, R, Out]) remove(key K) []R {
	g := &b.current
	*g, _ = b.groups.Get(key)
	if !b.table.IsEmpty(&g.Value) {
		b.table.Clear(key, &g.Value)
	}
	b.groups.Delete(key)
	return g.Rows
}

// tickingBolt is the bolt that emits its updates at an interval.
type tickingBolt[In any, K comparable, V, C, R, Out any] struct{ *bolt[In, K, V, C, R, Out] }

func (b tickingBolt[In, K, V, C, R, Out]) Config() []config.Option {
	return []config.Option{config.TickEvery(b.Every)}
}

func (b tickingBolt[In, K, V, C, R, Out]) Tick(out *topology.Emitter[Out]) error { return b.Flush(out) }
