package main

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/gale-stream/gale/actors/testdata/poll"
	"github.com/gale-stream/gale/actors/testdata/ports"
	"github.com/gale-stream/gale/actors/testdata/registrytest"
	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/cluster/query"
	"github.com/gale-stream/gale/topology/change"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"fraud": main}) }

func command(t *testing.T, dir string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), "fraud", args...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "GALE_TOPOLOGY_STATE_URL="+filepath.Join(dir, "state"))
	return cmd
}

// finish runs a command to the end of its input. The status is 1 because each input has a malformed record.
func finish(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 1 {
		t.Fatalf("want exit status 1, got %v", err)
	}
}

func jsonLines[T any](t *testing.T, values []T) (lines []string) {
	for _, v := range values {
		line, err := json.Marshal(v)
		servers.Require(t, err)
		lines = append(lines, string(line))
	}
	return lines
}

func TestMessyFiles(t *testing.T) {
	in, dir := newInput(1), t.TempDir()
	uncaptured := in.uncaptured()
	// This authorization is hours late. It is screened, but the sequence makes a dead letter of it.
	in.payments = append(in.payments, Payment{ID: "late", Type: "authorization", Card: "c3", Country: "FR", At: noon})
	for name, lines := range map[string][]string{
		"customers": jsonLines(t, in.customers),
		"rules":     jsonLines(t, in.rules),
		"payments":  slices.Insert(jsonLines(t, in.payments), 1000, `{"id":`, `{"id":"x","cents":"many"}`),
	} {
		text := strings.Join(lines, "\n") + "\n"
		servers.Require(t, os.WriteFile(filepath.Join(dir, name+".jsonl"), []byte(text), 0o600))
	}
	finish(t, command(t, dir, "--in", "."))
	alerts, _ := in.screened()
	checkResults(t, dir, append(alerts, uncaptured...), in.ranking(), 3)
}

// The writer's schema has a field that Payment lacks.
const paymentSchema = `{"type": "record", "name": "Payment", "fields": [
	{"name": "id", "type": "string"}, {"name": "type", "type": "string"}, {"name": "terminal", "type": "int"},
	{"name": "card", "type": "string"}, {"name": "merchant", "type": "string"}, {"name": "country", "type": "string"},
	{"name": "cents", "type": "long"}, {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}}]}`

// topics is a fake broker and a fake schema registry.
type topics struct {
	broker   *kfake.Cluster
	registry *registrytest.Registry
	producer *kgo.Client
}

func startTopics(t *testing.T) topics {
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(3, "payments", "customers", "rules"))
	servers.Require(t, err)
	t.Cleanup(broker.Close)
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...))
	servers.Require(t, err)
	t.Cleanup(producer.Close)
	return topics{broker, registrytest.Start(t), producer}
}

// produce writes the input, with tombstones for what is deleted, and one payment that is not Avro.
func (k topics) produce(t *testing.T, in input) {
	var records []*kgo.Record
	add := func(topic, key string, value []byte, deleted bool) {
		if deleted {
			value = nil
		}
		records = append(records, &kgo.Record{Topic: topic, Key: []byte(key), Value: value})
	}
	for _, c := range in.customers {
		add("customers", c.Value.Card, []byte(jsonLines(t, []Customer{c.Value})[0]), c.Kind == change.Delete)
	}
	for _, r := range in.rules {
		add("rules", r.Value.Name, []byte(jsonLines(t, []Rule{r.Value})[0]), r.Kind == change.Delete)
	}
	schema, err := avro.Parse(paymentSchema)
	servers.Require(t, err)
	id := k.registry.Register("payments-value", registrytest.Schema{Text: paymentSchema})
	add("payments", "x", registrytest.Message(id, []byte("not Avro")), false)
	for _, p := range in.payments {
		body, err := schema.Encode(map[string]any{"id": p.ID, "type": p.Type, "terminal": 7, "card": p.Card,
			"merchant": p.Merchant, "country": p.Country, "cents": p.Cents, "at": p.At})
		servers.Require(t, err)
		add("payments", p.Card, registrytest.Message(id, body), false)
	}
	servers.Require(t, k.producer.ProduceSync(t.Context(), records...).FirstErr())
}

// holdBack makes the broker leave fetches of a topic unanswered until release is called.
func (k topics) holdBack(t *testing.T, topic string) (release func()) {
	id := k.broker.TopicInfo(topic).TopicID
	held, release := context.WithCancel(t.Context())
	k.broker.ControlKey(int16(kmsg.Fetch), func(request kmsg.Request) (kmsg.Response, error, bool) {
		for _, fetched := range request.(*kmsg.FetchRequest).Topics {
			if fetched.TopicID == id && held.Err() == nil {
				k.broker.SleepControl(func() { <-held.Done() })
			}
		}
		return nil, nil, false
	})
	return release
}

func TestKafkaThroughAColdStartAndAKill(t *testing.T) {
	in, dir, k := newInput(2), t.TempDir(), startTopics(t)
	first := input{in.customers, in.rules, in.payments[:2000]}
	rest := input{payments: in.payments[2000:]}
	rest.rules = append(rest.rules, put(Rule{Name: "large", MinCents: 40_000}))
	k.produce(t, first)
	release := k.holdBack(t, "customers")

	const token = "a-token-for-the-fraud-sample"
	args := []string{"--kafka", k.broker.ListenAddrs()[0], "--registry", k.registry.URL}
	address := ports.Address(ports.Free())
	log, err := os.Create(filepath.Join(dir, "log"))
	servers.Require(t, err)
	defer log.Close()
	live := command(t, dir, append(args, "--follow")...)
	live.Env = append(live.Env, "GALE_UI_ADDRESS="+address, "GALE_TOKEN="+token, "XDG_STATE_HOME="+dir)
	live.Stderr = io.MultiWriter(log, t.Output())
	servers.Require(t, live.Start())
	client := query.NewClient(query.Options{Addresses: []string{address}, Token: token})
	defer client.Close()

	// The payments and the rules are there for seconds, but no payment runs while the customers are held back.
	poll.Until(t, "the log shows the wait", func() bool {
		text, err := os.ReadFile(log.Name())
		return err == nil && strings.Contains(string(text), "payments waits until customers has read its table")
	})
	alerts, totals := first.screened()
	for card := range totals {
		if answer, err := query.Get[Totals](t.Context(), client, "fraud", "cards", card); err != nil || answer.Found {
			t.Fatalf("before any customer has loaded, the query for %s gives %v, %v", card, answer, err)
		}
	}
	release()

	for card, want := range totals {
		poll.Until(t, "the committed totals of "+card, func() bool {
			answer, err := query.Get[Totals](t.Context(), client, "fraud", "cards", card)
			return err == nil && answer.Committed && answer.Value == want
		})
	}
	// The second hour is still open, so only early results can show it.
	poll.Until(t, "the early ranking", func() bool { return maps.Equal(readRanking(t, dir), first.ranking()) })
	servers.Require(t, live.Process.Kill())
	_ = live.Wait() // it reports the kill

	// A rule that changes while the job is down applies to all the payments that follow.
	k.produce(t, rest)
	finish(t, command(t, dir, args...))
	later, _ := input{in.customers, append(in.rules, rest.rules...), rest.payments}.screened()
	checkResults(t, dir, slices.Concat(alerts, later, in.uncaptured()), in.ranking(), 2)
}
