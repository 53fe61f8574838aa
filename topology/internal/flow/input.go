package flow

import (
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/kept"
	"github.com/gale-stream/gale/topology/internal/retry"
	"github.com/gale-stream/gale/topology/ledger"
)

// Intake runs a bolt task's batches and acks them run by run. Only the task's goroutine uses its own fields.
type Intake struct {
	*Outbox
	// Calls tells the task's state about the call in progress.
	Calls kept.Calls
	// WatermarkDelay is how far the watermarks of the output are behind those of the input.
	WatermarkDelay time.Duration

	slab  serialization.Slab
	input input
	// span is that of the tuple in hand, if it is traced.
	span *tupleSpan
	// encodedRow is the rest of an encoded batch from the tuple in hand on.
	encodedRow []byte

	instanceCalls Instance
	traits        Traits
	// hidesEffects says that any call may have effects that the task cannot see.
	hidesEffects bool
	// ackedUnflushed says that a call has returned without holding its tuple since the bolt was last flushed.
	ackedUnflushed bool

	// attempts is that of the row at the cursor, if that has failed, and resumeAt is when its next try is due.
	attempts *retry.Attempts
	resumeAt time.Time
	// watchNext has the next call take the slow path, which notes whether it succeeds.
	watchNext bool
	// toRedeliver has the slots of the held tuples that wait for another try, in the order of their arrival.
	toRedeliver []uint32
	redelivery  *redelivery
	restartDue  bool

	// cautiousUntil is set after a failure that could not be undone. See [Intake.Prepare].
	cautiousUntil                time.Time
	cautionDue, fieldsRemembered bool
	// holdsOne makes every tuple run alone. The task waits until heldDeadline for the bolt to hold nothing.
	holdsOne, waitedInVain bool
	heldDeadline           time.Time
}

// input is an [Input] with its types erased.
type input interface {
	describe(*Intake) string
	text(*driver.Batch) string
	keyGroup(*driver.Batch) (int, bool)

	retain(b *driver.Batch, slot uint32)
	forget(slot uint32)
	retainedText(slot uint32) string
	describeRetained(x *Outbox, slot uint32) string
	batchOf(slot uint32) *driver.Batch
}

// Input is one task's end of one subscription.
type Input[T, Out any] struct {
	Stream *Stream[T]
	// Func is called if it is set, and otherwise Bolt. Either in the other's form would cost a call for each tuple.
	Func func(T, Out) error
	Bolt interface{ Execute(T, Out) error }
	Out  Out
	// Key is set if the grouping is by fields.
	Key     *serialization.Key[T]
	decoded T
	// retained has the values of held tuples by their slots, if they may be tried again.
	retained []T
}

// Run calls Execute on the batch's tuples, as driver.Bolt.Execute describes.
func (in *Input[T, Out]) Run(t *Intake, b *driver.Batch, interrupt *atomic.Bool) {
	var values []T
	if typed, ok := b.Rows.(*rows[T]); ok {
		values = typed.values
	}
	t.Batch, t.input = b, in
	watched := t.nextWatched(b)
	for stop := false; !stop && !b.Done(); t.leaveRun() {
		for end := t.enterRun(); !stop && b.Cursor < end; {
			var err error
			switch {
			case b.Cursor == watched:
				in.executeWatched(t, b, values)
				watched = t.nextWatched(b)
			case t.Held.retaining:
				err = in.executeUndoably(t, values, min(end, watched), interrupt)
			case len(values) > 0:
				err = in.executeTyped(t.Outbox, values[:min(end, watched)], interrupt)
			default:
				err = in.executeEncoded(t, min(end, watched), interrupt)
			}
			if err != nil || t.call.active {
				t.endCall(err)
				watched = t.nextWatched(b)
			}
			stop = t.Held.endCall() || interrupt.Load() || t.retrying.Load()
		}
	}
	t.Batch = nil
}

// endCall follows every call that the fast paths have not settled.
func (t *Intake) endCall(err error) {
	if t.settleCall(err) {
		t.attempts = nil
	}
	t.heedCaution()
}

