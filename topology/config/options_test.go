package config_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/gale-stream/gale/topology/config"
)

func TestEachOptionSetsTheFieldOfItsName(t *testing.T) {
	const n, d = 77, 77*time.Second + time.Nanosecond
	options := map[string]config.Option{
		"MessageTimeout":       config.MessageTimeout(d),
		"Ackers":               config.Ackers(n),
		"MaxSpoutPending":      config.MaxSpoutPending(n),
		"MaxSpoutWaitingBytes": config.MaxSpoutWaitingBytes(n),
		"MaxHeldTuples":        config.MaxHeldTuples(n),
		"MaxHeldBytes":         config.MaxHeldBytes(n),
		"TickEvery":            config.TickEvery(d),
		"Debug":                config.Debug(true),
		"SerializeLocalEdges":  config.SerializeLocalEdges(true),
		"BatchSize":            config.BatchSize(n),
		"FlushInterval":        config.FlushInterval(d),
		"CreditTuples":         config.CreditTuples(n),
		"CreditBytes":          config.CreditBytes(n),
		"MaxTries":             config.MaxTries(n),
		"RetryBackoff":         config.RetryBackoff(d),
		"MaxRetryBackoff":      config.MaxRetryBackoff(d),
		"MaxOpenTries":         config.MaxOpenTries(n),
		"MaxRestartBackoff":    config.MaxRestartBackoff(d),
		"SinkBatchSize":        config.SinkBatchSize(n),
		"SinkLinger":           config.SinkLinger(d),
		"MaxOutage":            config.MaxOutage(d),
		"MaxDeadLetterBytes":   config.MaxDeadLetterBytes(n),
		"DeadLetterURL":        config.DeadLetterURL("gpu"),
		"DeadLettersOnly":      config.DeadLettersOnly(true),
		"SubprocessTimeout":    config.SubprocessTimeout(d),
		"Custom":               config.Custom("my.key", n),
		"TraceSampleRate":      config.TraceSampleRate(0.77),
		"ShowTuples":           config.ShowTuples(false),
		"Guarantee":            config.Guarantee(config.ExactlyOnce),
		"StateURL":             config.StateURL("gpu"),
		"StateShared":          config.StateShared(true),
		"StateEndpoint":        config.StateEndpoint("http://localhost:9000"),
		"StateRegion":          config.StateRegion("gpu"),
		"CheckpointEvery":      config.CheckpointEvery(d),
		"CheckpointsKept":      config.CheckpointsKept(n),
		"StateCachedKeys":      config.StateCachedKeys(n),
		"DiscardState":         config.DiscardState("db", "api-key"),
		"Workers":              config.Workers(n),
		"Pool":                 config.Pool("gpu"),
		"WorkerCPUs":           config.WorkerCPUs(n),
		"WorkerMemoryMB":       config.WorkerMemoryMB(n),
		"Secrets":              config.Secrets("db", "api-key"),
	}
	valueOfKind := map[reflect.Kind]any{
		reflect.Int:    n,
		reflect.Int64:  d,
		reflect.String: "gpu",
		reflect.Slice:  []string{"db", "api-key"},
	}
	valueOfKind[reflect.Map], valueOfKind[reflect.Float64] = map[string]any{"my.key": n}, 0.77
	ofTheProcess := []string{"LogLevel", "LogFormat", "Security", "HungWorkerAfter", "SnapshotEvery", "DeadLetterDir",
		"UIAddress", "UIInsecure", "OTel"}
	for f := range reflect.TypeFor[config.Config]().Fields() {
		if !f.IsExported() || slices.Contains(ofTheProcess, f.Name) {
			continue
		}
		t.Run(f.Name, func(t *testing.T) {
			option, ok := options[f.Name]
			if !ok {
				t.Fatal("the field has no option")
			}
			want := valueOfKind[f.Type.Kind()]
			if f.Type.Kind() == reflect.Bool {
				want = !reflect.ValueOf(config.Defaults()).FieldByName(f.Name).Bool()
			}
			own, ok := map[string]any{"Guarantee": "exactly-once", "StateEndpoint": "http://localhost:9000"}[f.Name]
			if ok {
				want = own
			}
			wantChanges(t, with(t, option), map[string]any{f.Name: want})
		})
	}
}
