// Command fraud screens card payments, reports authorizations that are never captured, and ranks the merchants. It
// appends to alerts.jsonl and top.jsonl, exactly once. docs/fraud.md explains it.
package main

import (
	"flag"
	"path/filepath"
	"strings"
	"time"

	"github.com/gale-stream/gale/cluster"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/codec/avro"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/file"
	"github.com/gale-stream/gale/topology/connectors/kafka"
)

var (
	in       = flag.String("in", ".", "read payments.jsonl, customers.jsonl and rules.jsonl in this `FOLDER`")
	brokers  = flag.String("kafka", "", "instead read the topics payments, customers and rules from these `BROKERS`")
	registry = flag.String("registry", "http://localhost:8081", "the `URL` of the payments' schema registry")
	results  = flag.String("out", ".", "write the results to this `FOLDER`")
	follow   = flag.Bool("follow", false, "wait for more input, until Ctrl-C")
)

func main() {
	flag.Parse()
	cluster.Main("fraud", func(b *topology.Builder) {
		b.Configure(config.Guarantee(config.ExactlyOnce))
		payments := readPayments(b).
			EventTime(topology.EventTime[Payment]{Of: Payment.time, Lag: time.Minute, FollowClock: time.Minute}).Stream
		alerts := screen(b, payments, readTable[Customer](b, "customers", "Card"), readTable[Rule](b, "rules", "Name"))
		write(b, "alerts", "alerts.jsonl", alerts.Shuffle(), uncaptured(b, payments).Shuffle())
		write(b, "ranking", "top.jsonl", topMerchants(b, payments).Global())
	})
}

func readPayments(b *topology.Builder) *topology.Component[Payment] {
	if *brokers == "" {
		return readFile[Payment](b, "payments")
	}
	values, err := avro.For[Payment](codec.Schema{Registry: codec.Registry{URL: *registry}})
	b.Reject("payments", "registry", err)
	return kafka.AddTypedSpout(b, "payments", topic("payments"), values)
}

func readTable[T any](b *topology.Builder, name, keyField string) topology.Stream[change.Row[T]] {
	if *brokers == "" {
		return readFile[change.Row[T]](b, name).Stream
	}
	return kafka.AddChangeSpout(b, name, topic(name), codec.Text(), codec.JSON[T](), keyField).Stream
}

func topic(name string) kafka.SpoutOptions {
	options := kafka.SpoutOptions{Topics: []string{name}, Group: "fraud-" + name, Until: "end"}
	options.Brokers = strings.Split(*brokers, ",")
	if *follow {
		options.Until = "forever"
	}
	return options
}

func readFile[T any](b *topology.Builder, name string) *topology.Component[T] {
	options := file.SpoutOptions{Paths: []string{filepath.Join(*in, name+".jsonl")}, Follow: *follow}
	return file.AddTypedSpout(b, name, options, codec.JSON[T]())
}

func write[T any](b *topology.Builder, name, path string, inputs ...topology.Input[T]) {
	file.AddTypedBolt(b, name, file.BoltOptions{Path: filepath.Join(*results, path)}, codec.JSON[T](), inputs...)
}
