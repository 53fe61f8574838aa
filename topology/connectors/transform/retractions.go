package transform

import (
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/tuple"
)

// heldRetractions keeps a stream paired although a bolt drops or fails half of an update. A retraction on its own
// becomes a delete, since a sink would skip it and keep the row. An update on its own becomes an insert.
//
// It has, for each sending task, the retraction that has passed and whose update is still to come.
type heldRetractions map[int]heldRetraction

type heldRetraction struct {
	row       tuple.Tuple
	anchor    topology.Anchor
	hasFailed bool
}

// noteFailure records that the current tuple has failed, so that no later update completes the held retraction.
func (h heldRetractions) noteFailure(out *emitter) {
	sender := out.Origin().Task
	if held, isWaiting := h[sender]; isWaiting {
		held.hasFailed = true
		h[sender] = held
	}
}

// pass handles the current tuple, and emits it as t if it passes.
func (h heldRetractions) pass(kind change.Kind, t tuple.Tuple, passes bool, out *emitter) {
	sender := out.Origin().Task
	held, isWaiting := h[sender]
	completesPair := isWaiting && !held.hasFailed && passes && kind == change.Update
	if completesPair {
		h.release(sender, change.Retract, out)
	} else if isWaiting {
		h.release(sender, change.Delete, out)
	}
	switch {
	case !passes:
	case kind == change.Retract:
		h[sender] = heldRetraction{row: t, anchor: out.Hold()}
	case kind == change.Update && !completesPair:
		out.Emit(change.Tuple(change.Insert, t))
	default:
		out.Emit(t)
	}
}

func (h heldRetractions) release(sender int, as change.Kind, out *emitter) {
	held := h[sender]
	delete(h, sender)
	out.EmitAnchored(change.Tuple(as, held.row), held.anchor)
	out.Ack(held.anchor)
}

// Flush cannot wait for the updates, which then become inserts.
func (h heldRetractions) Flush(out *emitter) error {
	for sender := range h {
		h.release(sender, change.Delete, out)
	}
	return nil
}

// retractsFailedRow reports whether a change has failed only because it takes back a row that has failed in the same
// way. It is then ignored, or else the record that has corrected the row would become a dead letter.
func retractsFailedRow(in topology.Updates, kind change.Kind, err error) bool {
	return err != nil && in.Mode == topology.Retracting && !kind.Adds() && topology.IsPermanent(err)
}
