// Package table runs the stages after raw for one table: it folds batches into deltas, publishes deltas and
// snapshots as Parquet, applies retention, and reads the table back.
//
// Each step reads the latest manifest, writes new files, and commits the next manifest if nobody else has.
// A step that is killed or repeated, or that races with another writer, therefore does no harm.
package table

import (
	"context"
	"crypto/rand"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/lineage"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// Spec is what a pipeline says of a table.
type Spec struct {
	lake.TableID
	// Matched says that a pattern picked it up, so that only the lake knows of it.
	Matched bool
	// Key is empty if it is that of the messages.
	Key, Exclude []string
	// Merge lets it take the rows of several schemas or databases.
	Merge bool
	// FromKafka says that its messages' streams are topics.
	FromKafka     bool
	Declared      []Declared
	Interval      time.Duration
	SnapshotEvery int
	// KeepRaw and KeepSnapshots are zero to keep all.
	KeepRaw       time.Duration
	KeepSnapshots int
}

// Declared is a column whose type the pipeline gives.
type Declared struct {
	Name string
	Type value.Type
}

// Limits bound the memory of a step.
type Limits struct {
	// SortBytes of changes are sorted at a time.
	SortBytes int
	// FanIn runs are read, and Files Parquet files written, at a time.
	FanIn, Files int
}

// DefaultLimits keep a step to about 150 MB.
var DefaultLimits = Limits{SortBytes: 16 << 20, FanIn: 16, Files: 8}

// Table is one table in a lake. It is not safe for concurrent use.
type Table struct {
	Spec
	Lake   lake.Lake
	Limits Limits
	// Changed is set when a fold sets or deletes a row.
	Changed bool
	// Decoder and Rejected are needed only to fold. Rejected hears of each message that goes to the quarantine.
	Decoder  event.Decoder
	Rejected func(m *event.Message, reason error)

	// Journaled has each fold keep its own changes for a while, for [View.Since].
	Journaled bool

	// NamesATable reports whether a topic is named after any table of the source. It is needed to prepare and to fold.
	NamesATable func(topic string) bool
	// Meanwhile, if set, is called often during a long step, and may work on other tables.
	Meanwhile func()

	// replaced has the keys of the Parquet files that are written and not yet in a manifest.
	replaced []string
	// garbage has the runs that no manifest needed when the table was last tidied.
	garbage map[string]bool
	// sourceBreaks are those that have been read.
	sourceBreaks []lake.Break
}

func (t *Table) yield() {
	if t.Meanwhile != nil {
		t.Meanwhile()
	}
}

// Paused is the error of a table that cannot go on until its part of the pipeline's file is changed.
type Paused struct{ Reason string }

func (p Paused) Error() string { return "it is paused: " + p.Reason }

// draft is a manifest on its way to being the next.
type draft struct {
	*Table
	ctx context.Context
	lake.Manifest
	stored lake.Manifest
}

func (t *Table) begin(ctx context.Context) (*draft, error) {
	m, err := t.Lake.Manifest(ctx, t.TableID)
	return &draft{Table: t, ctx: ctx, Manifest: m.Clone(), stored: m}, err
}

// upgrade brings a manifest of version 1 up to date. Its Parquet files are written again, since tombstones and some
// types meant something else.
func (d *draft) upgrade() {
	if d.Version == lake.ManifestVersion {
		return
	}
	d.Version = lake.ManifestVersion
	d.Edition++
	if len(d.Highest) > 0 && len(d.Highest.Position()) > 0 {
		d.Histories = []lineage.History{lineage.Infer(d.Highest.Numbers(), d.LatestEvent.UnixMilli())}
	}
}

// next is the sequence that the draft will have.
func (d *draft) next() int64 { return d.Sequence + 1 }

// commit does nothing if nothing has changed. After an error the draft is of no use.
func (d *draft) commit() error {
	if d.Paused == "" || d.Paused == d.stored.Gap.Text() {
		d.Paused = d.Gap.Text()
	}
	if reflect.DeepEqual(d.Manifest, d.stored) {
		return nil
	}
	if d.Sequence++; d.Lineage == "" {
		d.Lineage = rand.Text()
	}
	d.stored = d.Clone()
	return d.Lake.Commit(d.ctx, d.TableID, d.Manifest)
}

// pauseOn records the reason of a [Paused] error in the stored manifest, and returns the error.
func (d *draft) pauseOn(err error) error {
	if paused, ok := errors.AsType[Paused](err); ok {
		d.Manifest = d.stored.Clone()
		d.Paused = paused.Reason
		if err := d.commit(); err != nil {
			return err
		}
	}
	return err
}

// Pause records why the table cannot go on.
func (t *Table) Pause(ctx context.Context, reason string) error {
	d, err := t.begin(ctx)
	if err != nil {
		return err
	}
	return d.pauseOn(Paused{reason})
}

// Prepare brings the manifest in line with the pipeline's file, and ends any pause, so that its cause is tried again.
func (t *Table) Prepare(ctx context.Context) error {
	if t.Matched {
		if err := t.Lake.Register(ctx, t.TableID); err != nil {
			return err
		}
	}
	d, err := t.begin(ctx)
	if err != nil {
		return err
	}
	if err := d.heedBreaks(); err != nil {
		return err
	}
	if d.Sequence == 0 {
		return d.commit()
	}
	d.upgrade()
	if err := d.adopt(); err != nil {
		return d.pauseOn(err)
	}
	if !slices.Equal(d.stored.Key, d.Key) { // it has no rows, so what it had was quarantined for want of the old key
		if err := t.Lake.Requeue(ctx, t.TableID, t.Interval); err != nil {
			return err
		}
	}
	d.Paused = ""
	return d.commit()
}
