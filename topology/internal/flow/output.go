package flow

import (
	"errors"
	"fmt"

	"golang.org/x/sys/cpu"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// Grouped is the target of an emit that names no task.
const Grouped = -1

// largeTuple is the size from which a tuple is not left behind in the scratch space.
const largeTuple = 64 << 10

var errInterrupted = errors.New("the task stopped while it waited for credit")

// Output is one task's end of one stream.
type Output[T any] struct {
	box    *Outbox
	stream *Stream[T]
	routes []route[T]

	// pending is the tuple being routed. Keeping it here lets it be addressed without escaping.
	pending T

	// plain is the only route, if it picks one task and an emit needs nothing but routing.
	plain *route[T]
	sizer serialization.Sizer[T]

	debug, direct bool
	broken        error
	// listed gathers the receivers' ids while it is not nil.
	listed []int

	// effects is 1 if the stream's tuples may have effects downstream, and fansOut says that one may have several receivers.
	effects int
	fansOut bool
	// staged has the emits of the call in progress, and deferred those of held tuples.
	staged []stagedEmit[T]
	// stagedRoom is how long Emit may make staged by itself. It is zero until the call's first emit.
	stagedRoom   int
	deferred     []deferredTuple[T]
	freeDeferred []int32

	_ cpu.CacheLinePad
}

// NewOutput returns an output with no subscribers yet.
func NewOutput[T any](box *Outbox, s *Stream[T]) *Output[T] {
	return &Output[T]{box: box, stream: s, sizer: serialization.NewSizer[T](), debug: box.host.Component().Config.Debug}
}

// BrokenOutput returns an output that fails every tuple with err.
func BrokenOutput[T any](box *Outbox, name string, err error) *Output[T] {
	return &Output[T]{box: box, stream: &Stream[T]{Name: name}, broken: err}
}

// Connect adds a subscriber.
func (o *Output[T]) Connect(edge *driver.Edge, g Grouping[T]) {
	lanes := o.box.host.Lanes(edge)
	o.box.lanes = append(o.box.lanes, lanes...)
	o.routes = append(o.routes, newRoute(g, edge, lanes, o.box))
	o.direct, o.plain = g.Kind == Direct, nil
	o.fansOut = len(o.routes) > 1 || g.Kind == All || g.Kind == Custom
	if o.box.host.Plan().Checkpointed && edge.LeadsToEffects() {
		o.effects = 1
	}
	if len(o.routes) == 1 && g.Kind < All && !o.debug && o.sizer.QuickIsEnough() {
		o.plain = &o.routes[0]
	}
}

// Subscribed reports whether any bolt reads the output.
func (o *Output[T]) Subscribed() bool { return len(o.routes) > 0 }

// Emit routes v as a child of the tuple in hand, if there is one. If v cannot be sent, its trees fail.
// Most emits end here, as one more row of a lane's present link.
func (o *Output[T]) Emit(v T, target int) {
	x := o.box
	if x.call.intercepts {
		if n := len(o.staged); n < o.stagedRoom && target == Grouped {
			o.staged = o.staged[:n+1]
			e := &o.staged[n]
			e.value, e.target, e.unanchored = v, Grouped, false
			return
		}
		o.intercept(v, target, false)
		return
	}
	if x.Shared() || o.plain == nil || target != Grouped || x.lineage != nil { // once shared, the others need the lock
		o.emitNow(v, target, false)
		return
	}
	var l *lane[T]
	r := o.plain
	if r.Key == nil {
		l = r.takeTurn()
	} else {
		o.pending = v
		hash, err := r.Key.Hash(&o.pending)
		if err != nil {
			o.emitNow(v, Grouped, false)
			return
		}
		if r.Kind == Fields {
			l = &r.lanes[serialization.GroupOwner(serialization.KeyGroup(hash), len(r.lanes))]
		} else {
			l = &r.lanes[lighterOfTwo(r.sent, hash)]
		}
	}
	row := l.rows
	if uint(row) >= uint(len(l.values)) || l.link.Family != x.family {
		o.emitOn(l, v)
		return
	}
	place := &l.values[row]
	*place = v
	size := o.sizer.Quick(place)
	if size >= l.bytesLeft {
		o.emitOn(l, takeBack(place))
		return
	}
	l.members[row] = x.member
	l.count(x, size)
}

func takeBack[T any](place *T) (v T) {
	v, *place = *place, v
	return v
}

// emitOn finishes a plain emit that is encoded, needs a new link or batch, or fills one.
func (o *Output[T]) emitOn(l *lane[T], v T) {
	x := o.box
	o.pending = v
	size := o.sizer.Quick(&o.pending)
	if b := l.batch; l.encodesPlainly && l.link.Family == x.family && size < min(l.bytesLeft, largeTuple) && l.rows+1 < l.mostRows {
		if encoded, err := o.stream.codec.AppendRow(b.Encoded, &o.pending); err == nil {
			b.Encoded, b.Members = encoded, append(b.Members, x.member)
			l.count(x, size)
			return
		}
	}
	o.take(v)
	parents := x.inHand()
	x.size, x.effects = size+linksBytes(parents), x.member&driver.WithEffects
	o.settle(l.add(o, parents), parents)
}

// emitNow handles the emits that are not plain.
func (o *Output[T]) emitNow(v T, target int, unanchored bool) {
	x := o.box
	x.Lock()
	defer x.Unlock()
	if unanchored {
		emitAnchoredNow(o, v, nil, target)
		return
	}
	x.effects = x.member & driver.WithEffects
	o.emitUnder(v, x.inHand(), target)
}

// emitUnder handles every case of an emit.
func (o *Output[T]) emitUnder(v T, parents []ledger.Trees, target int) {
	o.take(v)
	o.box.size = o.sizer.Size(&o.pending) + linksBytes(parents)
	o.settle(o.route(target, func(l *lane[T]) error { return l.add(o, parents) }), parents)
}

// route calls deliver with each lane that gets the pending tuple, until one fails.
func (o *Output[T]) route(target int, deliver func(*lane[T]) error) error {
	err := o.prepare(target)
	for i := 0; i < len(o.routes) && err == nil; i++ {
		r := &o.routes[i]
		var picks []int
		picks, err = r.receivers(&o.pending, target)
		for j := 0; j < len(picks) && err == nil; j++ {
			err = deliver(&r.lanes[picks[j]])
			if err == nil && o.listed != nil {
				o.listed = append(o.listed, r.tasks[picks[j]])
			}
		}
	}
	return err
}

func (o *Output[T]) take(v T) {
	o.pending = v
	o.box.emitted++
	if taps := o.box.counters.Taps.Load(); taps != nil {
		o.stream.offer(o.box, *taps, false, v)
	}
}

func (o *Output[T]) settle(err error, parents []ledger.Trees) {
	if err != nil {
		o.refuse(err, parents)
	}
	if o.box.size >= largeTuple {
		o.pending = *new(T)
	}
}

// Receivers returns the ids of the tasks to which the output sends during emit.
func (o *Output[T]) Receivers(emit func()) []int {
	defer func(plain *route[T]) { o.plain, o.listed = plain, nil }(o.plain)
	o.plain, o.listed = nil, []int{}
	emit()
	return o.listed
}

// prepare does what few emits need: checks on direct targets, and logging.
func (o *Output[T]) prepare(target int) error {
	switch {
	case o.broken != nil:
		return o.broken
	case o.direct && target == Grouped:
		return errors.New("its subscribers use the direct grouping, so name a task with To")
	case target != Grouped && !o.reaches(target):
		return fmt.Errorf("task %d does not subscribe to it with the direct grouping", target)
	}
	if o.debug {
		o.box.host.Logger().Info("emit", "stream", o.stream.Name, "tuple", o.pending)
	}
	return nil
}

func (o *Output[T]) reaches(task int) bool {
	for i := range o.routes {
		if r := &o.routes[i]; r.Kind == Direct && task >= r.firstTask && task < r.firstTask+len(r.lanes) {
			return true
		}
	}
	return false
}

func (o *Output[T]) refusal(err error) error {
	return &driver.PermanentError{Err: fmt.Errorf("emit on stream %q: %w", o.stream.Name, err)}
}

func (o *Output[T]) refuse(err error, parents []ledger.Trees) {
	x := o.box
	f := x.FailureOf(o.refusal(err))
	switch {
	case errors.Is(err, errInterrupted):
		x.interrupted = true
		f.Cause, f.Permanent, f.Blameless = ledger.CauseTaskLost, false, true
		if len(parents) == 0 {
			return
		}
	case !x.inBackground && x.call.sending:
		x.call.failure = o.refusal(err)
		return
	default:
		f.Tries, f.GivenUp, f.NoEffects = 1, true, len(parents) == 0 || x.host.Component().NewSpout != nil
	}
	x.report(f, len(parents) > 0, nil, func() string { return o.Describe(o.pending) }, func() string {
		if o.stream.codec == nil {
			return ""
		}
		return o.stream.text(o.pending)
	})
	for _, trees := range parents {
		x.fail(trees, f)
	}
}
