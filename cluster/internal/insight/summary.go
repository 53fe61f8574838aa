package insight

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/topology/driver"
)

// balance adds up the tallies of a topology's components.
type balance struct {
	api.Summary
	// repeated is the tuples that sources emitted again, less the failed tuples that have no dead letter.
	// A retry of a record that is one tuple cancels out.
	repeated int64
	// inFlight is the tuples that were sent, less those that their receivers are done with.
	inFlight int64
}

// change notes that there are n tuples more, or if n is negative, fewer.
func (b *balance) change(n int64, more, fewer string) {
	if n > 0 {
		b.Added = append(b.Added, api.Term{Count: uint64(n), What: more})
	} else if n < 0 {
		b.Removed = append(b.Removed, api.Term{Count: uint64(-n), What: fewer})
	}
}

func (b *balance) add(c telemetry.Component, t driver.Tally, hasSubscribers bool) {
	row := api.ComponentSummary{
		Name: c.Name, In: t.Read + t.In, Out: t.Out, Failed: t.Failed,
		Late: t.LateRejected + t.LateDropped + t.LateEmitted,
	}
	b.Read += t.Read
	b.Late += t.LateLetters + t.LateDropped + t.LateEmitted
	b.Dead += t.Letters - t.LateLetters
	b.repeated += int64(t.Letters) - int64(t.Failed+t.LateRejected)
	b.inFlight += int64(t.Sent) - int64(t.In)

	processed := int64(row.In) - int64(row.Failed+row.Late)
	results := int64(t.Out) - int64(t.LateEmitted+t.LettersEmitted)
	if c.Filters {
		row.Filtered = uint64(max(processed-results, 0))
		b.Filtered += row.Filtered
		processed -= int64(row.Filtered)
	}
	b.Components = append(b.Components, row)
	switch {
	case c.Spout:
		b.repeated += results - processed
	case hasSubscribers:
		b.change(results-processed, "added by "+c.Name, "absorbed by "+c.Name)
	default:
		b.Written += uint64(max(processed, 0))
		return
	}
	b.change(int64(t.LateEmitted), "passed on as late by "+c.Name, "")
	b.change(int64(t.LettersEmitted), "passed on as dead letters by "+c.Name, "")
	b.change(int64(t.Sent)-int64(t.Out), "copied after "+c.Name, "taken by no bolt after "+c.Name)
}

func (b *balance) text() string {
	outcomes := []string{
		fmt.Sprint(b.Written, " written"), fmt.Sprint(b.Filtered, " filtered"),
		fmt.Sprint(b.Late, " late"), fmt.Sprint(b.Dead, " dead"),
	}
	read := fmt.Sprint(b.Read, " read")
	if !b.Settled {
		return read + ", " + strings.Join(outcomes, ", ")
	}
	return read + termsText(b.Added) + " = " + strings.Join(outcomes, " + ") + termsText(b.Removed)
}

func termsText(terms []api.Term) string {
	var text strings.Builder
	for _, t := range terms {
		fmt.Fprintf(&text, " + %d %s", t.Count, t.What)
	}
	return text.String()
}

// summary returns nil until a worker has reported.
func (m *Monitor) summary(now time.Time) *api.Summary {
	if len(m.graph.Components) == 0 {
		return nil
	}
	var b balance
	for _, c := range m.graph.Components {
		b.add(c, m.totalOf(c).Tally, len(outputsOf(m.graph, c.Name)) > 0)
	}
	b.change(b.repeated, "repeated after failures", "failed")
	b.change(-b.inFlight, "unaccounted for", "unaccounted for")
	ended := m.hasEnded()
	b.Settled = ended || b.inFlight == 0 && m.isAtRest(now)
	if !b.Settled { // tasks are read at different instants, so these would be noise
		b.Added, b.Removed = nil, nil
	}
	b.Text, b.Notes = b.text(), m.doubts(now)
	if ended && b.inFlight != 0 {
		b.Notes = append(b.Notes, "some tuples were on their way when a task or the run stopped, "+
			"so Gale cannot tell what became of them")
	}
	return &b.Summary
}

func (m *Monitor) totalOf(c telemetry.Component) *tally {
	return cmp.Or(m.components[c.Name], &tally{})
}

func (m *Monitor) hasEnded() bool {
	for _, t := range m.tasks {
		if !t.life.finished {
			return false
		}
	}
	return true
}

// isAtRest reports whether every task has lately been heard, and has counted nothing.
func (m *Monitor) isAtRest(now time.Time) bool {
	paces := m.paces(now)
	for id := range m.tasks {
		if p := paces[id]; p.span == 0 || p.Tally != (driver.Tally{}) {
			return false
		}
	}
	return true
}

// doubts says in which ways the figures may differ from what happened.
func (m *Monitor) doubts(now time.Time) (notes []string) {
	for _, l := range m.lives {
		if l.era == m.era && !l.finished && !m.alive(l, now) {
			notes = append(notes, "a worker was lost, so its last counts may be missing, and records may be counted twice")
			break
		}
	}
	if m.graph.Checkpointed {
		if m.hasRolledBack() && !m.graph.ExactlyOnce {
			notes = append(notes, "the topology has rolled back; each tuple is counted once, "+
				"but without exactly-once a sink may have written it twice")
		}
		return notes
	}
	for _, c := range m.graph.Components {
		switch t := m.totalOf(c); {
		case !c.Spout:
		case t.Restarts > 0:
			notes = append(notes, c.Name+" has restarted, and Gale cannot tell which records it read again")
		case !c.Source && t.AllFailed() > 0:
			notes = append(notes, c.Name+" does its own retries, so Gale cannot tell them from new records")
		case t.Replayed > 0:
			notes = append(notes, fmt.Sprintf("%s replayed records (%d times), and the bolts count each try",
				c.Name, t.Replayed))
		}
	}
	return notes
}

func (m *Monitor) hasRolledBack() bool {
	for _, t := range m.tasks {
		if t.Own["gale_rollbacks"].Value > 0 {
			return true
		}
	}
	return false
}
