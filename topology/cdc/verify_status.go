package cdc

import (
	"context"
	"errors"
	"fmt"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// stillWrong returns the keys that a verification found wrong, unless the whole table has been replaced since.
func stillWrong(v lake.Verification, now table.Mark) int64 {
	if v.Lineage != now.Lineage || v.Truncate != now.Truncate {
		return 0
	}
	return v.Wrong
}

func wrongRowsError(rows int64) error {
	return fmt.Errorf("rows that differed from the source when it was last verified: %d; "+
		"gale cdc verify FILE --repair reads them again", rows)
}

// takeVerification adds the last comparison with the source to a table's status.
func (s *survey) takeVerification(ctx context.Context, id lake.TableID, status *TableStatus) error {
	v, err := s.lake.Verification(ctx, id)
	if errors.Is(err, lake.ErrDamaged) { // the next verification replaces it
		status.Errors = append(status.Errors, err.Error())
		return nil
	}
	status.Verified, status.WrongRows, status.RepairedRows = v.Verified, stillWrong(v, s.folded[id].mark), v.Repaired
	return err
}

// readVerification lets a job show what any process has found.
func (j *job) readVerification(ctx context.Context) error {
	v, err := j.Lake.Verification(ctx, j.TableID)
	if err == nil {
		j.noteVerification(v)
	} else if !errors.Is(err, lake.ErrDamaged) { // the next verification replaces it
		return err
	}
	return nil
}

func (j *job) noteVerification(v lake.Verification) {
	j.note(func(*progress.Table) { j.verification = v })
}

// reportVerification is called with the job's lock held.
func (j *job) reportVerification(t *progress.Table) {
	v := j.verification
	t.Verified, t.WrongRows, t.RepairedRows = v.Verified, stillWrong(v, j.mark), v.Repaired
}

// checkNotWrong keeps a single run, which verifies nothing, from passing a table that is known to be wrong.
func (j *job) checkNotWrong(ctx context.Context) error {
	if err := j.readVerification(ctx); err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if rows := stillWrong(j.verification, j.mark); rows > 0 {
		return wrongRowsError(rows)
	}
	return nil
}
