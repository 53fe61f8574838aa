package postgres

import (
	"context"
	"fmt"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/tuple"
)

// If the new row of an updating input becomes a dead letter, the old one is out of date. This file deletes it, unless a
// foreign key would pass that on to other rows, which no later change would bring back.

func keptByCascade(why error) error {
	return fmt.Errorf("%w; any old row is kept, since deleting it would change the rows that refer to it", why)
}

// refuse returns Stage's error for a tuple, and stages the delete of its old row.
func (c *committer) refuse(t tuple.Tuple, why error) error {
	action, values, err := c.checker.applier.Read(t)
	if !c.checker.applier.IsUpdating() || err != nil || action != change.Write {
		return topology.Permanent(why)
	}
	if c.checker.target.Cascades {
		return topology.Permanent(keptByCascade(why))
	}
	deletion := change.Tuple(change.Delete, values)
	if err := c.check(deletion); err == nil { // A key that cannot be encoded has no row.
		if err := c.stage(deletion); err != nil {
			why = fmt.Errorf("%w; any old row is kept: %w", why, err)
		}
	}
	return topology.Permanent(why)
}

// deleteOutdated is called after a batch. It deletes the keys whose last change in the batch is a row that has failed.
func (w *writer) deleteOutdated(ctx context.Context, records []tuple.Tuple) error {
	if !w.applier.IsUpdating() || len(w.failed) == 0 {
		return nil
	}
	hasLaterChange := map[string]bool{}
	for i := len(records) - 1; i >= 0; i-- {
		action, values, err := w.applier.Read(records[i])
		if err != nil || action == change.Skip {
			continue
		}
		s, cells, err := w.target.encodeKey(&w.encoder, values)
		if err != nil {
			continue
		}
		key := fmt.Sprintf("%q %v", cells, s.nulls)
		isOutdated := w.failed[i] != nil && action == change.Write && !hasLaterChange[key]
		hasLaterChange[key] = true
		if !isOutdated {
			continue
		}
		if err := w.deleteRowOf(ctx, s, row{i, cells}); err != nil {
			return err
		}
	}
	return nil
}

// deleteRowOf deletes the old row of a failed record, or else adds to the record's error why that is kept.
func (w *writer) deleteRowOf(ctx context.Context, deletion *shape, key row) error {
	why := w.failed[key.record]
	if w.target.Cascades {
		w.failed[key.record] = keptByCascade(why)
		return nil
	}
	err := w.commit(ctx, deletion, []row{key})
	if faultOf(err) != recordFault {
		return err
	}
	w.failed[key.record] = fmt.Errorf("%w; any old row is kept: %w", why, err)
	return nil
}
