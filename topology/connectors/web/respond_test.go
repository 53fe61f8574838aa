package web_test

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/generate"
	"github.com/gale-stream/gale/topology/connectors/keyed"
	"github.com/gale-stream/gale/topology/connectors/transform"
	"github.com/gale-stream/gale/topology/connectors/web"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

type part struct {
	Of    string  `json:"of"`
	Share float64 `json:"share"`
}

// fanOut emits as many parts as the field n says.
func fanOut(in tuple.Tuple, out *topology.Emitter[part]) error {
	n, _ := in.Get("n").(int64)
	for i := range n {
		out.Emit(part{Of: tuple.Text(in.Get("id")), Share: float64(i)})
	}
	if in.Get("nan") == true {
		out.Emit(part{Share: math.NaN()})
	}
	return nil
}

// serveParts starts a topology that responds with the parts of each record. A second bolt calls handle with the record.
func serveParts(t *testing.T, options web.SpoutOptions, handle func(tuple.Tuple) error) server {
	options.Listen = "127.0.0.1:0"
	r := start(t, handle, func(b *topology.Builder) *topology.Component[tuple.Tuple] {
		in := web.AddSpout(b, "in", options)
		parts := topology.AddFunc(b, "parts", fanOut, in.Shuffle()).Parallelism(3)
		web.AddTypedRespond(b, "reply", parts.Fields("Of")).Parallelism(3)
		return in
	})
	return server{r, loggedURL.FindStringSubmatch(r.logs.String())[1]}
}

func TestEachRequestGetsAllOfItsOwnResults(t *testing.T) {
	s := serveParts(t, web.SpoutOptions{}, nil)
	var requests sync.WaitGroup
	for id := range 100 {
		requests.Go(func() {
			var records, results []string
			for record := range 1 + id%3 {
				n := (id + record) % 4
				records = append(records, fmt.Sprintf(`{"id":"%d.%d","n":%d}`, id, record, n))
				for i := range n {
					results = append(results, fmt.Sprintf(`{"of":"%d.%d","share":%d}`, id, record, i))
				}
			}
			expect(t, s.post(strings.Join(records, "\n")),
				fmt.Sprintf(`200 [] {"acked":%d,"results":[%s]}`, len(records), strings.Join(results, ",")))
		})
	}
	requests.Wait()
}

func TestOnlyTheLastTryOfARecordHasResults(t *testing.T) {
	var failed atomic.Bool
	s := serveParts(t, web.SpoutOptions{}, func(t tuple.Tuple) error {
		if t.Get("id") == "never" || t.Get("id") == "again" && !failed.Swap(true) {
			time.Sleep(20 * time.Millisecond) // The results usually arrive before the failure.
			return errors.New("no")
		}
		return nil
	})
	expect(t, s.post(`{"id":"again","n":1}`), `200 [] {"acked":1,"results":[{"of":"again","share":0}]}`)
	expect(t, s.post(`{"id":"never","n":1} {"id":"a","n":1}`), "500", `"record":1`, `"results":[{"of":"a","share":0}]}`)
	expect(t, s.post(`{"id":"a","n":1,"nan":true}`), "422", "cannot be written as JSON", `"results":[]`)
}

func TestResultsAreBounded(t *testing.T) {
	s := serveParts(t, web.SpoutOptions{MaxBodyBytes: 1000, MaxBytes: 1000}, nil)
	for range 5 { // Each gives its reservation back.
		got := s.post(`{"id":"a","n":5000}`)
		expect(t, got, "507", `"acked":1`, "exceed max_body_bytes")
		if strings.Contains(got, "share") {
			t.Errorf("some of the results are in %s", got)
		}
		expect(t, s.post(`{"id":"a","n":15}`), "200", `"share":14}]`)
	}
}

func TestARequestThatTimesOutGetsNoResults(t *testing.T) {
	handle, open := gate()
	defer open()
	s := serveParts(t, web.SpoutOptions{Timeout: 200 * time.Millisecond, QueueWait: time.Minute}, handle)
	expect(t, s.post(`{"id":"a","n":1}`), `504 [] {"error":"the records were not all processed`, `may be"}`)
}

// numbering gives the records consecutive numbers.
type numbering struct{ last state.Map[string, int] }

func (n *numbering) State() state.Parts { return state.Parts{"last": &n.last} }

func (n *numbering) Execute(_ tuple.Tuple, out *topology.Emitter[int]) error {
	last, _ := n.last.Get("")
	n.last.Put("", last+1)
	out.Emit(last + 1)
	return nil
}

func serveNumbers(t *testing.T, respond string, every time.Duration, handle func(tuple.Tuple) error) server {
	r := start(t, handle, func(b *topology.Builder) *topology.Component[tuple.Tuple] {
		b.Configure(config.CheckpointEvery(every))
		in := web.AddSpout(b, "in", web.SpoutOptions{Listen: "127.0.0.1:0", Respond: respond})
		numbers := topology.AddBolt(b, "numbers", func() *numbering { return &numbering{} }, in.Global())
		web.AddTypedRespond(b, "reply", numbers.Shuffle())
		return in
	})
	return server{r, loggedURL.FindStringSubmatch(r.logs.String())[1]}
}

