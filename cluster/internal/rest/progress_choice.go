package rest

import (
	"cmp"
	"slices"
	"strings"

	"github.com/gale-stream/gale/topology/cdc/progress"
)

const longestFilter = 200

// choice is which sources and tables a request wants, and in what order.
type choice struct {
	pipeline, pool string
	words          []string
	order          func(a, b *rating) int
}

// rating is what a source or a table is sorted by.
type rating struct {
	progress.Place
	table string
	// trouble is the gravity of a state that needs somebody, if it has one.
	trouble         int
	wait            float64
	backlog, errors int64
}

var orders = map[string]func(a, b *rating) int{
	"worst": func(a, b *rating) int {
		return cmp.Or(cmp.Compare(b.trouble, a.trouble), cmp.Compare(b.wait, a.wait), cmp.Compare(b.errors, a.errors), cmp.Compare(b.backlog, a.backlog))
	},
	"name":      func(_, _ *rating) int { return 0 },
	"freshness": func(a, b *rating) int { return cmp.Compare(b.wait, a.wait) },
	"backlog":   func(a, b *rating) int { return cmp.Compare(b.backlog, a.backlog) },
	"errors":    func(a, b *rating) int { return cmp.Compare(b.errors, a.errors) },
}

func choiceOf(r *Request) (choice, error) {
	filter := r.FormValue("filter")
	c := choice{r.FormValue("pipeline"), r.FormValue("pool"), strings.Fields(strings.ToLower(filter)), orders[cmp.Or(r.FormValue("sort"), "worst")]}
	switch {
	case c.order == nil:
		return c, BadRequest("sort must be worst, name, freshness, backlog or errors")
	case len([]rune(filter)) > longestFilter:
		return c, BadRequest("filter may have up to %d characters", longestFilter)
	}
	return c, nil
}

func (c choice) has(at progress.Place, describe func() string) bool {
	if c.pipeline != "" && c.pipeline != at.Pipeline || c.pool != "" && c.pool != at.Pool {
		return false
	}
	if len(c.words) == 0 {
		return true
	}
	text := strings.ToLower(at.Pipeline + " " + at.Pool + " " + at.Source + describe())
	return !slices.ContainsFunc(c.words, func(word string) bool { return !strings.Contains(text, word) })
}

func (c choice) hasSource(s *progress.Source) bool {
	return c.has(s.Place, func() string { return " " + s.State })
}

func (c choice) hasTable(t *progress.Table) bool {
	return c.has(t.Place, func() string {
		text := "." + t.Table + " " + t.State
		if t.Quarantined > 0 {
			text += " " + progress.Quarantined
		}
		for _, load := range t.Loads {
			text += " " + load.Warehouse + " " + load.State
		}
		return text
	})
}

// troubleOf takes being behind or unloaded as no trouble, since a busy table always is.
// It leaves room between the states.
func troubleOf(state string) int {
	if state == progress.Quarantined {
		return troubleOf(progress.Failing) - 1
	}
	return 2 * max(progress.Gravity(state), progress.Gravity(progress.Behind))
}

func rateSource(s *progress.Source) rating {
	r := rating{Place: s.Place, trouble: troubleOf(s.State), wait: float64(s.Lag), backlog: s.PendingBytes + s.RetainedWALBytes, errors: s.Errors}
	if len(s.Warnings) > 0 {
		r.trouble = max(r.trouble, troubleOf(progress.Failing)-1)
	}
	return r
}

func rateTable(t *progress.Table) rating {
	r := rating{t.Place, t.Table, troubleOf(t.State), t.FreshnessSeconds, int64(t.RawFolders + t.DeltasDue + t.SnapshotsDue), t.Errors + t.Quarantined}
	for _, load := range t.Loads {
		r.trouble, r.wait = max(r.trouble, troubleOf(load.State)), max(r.wait, load.FreshnessSeconds)
		r.backlog, r.errors = r.backlog+int64(load.DeltasDue), r.errors+load.Errors
	}
	return r
}

// first returns copies of the entries that come first in an order. Equals go by name.
func first[T any](limit int, entries []*T, order func(a, b *rating) int, rate func(*T) rating) []T {
	chosen := make([]T, min(limit, len(entries)))
	if len(chosen) == 0 {
		return chosen
	}
	ratings, places := make([]rating, len(entries)), make([]int, len(entries))
	for i, entry := range entries {
		ratings[i], places[i] = rate(entry), i
	}
	slices.SortFunc(places, func(i, k int) int {
		a, b := &ratings[i], &ratings[k]
		if sign := order(a, b); sign != 0 {
			return sign
		}
		return cmp.Or(strings.Compare(a.Source, b.Source), strings.Compare(a.table, b.table), strings.Compare(a.Pipeline, b.Pipeline))
	})
	for i := range chosen {
		chosen[i] = *entries[places[i]]
	}
	return chosen
}
