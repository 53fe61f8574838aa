package main

import (
	"cmp"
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

// screen gives each authorization its customer and its risk, and checks it against the rules.
func screen(b *topology.Builder, payments topology.Stream[Payment], customers topology.Stream[Customer],
	rules topology.Stream[Rule],
) *topology.Component[Alert] {
	known := table.AddJoinWhere(b, "customer", table.Options{},
		table.Side[Payment, string]{Input: payments.Fields("Card"), Key: func(p Payment) string { return p.Card }},
		table.Table[Customer, Customer, string]{Read: Customer.change, Side: table.Side[Customer, string]{
			Input: customers.Fields("Card"), Key: func(c Customer) string { return c.Card },
		}}, nil,
		func(m table.Match[Payment, Customer], out *topology.Emitter[Scored]) error {
			if m.Tuple.Type == "authorization" {
				out.Emit(Scored{Payment: m.Tuple, Customer: m.Row})
			}
			return nil
		}).Parallelism(2)
	scored := async.Add(b, "score", async.Options{Concurrency: 64, Timeout: time.Second}, score, known.Shuffle())
	alerts := topology.AddBolt(b, "cards", func() *cards { return &cards{} }, scored.Fields("Payment.Card"))
	topology.AddInput(alerts, (*cards).setRule, rules.All().AsTable())
	return topology.OnQuery(alerts, (*cards).query).Parallelism(2)
}

func (c Customer) change() (change.Row[Customer], error) {
	if c.Deleted {
		return change.Row[Customer]{Kind: change.Delete, Value: c}, nil
	}
	return change.Row[Customer]{Kind: change.Update, Value: c}, nil
}

// score stands for a remote service, which takes up to 20 ms and refuses one call in 50.
func score(ctx context.Context, s Scored) (Scored, error) {
	select {
	case <-time.After(rand.N(20 * time.Millisecond)):
	case <-ctx.Done():
		return s, topology.Outage(ctx.Err())
	}
	if rand.N(50) == 0 {
		return s, topology.Outage(errors.New("the scorer is busy"))
	}
	s.Risk = int(min(max(s.Payment.Cents/1000, 0), 50))
	if s.Customer.Country != s.Payment.Country {
		s.Risk += 50
	}
	return s, nil
}

// cards has all the rules in each task, and the totals of the task's own cards.
type cards struct {
	rules  state.Broadcast[string, Rule]
	totals state.Map[string, Card]
}

func (c *cards) State() state.Parts { return state.Parts{"rules": &c.rules, "totals": &c.totals} }

func (c *cards) query(card string) (Card, bool) { return c.totals.Peek(card) }

func (c *cards) setRule(r Rule, _ *topology.Emitter[Alert]) error {
	if r.Deleted {
		c.rules.Delete(r.Name)
	} else {
		c.rules.Put(r.Name, r)
	}
	return nil
}

func (c *cards) Execute(s Scored, out *topology.Emitter[Alert]) error {
	p := s.Payment
	card, _ := c.totals.Get(p.Card)
	card.Payments++
	card.Cents += p.Cents
	for name, r := range c.rules.All() {
		if p.Cents >= r.MinCents && s.Risk >= r.MinRisk {
			card.Alerts++
			out.Emit(Alert{Reason: name, Payment: p.ID, Card: p.Card, Customer: s.Customer.Name, Risk: s.Risk})
		}
	}
	c.totals.Put(p.Card, card)
	return nil
}

// uncaptured reports each authorization that has no capture within ten minutes.
func uncaptured(b *topology.Builder, payments topology.Stream[Payment]) *topology.Component[Alert] {
	is := func(kind string) func(Payment) (bool, error) {
		return func(p Payment) (bool, error) { return p.Type == kind, nil }
	}
	return window.AddSequenceFunc(b, "uncaptured", window.SequenceOptions[Payment, string]{
		Key: func(p Payment) string { return p.ID }, Time: Payment.time, Within: 10 * time.Minute,
		Steps: []window.Step[Payment]{{Where: is("authorization")}, {Where: is("capture"), Not: true}},
	}, func(m window.Match[string, Payment], out *topology.Emitter[Alert]) {
		out.Emit(Alert{Reason: "uncaptured", Payment: m.Key, Card: m.Tuples[0].Card})
	}, payments.Fields("ID")).Parallelism(2)
}

// sales is what one merchant has captured in one hour.
type sales = window.Result[string, int64]

// topMerchants keeps the three merchants of each hour that have captured most, and updates them every second.
func topMerchants(b *topology.Builder, payments topology.Stream[Payment]) *topology.Component[Place] {
	captures := topology.AddFunc(b, "captures", func(p Payment, out *topology.Emitter[Payment]) error {
		if p.Type == "capture" {
			out.Emit(p)
		}
		return nil
	}, payments.Shuffle())
	hourly := window.AddUpdating(b, "sales", window.Options[Payment, string]{
		Size: time.Hour, EmitEvery: time.Second, Time: Payment.time, Key: func(p Payment) string { return p.Merchant },
	}, window.Sum(func(p Payment) int64 { return p.Cents }), captures.Fields("Merchant")).Parallelism(2)
	top := aggregate.AddUpdatingTop(b, "top", aggregate.Options[sales, int64]{
		Key:   func(s sales) int64 { return s.Start.Unix() },
		Until: func(start int64) time.Time { return time.Unix(start, 0).Add(time.Hour - 1) },
	}, 3, func(a, b sales) int { return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Key, b.Key)) },
		hourly.Global())
	place := func(c change.Row[aggregate.Ranked[int64, sales]], out *topology.Emitter[Place]) error {
		s := c.Value.Value
		out.Emit(Place{Op: c.Kind, Hour: s.Start.UTC(), Rank: c.Value.Rank, Merchant: s.Key, Cents: s.Value})
		return nil
	}
	return topology.AddFunc(b, "places", place, top.Global())
}
