package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/aggregate"
	"github.com/gale-stream/gale/topology/async"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/table"
	"github.com/gale-stream/gale/topology/window"
)

// Payment is an authorization, or the capture of the one with the same ID.
type Payment struct {
	ID       string    `avro:"id"`
	Type     string    `avro:"type"`
	Card     string    `avro:"card"`
	Merchant string    `avro:"merchant"`
	Country  string    `avro:"country"`
	Cents    int64     `avro:"cents"`
	At       time.Time `avro:"at"`
}

func (p Payment) time() time.Time                { return p.At }
func (p Payment) isAuthorization() (bool, error) { return p.Type == "authorization", nil }
func (p Payment) isCapture() (bool, error)       { return p.Type == "capture", nil }

// Customer is the owner of a card.
type Customer struct{ Card, Name, Country string }

// Rule raises an alert for each authorization that reaches both of its limits.
type Rule struct {
	Name              string
	MinCents, MinRisk int64
}

// Scored is an authorization with its risk, from 0 to 100. Customer is empty if the card is unknown.
type Scored struct {
	Payment
	Customer string
	Risk     int64
}

// Alert is a line of alerts.jsonl.
type Alert struct {
	Reason, Payment, Card, Customer string
	Risk                            int64
}

// Totals is the answer to a query for a card.
type Totals struct{ Payments, Cents int64 }

// screen gives each authorization its customer and its risk, and checks it against the rules.
func screen(b *topology.Builder, payments topology.Stream[Payment], customers topology.Stream[change.Row[Customer]],
	rules topology.Stream[change.Row[Rule]],
) *topology.Component[Alert] {
	authorizations := topology.AddFilter(b, "authorizations", Payment.isAuthorization, payments.Shuffle())
	known := table.AddJoin(b, "customer", table.Options{},
		table.Side[Payment, string]{Input: authorizations.Fields("Card")},
		table.Changes[string](customers.Fields("Value.Card"))).Parallelism(2)
	scored := async.Add(b, "score", async.Options{Concurrency: 64, Timeout: time.Second}, score, known.Shuffle())
	alerts := topology.AddBolt(b, "cards", func() *cards { return &cards{} }, scored.Fields("Card"))
	table.AddBroadcast(b, alerts, func(c *cards) *state.Broadcast[string, Rule] { return &c.rules },
		table.Changes[string](rules.Fields("Value.Name")))
	return topology.OnQuery(alerts, (*cards).query).Parallelism(2)
}

// score stands for a remote service, which takes up to 20 ms and refuses one call in 50.
func score(_ context.Context, m table.Match[Payment, Customer]) (Scored, error) {
	time.Sleep(rand.N(20 * time.Millisecond))
	if rand.N(50) == 0 {
		return Scored{}, topology.Outage(errors.New("the scorer is busy"))
	}
	risk := min(max(m.Tuple.Cents/1000, 0), 50)
	if m.Row.Country != m.Tuple.Country {
		risk += 50
	}
	return Scored{Payment: m.Tuple, Customer: m.Row.Name, Risk: risk}, nil
}

// cards has all the rules in each task, and the totals of the task's own cards.
type cards struct {
	rules  state.Broadcast[string, Rule]
	totals state.Map[string, Totals]
}

func (c *cards) State() state.Parts { return state.Parts{"rules": &c.rules, "totals": &c.totals} }

func (c *cards) query(card string) (Totals, bool) { return c.totals.Peek(card) }

func (c *cards) Execute(s Scored, out *topology.Emitter[Alert]) error {
	totals, _ := c.totals.Get(s.Card)
	c.totals.Put(s.Card, Totals{Payments: totals.Payments + 1, Cents: totals.Cents + s.Cents})
	for name, r := range c.rules.All() {
		if s.Cents >= r.MinCents && s.Risk >= r.MinRisk {
			out.Emit(Alert{Reason: name, Payment: s.ID, Card: s.Card, Customer: s.Customer, Risk: s.Risk})
		}
	}
	return nil
}

// uncaptured reports each authorization that has no capture within ten minutes.
func uncaptured(b *topology.Builder, payments topology.Stream[Payment]) *topology.Component[Alert] {
	return window.AddSequenceFunc(b, "uncaptured", window.SequenceOptions[Payment, string]{
		Time: Payment.time, Within: 10 * time.Minute,
		Steps: []window.Step[Payment]{{Where: Payment.isAuthorization}, {Where: Payment.isCapture, Not: true}},
	}, func(m window.Match[string, Payment], out *topology.Emitter[Alert]) {
		out.Emit(Alert{Reason: "uncaptured", Payment: m.Key, Card: m.Tuples[0].Card})
	}, payments.Fields("ID")).Parallelism(2)
}

// Place is a merchant's rank in one hour, with the cents that it has captured.
type Place = aggregate.Place[string, int64]

// topMerchants keeps the three merchants of each hour that have captured most, and updates them every second.
func topMerchants(b *topology.Builder, payments topology.Stream[Payment]) *topology.Component[change.Row[Place]] {
	captures := topology.AddFilter(b, "captures", Payment.isCapture, payments.Shuffle())
	hourly := window.Options[Payment, string]{Size: time.Hour, EmitEvery: time.Second, Time: Payment.time}
	cents := window.Sum(func(p Payment) int64 { return p.Cents })
	sales := window.AddUpdating(b, "sales", hourly, cents, captures.Fields("Merchant")).Parallelism(2)
	return aggregate.AddWindowTop(b, "top", 3, sales.Stream)
}
