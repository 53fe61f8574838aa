package kafka_test

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/kafka"
	"github.com/gale-stream/gale/topology/decimal"
)

type Payment struct {
	Account string          `json:"account"`
	Amount  decimal.Decimal `json:"amount"`
	At      time.Time       `json:"at"`
}

func ExampleAddTypedSpout() {
	b := topology.NewBuilder("payments")
	brokers := kafka.Connection{Brokers: []string{"localhost:9092"}}

	in := kafka.SpoutOptions{Connection: brokers, Topics: []string{"payments"}, Group: "billing"}
	payments := kafka.AddTypedSpout(b, "payments", in, codec.JSON[Payment]()).
		EventTime(topology.EventTime[Payment]{Of: func(p Payment) time.Time { return p.At }})

	out := kafka.BoltOptions{Connection: brokers, Topic: "by-account"}
	kafka.AddTypedBolt(b, "by-account", out, kafka.Encoding[Payment]{
		Value: codec.JSON[Payment](),
		Key:   kafka.KeyOf(func(p Payment) string { return p.Account }, codec.Text()),
	}, payments.Shuffle())

	_, err := b.Build(config.Defaults())
	fmt.Println(err)
	// Output: <nil>
}

func ExampleAddChangeSpout() {
	type Account struct {
		ID    string `json:"id"`
		Owner string `json:"owner"`
	}
	b := topology.NewBuilder("accounts")
	brokers := kafka.Connection{Brokers: []string{"localhost:9092"}}
	in := kafka.SpoutOptions{Connection: brokers, Topics: []string{"accounts"}, Group: "billing"}

	kafka.AddChangeSpout(b, "accounts", in, codec.Text(), codec.JSON[Account](), "ID")

	_, err := b.Build(config.Defaults())
	fmt.Println(err)
	// Output: <nil>
}
