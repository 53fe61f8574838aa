package table

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

const (
	// maxBreaks are kept in a manifest.
	maxBreaks = 32
	// maxTopics are remembered. Any topic may concern a table that has had as many.
	maxTopics = 64
	// resumeTries is how often Resume follows a running pipeline that keeps changing the manifest.
	resumeTries = 100
)

func (d *draft) heedBreaks() error {
	breaks, err := d.Lake.Breaks(d.ctx, d.Source)
	d.Heed(&d.Manifest, breaks)
	return err
}

// Heed opens a gap in a manifest for those of its source's breaks that are new to it, and at which it may lack changes.
func (t *Table) Heed(m *lake.Manifest, breaks []lake.Break) {
	for _, b := range breaks {
		if b.Missing && b.Found.After(m.Heeded) && t.mayComeFrom(m, b.Topic) {
			m.Heeded = b.Found
			t.addBreak(m, lake.TableBreak{ID: b.ID, Found: b.Found, Reason: b.Reason, Outcome: lake.Open})
			extendGap(m, b.Until, b.Found)
		}
	}
}

// mayComeFrom takes a table that has had no topic yet for that of any topic which is not named after another.
func (t *Table) mayComeFrom(m *lake.Manifest, topic string) bool {
	name := t.Table[strings.LastIndexByte(t.Table, '.')+1:]
	switch {
	case topic == "", slices.Contains(m.Topics, topic), len(m.Topics) == maxTopics:
		return true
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
	m.Gap.Stale = fold.Later(m.Gap.Stale, m.Highest)
}

func (d *draft) closeGap(outcome string) {
	d.Gap = nil
	for i := range d.Breaks {
		if d.Breaks[i].Outcome == lake.Open {
			d.Breaks[i].Outcome = outcome
		}
	}
}

// Resume accepts the rows of a table that has a gap, and returns why it had one. That is empty if it had none.
func (t *Table) Resume(ctx context.Context) (reason string, err error) {
	for range resumeTries {
		var d *draft
		if d, err = t.begin(ctx); err != nil {
			return "", err
		}
		if err = d.heedBreaks(); err != nil || d.Gap == nil {
			return "", err
		}
		reason = d.Gap.Reason
		d.upgrade()
		d.closeGap(lake.Accepted)
		if err = d.commit(); !errors.Is(err, lake.ErrSuperseded) {
			break
		}
	}
	return reason, err
}
