package cdc

import (
	"errors"
	"fmt"
	"sync"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

var errFormatRefused = errors.New("its format refuses it; the error is withheld, because it may quote excluded columns")

// reject takes out the excluded columns of all the source's tables, since it cannot be sure of the message's.
func (w *rawWriter) reject(r *router, to *route, m *event.Message, reason error) {
	if r.hasOwnFormat() && len(r.nowhere.exclude) > 0 {
		if _, err := r.decoder.Decode(m); err != nil {
			reason = errFormatRefused
		}
	}
	if r.redact(m, r.nowhere.exclude) != nil || len(r.nowhere.exclude) > 0 && mentions(m.Value, r.nowhere.exclude) {
		m.Key, m.Value = nil, nil
		reason = fmt.Errorf("%w; its content is withheld, because it may have excluded columns", reason)
	}
	b := w.batch(batchKey{to: to, rejected: true})
	w.add(b, lake.AppendRejected(b.lines, m, reason))
	w.noteRejected(to.TableID, m, reason)
	w.rejects.add(to.TableID)
	w.outcome.note(to.TableID, tableOutcome{quarantined: true})
}

// rejects counts by table what a task has quarantined.
type rejects struct {
	mu     sync.Mutex
	counts map[lake.TableID]int64
}

func (r *rejects) add(id lake.TableID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.counts == nil {
		r.counts = map[lake.TableID]int64{}
	}
	r.counts[id]++
}

func (r *rejects) report(into *progress.Report, m membership) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, count := range r.counts {
		if s := m.current().byName[id.Source]; s != nil && s.Pool == m.pool {
			counted := progress.Table{Place: m.place(id.Source), Table: id.Table, QuarantinedTotal: count}
			into.Tables = append(into.Tables, counted)
		}
	}
}
