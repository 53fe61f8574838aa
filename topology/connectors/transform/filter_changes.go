package transform

import (
	"errors"
	"fmt"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/expression"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// addChangeFilter adds a filter whose input is updating. The condition is nil if its source is not valid.
func addChangeFilter(
	b *topology.Builder, name, source string, condition *expression.Expression, updates topology.Updates,
	inputs []flux.Input,
) *component {
	if readsKind(condition) {
		b.Reject(name, "expr", errUsesKind)
	}
	if updates.Mode == topology.Retracting && expression.ReadsClock(source) {
		b.Reject(name, "expr", errors.New("it calls now, so it could pass a row and drop its retraction; "+
			"filter before the bolt that updates"))
	}
	c := topology.AddBolt(b, name, func() *changeFilter {
		return &changeFilter{condition: condition, updates: updates, heldRetractions: heldRetractions{}}
	}, change.InOrder(b, name, inputs...)...)
	out := updates
	out.Layout = fmt.Sprintf("filter %q;", source)
	out.ShortDeletes = updates.Mode == topology.Upserts
	change.Declare(c.Stream, out, flux.DeclaredFields(inputs)...)
	return c.Filters().TakesUpdates().ValidatesFirst()
}

// changeFilter turns an update into a delete if only its old row passes, and into an insert if only its new row does.
type changeFilter struct {
	condition *expression.Expression
	updates   topology.Updates
	heldRetractions
}

func (f *changeFilter) Execute(in tuple.Tuple, out *emitter) error {
	in = in.Expanded()
	kind, err := change.KindOf(in)
	if err != nil {
		return err
	}
	isUpsert := f.updates.Mode == topology.Upserts
	passes, err := f.condition.Test(in)
	if retractsFailedRow(f.updates, kind, err) {
		passes, err = false, nil
	}
	switch {
	case isUpsert && !kind.Adds() && (err != nil || !passes): // The fields of an excluded row must not get through.
		out.Emit(deleteOf(in, f.updates.Key, f.updates.Key))
	case isUpsert && err != nil:
		return rejectUpsert(in, deleteOf(in, f.updates.Key, f.updates.Key), err, out)
	case err != nil:
		f.noteFailure(out)
		return err
	case f.updates.Paired:
		f.pass(kind, in, passes, out)
	case passes:
		out.Emit(in)
	case isUpsert: // The row that this one replaces may have passed.
		out.Emit(deleteOf(in, f.updates.Key, f.updates.Key))
	}
	return nil
}