// executeUndoably is executeTyped and executeEncoded for a task that retries failed calls.
// It repeats the bodies of nextRow, beginCall and commitCall, which the compiler does not inline into generic code.
func (in *Input[T, Out]) executeUndoably(t *Intake, values []T, end int, interrupt *atomic.Bool) (err error) {
	x, c, calls := t.Outbox, &t.call, &t.Calls
	for b := x.Batch; b.Cursor < end; {
		row := b.Cursor
		b.Cursor++
		if uint(row) < uint(len(b.Members)) {
			x.member = b.Members[row]
		}
		c.active, c.anySent, c.emitted, c.settledOthers, c.bytes = true, false, false, false, 0
		c.changesBefore, c.unanchoredBefore = calls.Changes, x.Held.unanchored.Load()
		calls.Serial, calls.Active = calls.Serial+1, calls.Copy != kept.CopyNone
		v := &in.decoded
		if row < len(values) {
			v = &values[row]
		} else {
			err = in.decode(t, b)
		}
		switch {
		case err != nil:
		case in.Func != nil:
			err = in.Func(*v, in.Out)
		default:
			err = in.Bolt.Execute(*v, in.Out)
		}
		if err != nil || c.failure != nil || len(x.Held.thisCall) > 0 || len(c.outputs) > 0 && !t.commitCall() {
			break
		}
		c.active, calls.Active, t.ackedUnflushed = false, false, true
		if interrupt.Load() {
			break
		}
	}
	return err
}

// executeTyped goes on until the values end, or a call leaves something to see to.
func (in *Input[T, Out]) executeTyped(x *Outbox, values []T, interrupt *atomic.Bool) (err error) {
	for b := x.Batch; b.Cursor < len(values); {
		if v := values[x.nextRow(b)]; in.Func != nil {
			err = in.Func(v, in.Out)
		} else {
			err = in.Bolt.Execute(v, in.Out)
		}
		if err != nil || len(x.Held.thisCall) > 0 || interrupt.Load() {
			break
		}
	}
	return err
}

func (in *Input[T, Out]) executeEncoded(t *Intake, end int, interrupt *atomic.Bool) (err error) {
	for b := t.Batch; b.Cursor < end; {
		t.nextRow(b)
		switch err = in.decode(t, b); {
		case err != nil:
		case in.Func != nil:
			err = in.Func(in.decoded, in.Out)
		default:
			err = in.Bolt.Execute(in.decoded, in.Out)
		}
		if err != nil || len(t.Held.thisCall) > 0 || interrupt.Load() {
			break
		}
	}
	return err
}

func (in *Input[T, Out]) execute(v T) error {
	if in.Func != nil {
		return in.Func(v, in.Out)
	}
	return in.Bolt.Execute(v, in.Out)
}

// nextWatched returns the next row that is traced, may be tapped or has to do with a failure, or the batch's end.
func (t *Intake) nextWatched(b *driver.Batch) int {
	for len(b.Traces) > 0 && b.Traces[0].Row < b.Cursor {
		b.Traces = b.Traces[1:]
	}
	if t.attempts != nil || t.watchNext || t.holdsOne || t.anyKnownOrphan.Load() {
		return b.Cursor
	}
	if taps := t.counters.Taps.Load(); taps != nil {
		for _, tap := range *taps {
			if tap.Input && len(tap.Tuples) < cap(tap.Tuples) {
				return b.Cursor
			}
		}
	}
	if len(b.Traces) == 0 {
		return b.Len
	}
	return b.Traces[0].Row
}

func (in *Input[T, Out]) executeWatched(t *Intake, b *driver.Batch, values []T) {
	row := t.nextRow(b)
	var err error
	if row >= len(values) {
		err = in.decode(t, b)
	}
	traced := len(b.Traces) > 0 && b.Traces[0].Row == row
	run, alone := true, false
	if err == nil {
		run, alone = t.admit(traced && b.Traces[0].Alone)
	}
	if !run {
		return
	}
	if taps := t.counters.Taps.Load(); taps != nil && err == nil && t.attempts == nil {
		in.Stream.offer(t.Outbox, *taps, true, in.inHand(b))
	}
	if traced && err == nil {
		t.beginSpan(b, b.Traces[0])
	}
	t.watchNext = false
	if t.Held.retaining {
		t.beginCall()
	}
	if err == nil {
		err = in.execute(in.inHand(b))
	}
	if err == nil && (!t.Held.retaining || t.commitCall()) {
		t.noteSuccess(t.attempts)
	}
	t.endCall(err)
	if t.span != nil {
		t.endSpan()
	}
	if alone {
		t.Lock()
		defer t.Unlock()
		t.awaitHeld()
	}
}

