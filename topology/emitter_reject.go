package topology

import (
	"errors"
	"slices"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// Reject makes a dead letter of the tuple in hand, for which Execute then returns nil without having changed anything.
// Unlike an error, it never rolls the topology back. If the tuple's record may have had effects elsewhere they stand,
// and the letter is of the tuple alone: it is filed under this bolt's name, and cannot be replayed.
func (e *Emitter[T]) Reject(cause Cause, why error) {
	in := e.lock()
	defer in.Unlock()
	if in.Batch == nil {
		e.task.host.Defect(errors.New("it called Reject outside Execute"))
		return
	}
	f := in.FailureOf(orUnexplained(why))
	f.Cause, f.Permanent, f.Tries, f.GivenUp, f.NoEffects = ledger.Cause(cause), true, 1, true, true
	in.Tally.CountGivenUp(cause == CauseLate)
	if !e.task.Checkpointed() || in.IsSoleEffect() && e.task.sourcesCanSetAside() {
		in.RejectInHand(f)
	} else {
		e.task.state.letters.addOrphan(f, in.TextInHand())
	}
}

// DropLate counts the tuple in hand as late in the run's summary. Execute then returns nil and emits nothing for it.
func (e *Emitter[T]) DropLate() {
	in := e.lock()
	defer in.Unlock()
	in.Tally.LateDropped++
}

// EmitLate passes the tuple in hand on as v, and counts it as late in the run's summary.
func (e *Emitter[T]) EmitLate(v T) {
	e.Emit(v)
	in := e.lock()
	defer in.Unlock()
	in.Tally.LateEmitted++
}

// sourcesCanSetAside reports whether a record that is given up here, with no effects on its way, needs no rollback.
func (c *taskCore) sourcesCanSetAside() bool {
	if c.canSetAside == nil {
		own := c.host.Component()
		cannot := slices.ContainsFunc(c.host.Plan().Components, func(spout *driver.Component) bool {
			return spout.Feeds(own) && (!spout.IsSource || driver.CopiesReachEffects(spout, own.Name))
		})
		c.canSetAside = new(!cannot)
	}
	return *c.canSetAside
}
