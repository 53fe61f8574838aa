package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/pgsource"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

const (
	// mostNamed keys of a table are named, with so many characters of each column.
	mostNamed, mostKeyChars = 20, 200
	// foldGrace is how long after its time a raw batch may be unfolded before the table counts as behind.
	foldGrace = time.Minute
)

// round is one scan of a source's table, its comparison with the lake, and any repair that follows.
type round struct {
	*sourceVerifier
	table     *table.Table
	mayRepair bool

	began time.Time
	scan  *pgsource.Scan
	rows  *table.Comparison
	// running says that the source's reader was at work when the scan ended.
	running bool
	// undecided is why no difference can be called wrong, if that is so.
	undecided error
	joined    table.Joined
	verdict   MirrorVerdict

	// changedLake says that the verdict is outdated, by the repair of so many keys or by a step towards that.
	changedLake bool
	repaired    int64
	repairs     []Difference
	// actions are notes for the user on what else it has done.
	actions []string
}

func (r *round) run(ctx context.Context) (err error) {
	if r.job != nil {
		if err := r.checkCaptured(ctx); err != nil {
			return err
		}
	}
	if err := r.connect(ctx); err != nil {
		return err
	}
	r.began = time.Now()
	r.rows, err = r.table.NewComparison(ctx)
	if err != nil {
		return err
	}
	defer r.rows.Close()
	r.scan, err = r.inspector.Begin(ctx, r.table.Table)
	if err != nil {
		return err
	}
	defer r.scan.Close()
	if r.job != nil && r.scan.Lost+r.scan.Problem+r.scan.Due != "" { // the reader sees to these, or reports them
		return pgsource.ErrNotRead
	}
	if err := r.compare(ctx); err != nil {
		return err
	}
	r.judge()
	r.store(ctx)
	if !r.mayRepair || r.verdict.State == stateEqual {
		return nil
	}
	if err := r.mend(ctx); errors.Is(err, pgsource.ErrAltered) {
		return err
	} else if err != nil {
		r.verdict.Notes, r.changedLake = append(r.verdict.Notes, "it could not be repaired: "+err.Error()), false
	}
	return nil
}

// checkCaptured keeps the background away from a table that the reader is about to read, or has lost and says so.
func (r *round) checkCaptured(ctx context.Context) error {
	standing, err := pgsource.ReadStanding(ctx, r.lake, r.source.Name)
	if err == nil && standing.Effect(r.table.Table, !r.table.Matched).State != progress.Current {
		return pgsource.ErrNotRead
	}
	return err
}

// compare waits for the changes that are on their way only if there are differences that they might explain.
func (r *round) compare(ctx context.Context) error {
	err := r.scan.Read(ctx, r.rate, func(row *feed.Record) error { return r.rows.AddRow(messageOf(row)) })
	if err == nil {
		err = r.count(ctx)
	}
	if err == nil && r.verdict.Wrong+r.verdict.Behind > 0 && r.scan.Lost == "" {
		err = r.scan.Pending(ctx, func(change *feed.Record) error { return r.rows.AddPending(messageOf(change)) })
		if errors.Is(err, pgsource.ErrUndecided) {
			r.undecided, err = err, nil
		} else if r.scan.Unsettled {
			r.undecided = fmt.Errorf("%w: a commit may be waiting for a synchronous standby", pgsource.ErrUndecided)
		}
		if err == nil {
			err = r.count(ctx)
		}
	}
	if altered := r.scan.Check(ctx); altered != nil && (err == nil || errors.Is(altered, pgsource.ErrAltered)) {
		return altered // which may also be the cause of any other error
	}
	if err == nil {
		r.running, err = r.scan.Running(ctx)
	}
	return err
}

func messageOf(r *feed.Record) *event.Message {
	return &event.Message{
		Stream: r.Stream, Offset: r.Offset, Time: time.UnixMilli(r.Millis), Key: orNil(r.Key, r.NoKey), Value: r.Value,
	}
}

func (r *round) join(ctx context.Context, visit func(*table.Difference) error) (err error) {
	r.joined, err = r.rows.Join(table.Bounds{Since: r.scan.Since(), Ceiling: r.ceiling(ctx)}, visit)
	return err
}

func (r *round) ceiling(ctx context.Context) func() ([]uint64, error) {
	return func() ([]uint64, error) { return r.scan.Ceiling(ctx) }
}