func TestAResponseHasTheResultsThatWereCommitted(t *testing.T) {
	s := serveNumbers(t, "", 20*time.Millisecond, func(t tuple.Tuple) error {
		if t.Get("bad") == true { // The record has changed state, so only a rollback can leave it out.
			return topology.Permanent(errors.New("no"))
		}
		return nil
	})
	expect(t, s.post(`{}`), `200 [] {"acked":1,"results":[1]}`)
	expect(t, s.post(`[{}, {"bad":true}, {}]`), "422", `"record":2`, `"results":[2,3]}`)
	expect(t, s.post(`{}`), `200 [] {"acked":1,"results":[4]}`)
}

func TestAnEarlyResponseDoesNotWaitForACheckpoint(t *testing.T) {
	s := serveNumbers(t, "early", time.Hour, nil)
	expect(t, s.post(`{} {}`), `200 [] {"acked":2,"results":[1,2],"committed":false}`)
}

func TestRespondIsRefusedWhereItCannotWork(t *testing.T) {
	behindHTTP := func(guarantee config.Option) string {
		return buildError(func(b *topology.Builder) {
			b.Configure(guarantee)
			web.AddRespond(b, "reply", web.RespondOptions{}, web.AddSpout(b, "in", web.SpoutOptions{}).Shuffle())
		})
	}
	expect(t, behindHTTP(config.Guarantee(config.AtMostOnce)), `"reply"`, "tuples must be tracked")
	expect(t, behindHTTP(config.Guarantee(config.ExactlyOnce)), `"in"`, "cannot rewind")
	expect(t, buildError(func(b *topology.Builder) {
		web.AddRespond(b, "reply", web.RespondOptions{}, generate.AddSpout(b, "in", generate.SpoutOptions{}).Shuffle())
	}), "no spout before it takes any")
}

func TestRespondAfterAnAggregate(t *testing.T) {
	define := func(b *topology.Builder, emit string) *topology.Component[tuple.Tuple] {
		b.Configure(config.CheckpointEvery(20 * time.Millisecond))
		in := web.AddSpout(b, "in", web.SpoutOptions{Listen: "127.0.0.1:0"})
		options := keyed.AggregateOptions{EmitOptions: keyed.EmitOptions{Emit: emit}}
		web.AddRespond(b, "reply", web.RespondOptions{}, keyed.AddAggregate(b, "n", options, in.None()).Shuffle())
		return in
	}
	expect(t, buildError(func(b *topology.Builder) { define(b, "updates") }), "belong to no request", "emit: each")
	r := start(t, nil, func(b *topology.Builder) *topology.Component[tuple.Tuple] { return define(b, "each") })
	s := server{r, loggedURL.FindStringSubmatch(r.logs.String())[1]}
	expect(t, s.post(`{} {}`), `"results":[{"count":1},{"count":2}]`)
}

func TestARecordsResultsAreTheRowsThatItLeaves(t *testing.T) {
	r := start(t, nil, func(b *topology.Builder) *topology.Component[tuple.Tuple] {
		b.Configure(config.CheckpointEvery(20 * time.Millisecond))
		in := web.AddSpout(b, "in", web.SpoutOptions{Listen: "127.0.0.1:0"})
		words := transform.AddSplit(b, "words", transform.SplitOptions{Field: "w"}, in.Shuffle())
		each := keyed.AggregateOptions{By: []string{"w"}, EmitOptions: keyed.EmitOptions{Emit: "each"}}
		counts := keyed.AddAggregate(b, "counts", each, words.None())
		rare := transform.AddFilter(b, "rare", transform.FilterOptions{Expr: "count < 3"}, counts.Shuffle())
		web.AddRespond(b, "reply", web.RespondOptions{}, rare.Shuffle()).Parallelism(2)
		return in
	})
	s := server{r, loggedURL.FindStringSubmatch(r.logs.String())[1]}
	expect(t, s.post(`{"w":"a a b b b"}`), `"results":[{"w":"a","count":2}]`)
	expect(t, s.post(`{"w":"a"}`), `"results":[]`)
}

func TestTypedUpsertsReplaceAndDeleteTheirResults(t *testing.T) {
	r := start(t, nil, func(b *topology.Builder) *topology.Component[tuple.Tuple] {
		b.Configure(config.CheckpointEvery(20 * time.Millisecond))
		in := web.AddSpout(b, "in", web.SpoutOptions{Listen: "127.0.0.1:0"})
		rows := topology.AddFunc(b, "rows", func(_ tuple.Tuple, out *topology.Emitter[change.Row[part]]) error {
			out.Emit(change.Row[part]{Kind: change.Insert, Value: part{"a", 1}})
			out.Emit(change.Row[part]{Kind: change.Insert, Value: part{"b", 1}})
			out.Emit(change.Row[part]{Kind: change.Update, Value: part{"a", 2}})
			out.Emit(change.Row[part]{Kind: change.Delete, Value: part{Of: "b"}})
			out.Emit(change.Row[part]{Kind: change.Delete, Value: part{Of: "c"}})
			return nil
		}, in.Shuffle())
		rows.DeclareUpdates(topology.Updates{Mode: topology.Upserts, Key: []string{"Value.Of"}})
		web.AddTypedRespond(b, "reply", rows.Shuffle()).Parallelism(2)
		return in
	})
	s := server{r, loggedURL.FindStringSubmatch(r.logs.String())[1]}
	expect(t, s.post(`{}`), `"results":[{"of":"a","share":2}]`)
}
