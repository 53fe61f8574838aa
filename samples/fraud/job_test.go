package main

import (
	"slices"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology/change"
)

func TestRulesAndCustomersChangeWhileItRuns(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		payments := topologytest.NewFeed[Payment](h, "payments")
		customers := topologytest.NewFeed[change.Row[Customer]](h, "customers")
		rules := topologytest.NewFeed[change.Row[Rule]](h, "rules")
		alerts := topologytest.Capture(h, screen(h.Builder, payments.Stream, customers.Stream, rules.Stream))
		pay := func(id string) {
			payments.Send(Payment{ID: id, Type: "authorization", Card: "c1", Country: "FR", Cents: 9000})
			h.Advance(time.Minute) // for the scorer and its retries
		}

		customers.Send(put(Customer{Card: "c1", Name: "Ann", Country: "FR"}))
		pay("before the rule")
		rules.Send(put(Rule{Name: "large", MinCents: 9000}))
		pay("at home")
		customers.Send(deleted(Customer{Card: "c1"}))
		pay("unknown")
		rules.Send(deleted(Rule{Name: "large"}))
		pay("after the rule")

		want := []Alert{{"large", "at home", "c1", "Ann", 9}, {"large", "unknown", "c1", "", 59}}
		if got := alerts.Values(); !slices.Equal(got, want) {
			t.Errorf("the alerts are %v, want %v", got, want)
		}
	})
}