// admit reports whether the tuple in hand may run now, and whether it runs alone. An orphan that
// has been given up is skipped, and a tuple that must wait to be alone goes back into its batch.
func (t *Intake) admit(suspect bool) (run, alone bool) {
	alone = suspect || t.holdsOne || t.attempts != nil && t.attempts.Suspect()
	mayBeKnown := len(t.current) == 0 && t.anyKnownOrphan.Load()
	if !alone && !mayBeKnown {
		return true, false
	}
	t.Lock()
	defer t.Unlock()
	if mayBeKnown {
		text := t.TextInHand()
		known := t.findOrphan(text)
		if known != nil && known.givenUp != nil {
			t.Tally.Failed++
			t.Orphans.GiveUp(known.givenUp, text)
			return false, false
		}
		alone = alone || known != nil && known.Suspect()
	}
	if alone && !t.mayRunAlone() {
		t.putBack()
		return false, false
	}
	return true, alone
}

// putBack moves the batch's cursor to the tuple in hand, so that it runs again.
func (t *Intake) putBack() {
	b := t.Batch
	b.Cursor--
	if b.Rows == nil {
		b.Encoded = t.encodedRow
	}
}

func (in *Input[T, Out]) text(b *driver.Batch) string { return in.Stream.text(in.inHand(b)) }

// TextInHand returns all of the tuple in hand, as JSON.
func (t *Intake) TextInHand() string { return t.input.text(t.Batch) }

func (in *Input[T, Out]) inHand(b *driver.Batch) T {
	if typed, ok := b.Rows.(*rows[T]); ok && b.Cursor <= len(typed.values) {
		return typed.values[b.Cursor-1]
	}
	return in.decoded
}

func (in *Input[T, Out]) describe(t *Intake) string {
	return in.Stream.describe(t.Outbox, in.inHand(t.Batch))
}

func (in *Input[T, Out]) keyGroup(b *driver.Batch) (int, bool) {
	if in.Key == nil {
		return 0, false
	}
	v := &in.decoded
	if typed, ok := b.Rows.(*rows[T]); ok && b.Cursor <= len(typed.values) {
		v = &typed.values[b.Cursor-1]
	}
	hash, err := in.Key.Hash(v)
	return serialization.KeyGroup(hash), err == nil
}

// GroupInHand returns the key group of the tuple in hand, if there is one and it came by a fields grouping.
func (t *Intake) GroupInHand() (group int, ok bool) {
	if t.Batch == nil {
		return 0, false
	}
	return t.input.keyGroup(t.Batch)
}

// InHand returns the tuple in hand as traces and failures show it.
func (t *Intake) InHand() string {
	if t.span != nil && t.span.text != "" {
		return t.span.text // as it was before the call
	}
	if t.Batch == nil {
		return ""
	}
	return t.input.describe(t)
}

func (in *Input[T, Out]) decode(t *Intake, b *driver.Batch) error {
	tuple, rest, err := serialization.CutRow(b.Encoded)
	t.encodedRow, b.Encoded = b.Encoded, rest
	if err == nil {
		err = in.Stream.codec.Decode(tuple, &in.decoded, &t.slab)
	}
	if err != nil {
		return &driver.PermanentError{Err: err}
	}
	return nil
}

// failTreesInHand fails the trees of the tuple in hand. The caller has the lock.
func (t *Intake) failTreesInHand(f *ledger.Failure) {
	t.report(f, len(t.current) > 0, t.span, t.InHand, t.TextInHand)
	for _, trees := range t.inHand() {
		t.fail(trees, f)
	}
}

// IsSoleEffect reports whether the tuple in hand is in one tree, whose record has had no effect on its way here.
func (t *Intake) IsSoleEffect() bool { return len(t.current) > 0 && t.member&driver.WithEffects == 0 }

// RejectInHand fails the trees of the tuple in hand, though its call succeeds. The caller has the lock.
func (t *Intake) RejectInHand(f *ledger.Failure) {
	if len(t.current) == 0 {
		t.host.Warn("a tuple is rejected and lost, because it is not tracked", "cause", f.Cause, "error", f.Text)
	}
	for _, trees := range t.inHand() {
		t.fail(trees, f)
	}
}

// Hold gives the tuple in hand an edge of its own, which outlives the call. The caller has the lock.
func (t *Intake) Hold() (anchor Anchor) {
	if t.Batch == nil {
		anchor = t.Held.hold(nil, 0, false, nil)
	} else {
		anchor = t.Held.hold(t.inHand(), t.Batch.Bytes/t.Batch.Len, true, t.span)
	}
	if t.Held.retaining {
		t.retain(anchor)
	}
	return anchor
}

// ExtendInHand restarts the timeouts of the trees of the tuple in hand.
func (t *Intake) ExtendInHand() {
	for _, trees := range t.inHand() {
		t.extend(trees)
	}
}
