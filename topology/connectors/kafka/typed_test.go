package kafka_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/codec"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/kafka"
	"github.com/gale-stream/gale/topology/deadletter"
)

const paymentJSON = `{"account":"a","amount":"12345678901234567890.5","at":"2026-01-31T08:00:00Z"}`

func TestTypedValuesGoFromTopicToTopic(t *testing.T) {
	eachGuarantee(t, func(t *testing.T, settings []config.Option) {
		in, out, run := newRig(t, 1), newRig(t, 1), &run{}
		in.produce(
			&kgo.Record{Value: []byte(paymentJSON)},
			&kgo.Record{Value: []byte(`{"amount":true}`)},
			&kgo.Record{Key: []byte("a")},
			&kgo.Record{Value: []byte(`{"account":"closed"}`)},
		)
		check(t, run.finish(t, func(b *topology.Builder) {
			b.Configure(settings...)
			payments := kafka.AddTypedSpout(b, "in", in.finiteSpout(), codec.JSON[Payment]()).
				EventTime(topology.EventTime[Payment]{Of: func(p Payment) time.Time { return p.At }})
			collect := func(l topology.DeadLetter[Payment], _ *topology.Emitter[topology.None]) error {
				run.letters.add(l.Raw + ": " + l.Failure.Text)
				return nil
			}
			topology.AddFunc(b, "letters", collect, topology.DeadLetters(payments).Shuffle())
			kafka.AddTypedBolt(b, "out", out.bolt(), kafka.Encoding[Payment]{
				Value:       codec.JSON[Payment](),
				Key:         kafka.KeyOf(func(p Payment) string { return p.Account }, codec.Text()),
				Headers:     func(Payment) []kafka.Header { return []kafka.Header{{Name: "v", Value: []byte("1")}} },
				IsTombstone: func(p Payment) bool { return p.Account == "closed" },
			}, payments.Shuffle())
		}))
		expect(t, run.letters.all(), `{"amount":true}: the field "amount"`, "it is a tombstone")
		var got []string
		for _, r := range out.visible() {
			got = append(got, fmt.Sprintf("%s %s %t %s", r.Key, r.Value, r.Value == nil, r.Headers))
		}
		equal(t, got, "[a "+paymentJSON+" false [{v 1}] closed  true [{v 1}]]")
	})
}

func TestWholeRecordsAreReplayedFromDeadLetters(t *testing.T) {
	t.Parallel()
	type record = kafka.Record[string, Payment]
	r, dir := newRig(t, 1), t.TempDir()
	at := time.Now().Truncate(time.Millisecond).UTC()
	headers := []kgo.RecordHeader{{Key: "h", Value: []byte{0xff}}, {Key: "h", Value: []byte("2")}}
	r.produce(
		&kgo.Record{Value: []byte(paymentJSON), Headers: headers, Timestamp: at},
		&kgo.Record{Key: []byte("gone"), Timestamp: at},
	)
	read := func(result error, settings ...config.Option) (_ []string, err error) {
		var got list[string]
		err = (&run{deadLetterDir: dir}).finish(t, func(b *topology.Builder) {
			b.Configure(settings...)
			records := kafka.AddRecordSpout(b, "in", r.finiteSpout(), codec.Text(), codec.JSON[Payment]())
			topology.AddFunc(b, "out", func(in record, _ *topology.Emitter[topology.None]) error {
				got.add(fmt.Sprintf("%+v", in))
				return result
			}, records.Shuffle())
		})
		return got.all(), err
	}

	first, err := read(topology.Permanent(errors.New("not yet")))
	expect(t, err, "dead letter")
	expect(t, first,
		"Amount:12345678901234567890.5",
		"HasKey:false IsTombstone:false Headers:[{Name:h Value:[255]} {Name:h Value:[50]}]",
		"Key:gone", "HasKey:true IsTombstone:true",
		fmt.Sprintf("Timestamp:%v Topic:%s Partition:0 Offset:1", at, r.topic))

	store := must(deadletter.Open(dir, "test"))
	var letters []deadletter.Letter
	check(t, store.List(func(l deadletter.Letter) bool {
		letters = append(letters, l)
		return true
	}))
	check(t, store.Queue(letters))
	replayed, err := read(nil, config.DeadLettersOnly(true))
	check(t, err)
	equal(t, replayed, fmt.Sprint(first))
}

func TestTombstonesPassThroughTypedComponents(t *testing.T) {
	eachGuarantee(t, func(t *testing.T, settings []config.Option) {
		in, records := newRig(t, 1), newRig(t, 1)
		headers := []kgo.RecordHeader{{Key: "h", Value: []byte("1")}}
		in.produce(&kgo.Record{Value: []byte("kept"), Headers: headers}, &kgo.Record{Key: []byte("a")})
		check(t, new(run).finish(t, func(b *topology.Builder) {
			b.Configure(settings...)
			options := in.finiteSpout()
			options.Group += "-records"
			whole := kafka.AddRecordSpout(b, "whole", options, codec.Text(), codec.Text())
			kafka.AddRecordBolt(b, "records", records.bolt(), codec.Text(), codec.Text(), whole.Shuffle())
		}))
		var got []string
		for _, r := range records.visible() {
			got = append(got, fmt.Sprintf("%s/%t/%s/%t%s", r.Key, r.Key == nil, r.Value, r.Value == nil, r.Headers))
		}
		equal(t, got, "[/true/kept/false[{h 1}] a/false//true[]]")
	})
}