// isBehind reports whether the pipeline may mend a difference by itself.
func (r *round) isBehind(d *table.Difference) bool {
	return r.scan.Lost == "" && (d.Pending || r.undecided != nil || r.scan.Due != "")
}

// count sets the verdict's numbers and names.
func (r *round) count(ctx context.Context) error {
	r.verdict = verdictWith(r.table.TableID, "")
	v := &r.verdict
	v.Rows = r.rows.Rows()
	var behind []Difference
	err := r.join(ctx, func(d *table.Difference) error {
		if r.isBehind(d) {
			v.Behind++
			behind = addNamed(behind, d, true)
		} else {
			v.Wrong++
			v.Differences = addNamed(v.Differences, d, false)
		}
		return nil
	})
	v.Differences = append(v.Differences, behind[:min(len(behind), mostNamed-len(v.Differences))]...)
	return err
}

func addNamed(named []Difference, d *table.Difference, behind bool) []Difference {
	if len(named) == mostNamed {
		return named
	}
	parts := make([]string, len(d.Names))
	for i, name := range d.Names {
		parts[i] = fmt.Sprintf("%s=%.*s", name, mostKeyChars, value.AppendJSON(nil, d.Values[i]))
	}
	return append(named, Difference{d.Kind, strings.Join(parts, ", "), slices.Clone(d.Columns), behind})
}

// judge sets the verdict's state and notes.
func (r *round) judge() {
	v, scan := &r.verdict, r.scan
	var doubts, delays []string
	if stopped := strings.TrimSpace(scan.Lost + " " + scan.Problem); stopped != "" {
		doubts = append(doubts, stopped)
	}
	if r.undecided != nil && v.Behind > 0 {
		doubts = append(doubts, r.undecided.Error())
	}
	if r.rows.Unfit != nil && v.Wrong+v.Behind > 0 || r.rows.Unnamed > 0 {
		doubts = append(doubts, "a row of the source does not fit the lake: "+r.rows.Unfit.Error())
	}
	if r.joined.AboveCeiling {
		doubts = append(doubts, "the lake has positions that the source has not reached, so it ignores changes")
	}
	if scan.Due != "" && v.Behind > 0 {
		delays = append(delays, "the pipeline will read it again, since "+scan.Due)
	}
	if r.isUnfolded() {
		delays = append(delays, "raw has changes that are in no delta yet")
	}
	if v.Behind > 0 && !r.running {
		delays = append(delays, "the pipeline is not reading the source")
	}
	v.Notes = slices.Concat(v.Notes, doubts, delays)
	switch {
	case v.Wrong > 0 && !scan.MayBeRestored:
		v.State = stateWrong
	case len(doubts) > 0:
		v.State = stateUnknown
	case v.Behind > 0 || len(delays) > 0:
		v.State = stateBehind
	default:
		v.State = stateEqual
	}
}

// isUnfolded reports whether raw has changes that the pipeline is not about to fold.
func (r *round) isUnfolded() bool {
	t, _ := r.source.table(r.table.Table)
	since := r.joined.Unfolded
	return !since.IsZero() && (!r.running || time.Since(since) > r.pipeline.completion(&t).maxWait+foldGrace)
}

// store comes before any repair, so that the table is not current until a later scan finds it right.
func (r *round) store(ctx context.Context) {
	v := &r.verdict
	if v.State == stateUnknown || v.State == stateBehind && r.scan.Due != "" {
		return
	}
	err := r.updateRecord(ctx, r.table.TableID, func(record *lake.Verification) {
		if record.Wrong > v.Wrong && record.Verified.After(r.began) {
			return // another scan has found what this one was too early for
		}
		record.Wrong, record.Lineage, record.Truncate = v.Wrong, r.joined.Mark.Lineage, r.joined.Mark.Truncate
		if v.State != stateBehind {
			record.Verified, record.Rows = time.Now().UTC().Truncate(time.Second), v.Rows
		}
	})
	if err != nil {
		v.Notes = append(v.Notes, "the result could not be stored in the lake: "+err.Error())
	}
}

// conclusion is the verdict of a round that has ended with an error, which may be nil.
func (r *round) conclusion(err error) MirrorVerdict {
	switch {
	case errors.Is(err, pgsource.ErrNotRead):
		return verdictWith(r.table.TableID, stateBehind, err.Error())
	case err != nil:
		return verdictWith(r.table.TableID, stateUnknown, err.Error())
	}
	return r.verdict
}
