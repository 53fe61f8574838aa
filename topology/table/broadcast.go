package table

import (
	"errors"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/state"
)

// AddBroadcast keeps a table in the broadcast state of a bolt of your own, which rowsOf returns. The bolt's other
// inputs wait until the table is loaded. The grouping of the table's input only names its key.
func AddBroadcast[B, In, R any, K comparable, Out any](b *topology.Builder, bolt *topology.Component[Out],
	rowsOf func(B) *state.Broadcast[K, R], table Table[In, R, K],
) {
	name := bolt.None().Edge().From
	b.Reject(name, "table", table.complete())
	if rowsOf == nil || table.Read == nil {
		b.Reject(name, "table", errors.New("its Read, or the function that returns its state, is nil"))
	}
	skipsRetractions := table.Input.Updates().Paired
	apply := func(instance B, in In, _ *topology.Emitter[Out]) error {
		key, hasKey, err := table.rowKeyOf(in)
		if !hasKey {
			return err
		}
		row, err := table.Read(in)
		switch {
		case err != nil:
			return topology.Permanent(err)
		case row.Kind.Adds():
			rowsOf(instance).Put(key.Key, row.Value)
		case row.Kind == change.Delete || !skipsRetractions:
			rowsOf(instance).Delete(key.Key)
		}
		return nil
	}
	topology.AddInput(bolt, apply, table.Input.Stream().All().AsTable())
}
