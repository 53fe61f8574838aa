package table

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

const (
	// maxBreaks are kept in a manifest.
	maxBreaks = 32
	// maxTopics are remembered. Any topic may concern a table that has had as many.
	maxTopics = 64
	// amendTries is how often a command follows a running pipeline that keeps changing the manifest.
	amendTries = 100
)

// SourceBreaks returns those of the table's source.
func (t *Table) SourceBreaks(ctx context.Context) ([]lake.Break, error) {
	breaks, err := t.Lake.Breaks(ctx, t.Source, t.sourceBreaks...)
	if err == nil {
		t.sourceBreaks = breaks
	}
	return breaks, err
}

func (d *draft) heedBreaks() error {
	breaks, err := d.SourceBreaks(d.ctx)
	d.Heed(&d.Manifest, breaks)
	return err
}

// Heed opens a gap in a manifest for those of its source's breaks that are new to it, and at which it may lack changes.
func (t *Table) Heed(m *lake.Manifest, breaks []lake.Break) {
	for _, b := range breaks {
		if b.Missing && !slices.Contains(m.Heeded, b.ID) && t.mayComeFrom(m, b.Topic) {
			m.Heeded = append(m.Heeded, b.ID)
			t.addBreak(m, lake.TableBreak{ID: b.ID, Found: b.Found, Reason: b.Reason, Outcome: lake.Open})
			extendGap(m, b.Until, b.Found)
		}
	}
}

// mayComeFrom takes a table that has had no topic yet for that of any topic which is not named after another.
func (t *Table) mayComeFrom(m *lake.Manifest, topic string) bool {
	name := t.Table[strings.LastIndexByte(t.Table, '.')+1:]
	// The topic of schema changes has the name with which those of the tables begin.
	hasItsDDL := func(own string) bool { return strings.HasPrefix(own, topic+".") }
	switch {
	case topic == "", slices.Contains(m.Topics, topic), len(m.Topics) == maxTopics, slices.ContainsFunc(m.Topics, hasItsDDL):
		return true
	case strings.HasPrefix(topic, "__debezium-heartbeat"), strings.HasSuffix(topic, ".transaction") && name != "transaction":
		return false
	case len(m.Topics) > 0:
		return false
	}
	return topic == name || strings.HasSuffix(topic, "."+name) || !t.NamesATable(topic)
}

// addBreak notes a break, and gives the table a gap if it is an open one.
func (t *Table) addBreak(m *lake.Manifest, b lake.TableBreak) {
	m.Breaks = append(m.Breaks, b)
	m.Breaks = m.Breaks[max(len(m.Breaks)-maxBreaks, 0):]
	if b.Outcome == lake.Open && m.Gap == nil {
		m.Gap = &lake.Gap{Reason: b.Reason, Table: t.String()}
	}
}

// extendGap takes in that changes may be missing up to a time of delivery, or if that is zero, up to when it was found.
func extendGap(m *lake.Manifest, until, found time.Time) {
	if until.IsZero() {
		until = found
	}
	if until.After(m.Gap.Until) {
		m.Gap.Until = until.UTC()
	}
}

func (d *draft) closeGap(outcome string) {
	d.Gap = nil
	for i := range d.Breaks {
		if d.Breaks[i].Outcome == lake.Open {
			d.Breaks[i].Outcome = outcome
		}
	}
}

// AwaitSnapshot gives the table a gap that ends now, so that the next snapshot of it replaces its rows.
func (t *Table) AwaitSnapshot(ctx context.Context) error {
	return t.amend(ctx, func(d *draft) {
		now := time.Now().UTC()
		d.addBreak(&d.Manifest, lake.TableBreak{ID: "asked", Found: now, Reason: "a snapshot was asked for", Outcome: lake.Open})
		extendGap(&d.Manifest, now, now)
	})
}

// Resume accepts the rows of a table that has a gap, and returns why it had one. That is empty if it had none.
func (t *Table) Resume(ctx context.Context) (reason string, _ error) {
	err := t.amend(ctx, func(d *draft) {
		reason = ""
		if d.Gap != nil {
			reason = d.Gap.Reason
			d.closeGap(lake.Accepted)
		}
	})
	return reason, err
}

// amend changes the manifest beside a pipeline that may be running.
func (t *Table) amend(ctx context.Context, change func(*draft)) error {
	for try := 1; ; try++ {
		d, err := t.begin(ctx)
		if err == nil {
			err = d.heedBreaks()
		}
		if err != nil {
			return err
		}
		d.upgrade()
		change(d)
		if err := d.commit(); !errors.Is(err, lake.ErrSuperseded) || try == amendTries {
			return err
		}
	}
}
