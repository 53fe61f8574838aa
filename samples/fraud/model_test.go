package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/topology/change"
)

var noon = time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)

// input is seeded, messy data. Its methods work out the right answers with plain loops.
type input struct {
	customers []change.Row[Customer]
	rules     []change.Row[Rule]
	payments  []Payment // in order of arrival
}

func put[T any](row T) change.Row[T]     { return change.Row[T]{Value: row} }
func deleted[T any](row T) change.Row[T] { return change.Row[T]{Kind: change.Delete, Value: row} }

// newInput makes 2,000 authorizations in three hours. Their customers are the last of a table of 20,000.
func newInput(seed uint64) (in input) {
	r := rand.New(rand.NewPCG(seed, 0))
	country := func() string { return []string{"FR", "FR", "FR", "DE"}[r.IntN(4)] }
	for i := 20_000; i >= 0; i-- {
		customer := Customer{Card: fmt.Sprint("c", i), Name: fmt.Sprint(i), Country: country()}
		in.customers = append(in.customers, put(customer))
	}
	in.customers = append(in.customers, put(Customer{Card: "c1", Name: "new", Country: "IT"}),
		deleted(Customer{Card: "c2"}))
	// The rule "all" makes every payment show the customer that it was given.
	in.rules = []change.Row[Rule]{
		put(Rule{Name: "old"}), put(Rule{Name: "all"}), put(Rule{Name: "large", MinCents: 10}),
		put(Rule{Name: "risky", MinRisk: 80}), put(Rule{Name: "large", MinCents: 70_000}), deleted(Rule{Name: "old"}),
	}

	arrival := map[Payment]time.Time{}
	add := func(p Payment) {
		in.payments = append(in.payments, p)
		arrival[p] = p.At.Add(time.Duration(r.IntN(60)) * time.Second)
	}
	for i := range 2000 {
		p := Payment{
			ID: fmt.Sprint("p", i), Type: "authorization", Card: fmt.Sprint("c", r.IntN(100)-10), // c-1 is unknown
			Merchant: fmt.Sprint("m", r.IntN(12)), Country: country(), Cents: r.Int64N(80_000),
			At: noon.Add(time.Duration(r.IntN(3*3600)) * time.Second),
		}
		add(p)
		if r.IntN(10) > 0 {
			p.Type, p.At = "capture", p.At.Add(time.Duration([]int{0, 5, 90, 600, 601, -1}[r.IntN(6)])*time.Second)
			add(p)
		}
	}
	slices.SortStableFunc(in.payments, func(a, b Payment) int { return arrival[a].Compare(arrival[b]) })
	return in
}

// screened returns the alerts of the rules, and the totals of each card.
func (in input) screened() (alerts []Alert, totals map[string]Totals) {
	customers, rules, totals := map[string]Customer{}, map[string]Rule{}, map[string]Totals{}
	for _, c := range in.customers {
		customers[c.Value.Card] = c.Value // a deleted one has neither name nor country
	}
	for _, r := range in.rules {
		rules[r.Value.Name] = r.Value
		if r.Kind == change.Delete {
			delete(rules, r.Value.Name)
		}
	}
	for _, p := range in.payments {
		if p.Type != "authorization" {
			continue
		}
		risk := min(p.Cents/1000, 50)
		if customers[p.Card].Country != p.Country {
			risk += 50
		}
		for _, r := range rules {
			if p.Cents >= r.MinCents && risk >= r.MinRisk {
				alerts = append(alerts, Alert{r.Name, p.ID, p.Card, customers[p.Card].Name, risk})
			}
		}
		old := totals[p.Card]
		totals[p.Card] = Totals{old.Payments + 1, old.Cents + p.Cents}
	}
	return alerts, totals
}

func (in input) uncaptured() (alerts []Alert) {
	for _, p := range in.payments {
		captures := func(c Payment) bool {
			return c.ID == p.ID && c.Type == "capture" && !c.At.Before(p.At) && c.At.Sub(p.At) <= 10*time.Minute
		}
		if p.Type == "authorization" && !slices.ContainsFunc(in.payments, captures) {
			alerts = append(alerts, Alert{Reason: "uncaptured", Payment: p.ID, Card: p.Card})
		}
	}
	return alerts
}

func (in input) ranking() map[Place]bool {
	hours := map[time.Time]map[string]int64{}
	for _, p := range in.payments {
		hour := p.At.Truncate(time.Hour)
		if hours[hour] == nil {
			hours[hour] = map[string]int64{}
		}
		if p.Type == "capture" {
			hours[hour][p.Merchant] += p.Cents
		}
	}
	places := map[Place]bool{}
	for hour, cents := range hours {
		merchants := slices.Sorted(maps.Keys(cents))
		slices.SortStableFunc(merchants, func(a, b string) int { return cmp.Compare(cents[b], cents[a]) })
		for i, merchant := range merchants[:min(3, len(merchants))] {
			place := Place{Start: hour, End: hour.Add(time.Hour), Rank: i + 1, Key: merchant, Value: cents[merchant]}
			places[place] = true
		}
	}
	return places
}

// readLines reads the whole lines of the files that match a pattern.
func readLines[T any](t *testing.T, pattern ...string) (values []T) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(pattern...))
	servers.Require(t, err)
	for _, path := range paths {
		text, err := os.ReadFile(path)
		servers.Require(t, err)
		for line := range strings.Lines(string(text)) {
			if strings.HasSuffix(line, "\n") {
				var v T
				servers.Require(t, json.Unmarshal([]byte(line), &v))
				values = append(values, v)
			}
		}
	}
	return values
}

// readRanking applies the changes in top.jsonl. Each must add a row that is absent, or take back one that is there.
func readRanking(t *testing.T, dir string) map[Place]bool {
	t.Helper()
	places := map[Place]bool{}
	for _, line := range readLines[struct {
		Place
		Op change.Kind `json:"_op"`
	}](t, dir, "top.jsonl") {
		p, op := line.Place, line.Op
		adds := op.Adds()
		if places[p] == adds {
			t.Fatalf("the %s of %v does not fit the changes before it", op, p)
		}
		delete(places, p)
		if adds {
			places[p] = true
		}
	}
	return places
}

// checkResults compares a finished run's files with the right answers.
func checkResults(t *testing.T, dir string, alerts []Alert, ranking map[Place]bool, deadLetters int) {
	t.Helper()
	surplus := map[Alert]int{}
	for _, a := range readLines[Alert](t, dir, "alerts.jsonl") {
		surplus[a]++
	}
	for _, a := range alerts {
		surplus[a]--
	}
	maps.DeleteFunc(surplus, func(_ Alert, n int) bool { return n == 0 })
	if len(surplus) > 0 {
		t.Errorf("%d alerts are missing (-1) or wrong (1): %.500s", len(surplus), fmt.Sprint(surplus))
	}
	if got := readRanking(t, dir); !maps.Equal(got, ranking) {
		t.Errorf("the ranking is\n%v, want\n%v", got, ranking)
	}
	if got := readLines[map[string]any](t, dir, "dead-letters", "*", "*.jsonl"); len(got) != deadLetters {
		t.Errorf("want %d dead letters, got %v", deadLetters, got)
	}
}
