package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/pgsource"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
)

// maxScans of one table are made: another follows each repair, and each alteration of the table during a scan.
const maxScans = 5

// sourceVerifier compares the lake's tables with those of one PostgreSQL source.
type sourceVerifier struct {
	pipeline *Pipeline
	source   *Source
	lake     lake.Lake
	rate     int
	repair   bool
	// job is the table's if this is a running pipeline's own verifier. The job then folds the repairs.
	job *job

	inspector *pgsource.Inspector
	// unreachable is why the source could not be reached. It is not tried again for each table.
	unreachable error
}

func (v *sourceVerifier) connect(ctx context.Context) error {
	if v.inspector != nil && v.inspector.Broken() {
		v.close()
	}
	if secret := v.source.lackedSecret(); secret != "" {
		return fmt.Errorf("the secret %s is not at hand", secret)
	}
	if v.inspector == nil && v.unreachable == nil {
		v.inspector, v.unreachable = pgsource.Inspect(ctx, v.pipeline.postgresConfig(v.source), v.lake)
	}
	return v.unreachable
}

func (v *sourceVerifier) close() {
	if v.inspector != nil {
		v.inspector.Close()
		v.inspector = nil
	}
}

// verifyAll also takes, with discover, the tables that the source's patterns match and the lake does not know yet.
func (v *sourceVerifier) verifyAll(ctx context.Context, specs []table.Spec, discover bool) (verdicts []MirrorVerdict) {
	defer v.close()
	if discover && v.source.hasPatterns() {
		var err error
		specs, err = v.addCaptured(ctx, specs)
		if err != nil && len(specs) == 0 || err != nil && v.unreachable == nil {
			all := lake.TableID{Source: v.source.Name, Table: "*"}
			verdicts = append(verdicts, verdictWith(all, stateUnknown, "its tables could not be listed: "+err.Error()))
		}
	}
	for _, spec := range specs {
		verdicts = append(verdicts, v.verify(ctx, spec))
	}
	_ = v.lake.Nudge(ctx, v.pipeline.Name) // or else a running pipeline finds the results within minutes
	return verdicts
}

func (v *sourceVerifier) addCaptured(ctx context.Context, specs []table.Spec) ([]table.Spec, error) {
	if err := v.connect(ctx); err != nil {
		return specs, err
	}
	names, err := v.inspector.Captured(ctx)
	for _, name := range names {
		t, listed := v.source.table(name)
		if listed && !slices.ContainsFunc(specs, func(spec table.Spec) bool { return spec.Table == name }) {
			specs = append(specs, v.pipeline.spec(v.source, &t))
		}
	}
	return specs, err
}

// verify compares one table, repairs it if that is wanted, and stores the result.
func (v *sourceVerifier) verify(ctx context.Context, spec table.Spec) MirrorVerdict {
	f, _ := findFormat(v.source.Format) // Check has seen to it
	t := &table.Table{Spec: spec, Lake: v.lake, Limits: table.DefaultLimits, Decoder: f.newDecoder()}
	var repaired int64
	var repairs []Difference
	var notes []string
	for scans := 1; ; scans++ {
		// The scan after a repair proves it, and the last is left for that.
		r := &round{sourceVerifier: v, table: t, mayRepair: v.repair && repaired == 0 && scans < maxScans}
		err := r.run(ctx)
		if r.repaired > 0 {
			repaired, repairs = r.repaired, r.repairs
		}
		notes = append(notes, r.actions...)
		altered := errors.Is(err, pgsource.ErrAltered) || errors.Is(err, table.ErrRedefined)
		if (altered || err == nil && r.changedLake) && scans < maxScans {
			continue
		}
		verdict := r.conclusion(err)
		verdict.Repaired, verdict.Repairs, verdict.Notes = repaired, repairs, append(verdict.Notes, notes...)
		return verdict
	}
}

// updateRecord changes the lake's record of a table's verifications.
func (v *sourceVerifier) updateRecord(ctx context.Context, id lake.TableID, change func(*lake.Verification)) error {
	record, err := v.lake.Verification(ctx, id)
	if err != nil && !errors.Is(err, lake.ErrDamaged) {
		return err
	}
	change(&record)
	if v.job != nil {
		v.job.noteVerification(record)
	}
	return v.lake.SaveVerification(ctx, id, record)
}
