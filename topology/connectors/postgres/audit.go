package postgres

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
)

// This file notices commits that the server has lost. The state has a mark for each writer whose row must be in the
// commit table. A new instance of a task checks the marks that it inherits, and checks them again in its first commit,
// whose own row stands for them from then on. That commit also deletes their rows.

// mark is a writer's last part. Marks are stored in checkpoints as JSON.
type mark struct {
	Table      string    `json:"table"`
	Lineage    int64     `json:"lineage"`
	Writer     int64     `json:"writer"`
	Number     int64     `json:"number"`
	Checkpoint uint64    `json:"checkpoint"`
	Time       time.Time `json:"time"`
}

// Summarize implements [topology.Auditor].
func (c *committer) Summarize(checkpoint uint64) ([]byte, error) {
	if c.commits == nil {
		return nil, nil
	}
	if c.own.Number != c.sealed.Number {
		c.own = mark{
			Table: c.commits.name, Lineage: c.commits.lineage,
			Writer: c.writerID, Number: c.sealed.Number, Checkpoint: checkpoint, Time: c.sealed.Time,
		}
	}
	marks := slices.Clone(c.inherited)
	if c.own.Number > 0 {
		marks = append(marks, c.own)
	}
	if len(marks) == 0 {
		return nil, nil
	}
	return json.Marshal(marks)
}

// Audit implements [topology.Auditor].
func (c *committer) Audit(ctx context.Context, inherited, all [][]byte) error {
	if c.commits == nil || len(inherited) == 0 {
		return nil
	}
	marks, err := c.decodeMarks(inherited)
	if err != nil {
		return err
	}
	everyones, err := c.decodeMarks(all)
	if err != nil {
		return err
	}
	var latest uint64 // One value of accept_loss must do for all tasks.
	for _, m := range everyones {
		latest = max(latest, m.Checkpoint)
	}
	c.inherited, err = c.checkMarks(ctx, &c.publisher.db, marks, latest)
	return permanentIfSetupFault(err)
}

// decodeMarks leaves out those of another commit table.
func (c *committer) decodeMarks(summaries [][]byte) (all []mark, _ error) {
	for _, summary := range summaries {
		var marks []mark
		if err := json.Unmarshal(summary, &marks); err != nil {
			return nil, topology.Permanent(fmt.Errorf("the state's record of its commits cannot be read: %w", err))
		}
		all = append(all, marks...)
	}
	return slices.DeleteFunc(all, func(m mark) bool { return m.Table != c.commits.name }), nil
}

// checkMarks returns the marks that still have rows, or the error for a loss that the user has not accepted.
func (c *committer) checkMarks(ctx context.Context, db executor, marks []mark, checkpoint uint64) ([]mark, error) {
	var kept []mark
	for _, m := range marks {
		row, horizon, err := c.commits.read(ctx, db, m.Writer, m.Lineage)
		if err != nil {
			return nil, err
		}
		isDeleted := row.number == 0 && (horizon.covers(m.Checkpoint, m.Time) || c.commits.mayHaveExpired())
		if row.number < m.Number && !isDeleted {
			if err := c.atLoss(checkpoint, row); err != nil {
				return nil, err
			}
			m.Number = row.number
		}
		if row.number > 0 {
			kept = append(kept, m)
		}
	}
	return kept, nil
}

// replaceInherited is part of this instance's first commit.
func (c *committer) replaceInherited(ctx context.Context, tx *transaction, checkpoint uint64) error {
	marks, err := c.checkMarks(ctx, tx, c.inherited, checkpoint)
	if err != nil {
		return err
	}
	for _, m := range marks {
		if m.Lineage != c.commits.lineage { // The topology whose savepoint this one began with may still be running.
			continue
		}
		if err := c.commits.prune(ctx, tx, m); err != nil {
			return err
		}
	}
	return nil
}

// atLoss is called when the server lacks parts that it had committed. The state no longer has them.
func (c *committer) atLoss(checkpoint uint64, last commitRow) error {
	since := "one of the bolt's starts"
	if last.number > 0 {
		since = fmt.Sprint("checkpoint ", last.checkpoint)
	}
	if uint64(c.publisher.options.AcceptLoss) == checkpoint {
		c.task.Warn("accept_loss is set, so the bolt continues although the server has lost rows", "since", since)
		return nil
	}
	return topology.Permanent(fmt.Errorf("the server has lost rows that were committed to %s since %s, "+
		"as after a failover to a replica that was behind, or a restore, or else %s was changed; "+
		"connect to a server that has them, or set accept_loss: %d to continue without them",
		c.publisher.target.name, since, c.commits.name, checkpoint))
}
