package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/internal/spelling"
)

const (
	keyMessageTimeout       = "topology.message.timeout.secs"
	keyAckers               = "topology.acker.executors"
	keyMaxSpoutPending      = "topology.max.spout.pending"
	keyMaxSpoutWaitingBytes = "topology.max.spout.waiting.bytes"
	keyMaxHeldTuples        = "topology.max.held.tuples"
	keyMaxHeldBytes         = "topology.max.held.bytes"
	keyTickEvery            = "topology.tick.tuple.freq.secs"
	keyDebug                = "topology.debug"
	keySerializeLocalEdges  = "topology.testing.always.try.serialize"
	keyBatchSize            = "topology.producer.batch.size"
	keyFlushInterval        = "topology.batch.flush.interval.millis"
	keyCreditTuples         = "topology.credit.tuples"
	keyCreditBytes          = "topology.credit.bytes"
	keyMaxTries             = "topology.retry.max.tries"
	keyRetryBackoff         = "topology.retry.backoff.millis"
	keyMaxRetryBackoff      = "topology.retry.max.backoff.secs"
	keyMaxDeadLetterBytes   = "topology.dead.letters.max.bytes"
	keyDeadLetterURL        = "topology.dead.letters.url"
	keyDeadLettersOnly      = "topology.dead.letters.only"
	keySubprocessTimeout    = "topology.subprocess.timeout.secs"
	keyTraceSampleRate      = "topology.trace.sample.rate"
	keyShowTuples           = "topology.show.tuples"
	keyMaxOpenTries         = "topology.restart.max.open.tries"
	keyMaxRestartBackoff    = "topology.restart.max.backoff.secs"
	keySinkBatchSize        = "topology.sink.batch.size"
	keySinkLinger           = "topology.sink.linger.millis"
	keyMaxOutage            = "topology.max.outage.secs"
	keyGuarantee            = "topology.guarantee"
	keyStateURL             = "topology.state.url"
	keyStateShared          = "topology.state.shared"
	keyStateEndpoint        = "topology.state.s3.endpoint"
	keyStateRegion          = "topology.state.s3.region"
	keyCheckpointEvery      = "topology.state.checkpoint.interval.ms"
	keyCheckpointsKept      = "topology.state.checkpoints.kept"
	keyDiscardState         = "topology.state.discard"
	keyWorkers              = "topology.workers"
	keyPool                 = "topology.pool"
	keyWorkerCPUs           = "topology.worker.max.cpus"
	keyWorkerMemoryMB       = "topology.worker.max.memory.mb"
	keySecrets              = "topology.secrets"
)

type key struct {
	name      string
	narrowest Scope
	fallback  any
	value     value
}

const (
	mostTuples = 1 << 24
	mostBytes  = 1 << 30
)

var keys = []key{
	{keyMessageTimeout, TopologyScope, 30, duration{func(c *Config) *time.Duration { return &c.MessageTimeout }, time.Second, 10 * time.Millisecond}},
	{keyAckers, TopologyScope, AckerPerWorker, count{func(c *Config) *int { return &c.Ackers }, AckerPerWorker, 1024}},
	{keyMaxSpoutPending, ComponentScope, 0, count{func(c *Config) *int { return &c.MaxSpoutPending }, 0, mostTuples}},
	{keyMaxSpoutWaitingBytes, ComponentScope, 64 << 20, count{func(c *Config) *int { return &c.MaxSpoutWaitingBytes }, 1, mostBytes}},
	{keyMaxHeldTuples, ComponentScope, 65536, count{func(c *Config) *int { return &c.MaxHeldTuples }, 1, mostTuples}},
	{keyMaxHeldBytes, ComponentScope, 64 << 20, count{func(c *Config) *int { return &c.MaxHeldBytes }, 1, mostBytes}},
	{keyTickEvery, ComponentScope, 0, duration{func(c *Config) *time.Duration { return &c.TickEvery }, time.Second, 0}},
	{keyDebug, ComponentScope, false, flag(func(c *Config) *bool { return &c.Debug })},
	{keySerializeLocalEdges, ComponentScope, false, flag(func(c *Config) *bool { return &c.SerializeLocalEdges })},

	{keyBatchSize, ComponentScope, 1024, count{func(c *Config) *int { return &c.BatchSize }, 1, 65536}},
	{keyFlushInterval, ComponentScope, 1, duration{func(c *Config) *time.Duration { return &c.FlushInterval }, time.Millisecond, 100 * time.Microsecond}},
	{keyCreditTuples, ComponentScope, 8192, count{func(c *Config) *int { return &c.CreditTuples }, 1, mostTuples}},
	{keyCreditBytes, ComponentScope, 1 << 20, count{func(c *Config) *int { return &c.CreditBytes }, 1, mostBytes}},

	{keyMaxTries, ComponentScope, 5, count{func(c *Config) *int { return &c.MaxTries }, 1, 1_000_000}},
	{keyRetryBackoff, ComponentScope, 100, duration{func(c *Config) *time.Duration { return &c.RetryBackoff }, time.Millisecond, time.Millisecond}},
	{keyMaxRetryBackoff, ComponentScope, 10, duration{func(c *Config) *time.Duration { return &c.MaxRetryBackoff }, time.Second, time.Millisecond}},

	{keyMaxDeadLetterBytes, ComponentScope, 256 << 20, count{func(c *Config) *int { return &c.MaxDeadLetterBytes }, 1, mostBytes}},
	{keyDeadLettersOnly, TopologyScope, false, flag(func(c *Config) *bool { return &c.DeadLettersOnly })},
	{keyDeadLetterURL, TopologyScope, "", storeURL(func(c *Config) *string { return &c.DeadLetterURL })},
	{"dead.letters.dir", ProcessScope, "", freeText(func(c *Config) *string { return &c.DeadLetterDir })},

	{keySubprocessTimeout, ComponentScope, 30, duration{func(c *Config) *time.Duration { return &c.SubprocessTimeout }, time.Second, 100 * time.Millisecond}},
	{keyMaxOpenTries, ComponentScope, 8, count{func(c *Config) *int { return &c.MaxOpenTries }, 1, 1_000_000}},
	{keyMaxRestartBackoff, ComponentScope, 5, duration{func(c *Config) *time.Duration { return &c.MaxRestartBackoff }, time.Second, time.Millisecond}},

	{keySinkBatchSize, ComponentScope, 500, count{func(c *Config) *int { return &c.SinkBatchSize }, 1, mostTuples}},
	{keySinkLinger, ComponentScope, 0, duration{func(c *Config) *time.Duration { return &c.SinkLinger }, time.Millisecond, 0}},
	{keyMaxOutage, ComponentScope, 900, duration{func(c *Config) *time.Duration { return &c.MaxOutage }, time.Second, time.Millisecond}},

	{keyGuarantee, TopologyScope, AtLeastOnce, choice{func(c *Config) *string { return &c.Guarantee }, []string{AtMostOnce, AtLeastOnce, ExactlyOnce}}},
	{keyStateURL, TopologyScope, "", storeURL(func(c *Config) *string { return &c.StateURL })},
	{keyStateShared, TopologyScope, false, flag(func(c *Config) *bool { return &c.StateShared })},
	{keyStateEndpoint, TopologyScope, "", endpoint{func(c *Config) *string { return &c.StateEndpoint }, "http://localhost:9000", "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"}},
	{keyStateRegion, TopologyScope, "", freeText(func(c *Config) *string { return &c.StateRegion })},
	{keyCheckpointEvery, TopologyScope, 1000, duration{func(c *Config) *time.Duration { return &c.CheckpointEvery }, time.Millisecond, 10 * time.Millisecond}},
	{keyCheckpointsKept, TopologyScope, 3, count{func(c *Config) *int { return &c.CheckpointsKept }, 2, 1000}},
	{keyDiscardState, TopologyScope, "", words(func(c *Config) *[]string { return &c.DiscardState })},

	{keyWorkers, TopologyScope, 1, count{func(c *Config) *int { return &c.Workers }, 1, 256}},
	{keyPool, TopologyScope, "default", word(func(c *Config) *string { return &c.Pool })},
	{keyWorkerCPUs, TopologyScope, 0, count{func(c *Config) *int { return &c.WorkerCPUs }, 0, 4096}},
	{keyWorkerMemoryMB, TopologyScope, 0, count{func(c *Config) *int { return &c.WorkerMemoryMB }, 0, mostTuples}},
	{keySecrets, TopologyScope, "", words(func(c *Config) *[]string { return &c.Secrets })},

	{"security.ca.file", ProcessScope, "", freeText(func(c *Config) *string { return &c.Security.CAFile })},
	{"security.cert.file", ProcessScope, "", freeText(func(c *Config) *string { return &c.Security.CertFile })},
	{"security.key.file", ProcessScope, "", freeText(func(c *Config) *string { return &c.Security.KeyFile })},
	{"security.consul.tls", ProcessScope, false, flag(func(c *Config) *bool { return &c.Security.ConsulTLS })},
	{"security.consul.ca.file", ProcessScope, "", freeText(func(c *Config) *string { return &c.Security.ConsulCAFile })},
	{"security.consul.token.file", ProcessScope, "", freeText(func(c *Config) *string { return &c.Security.ConsulTokenFile })},
	{"supervisor.worker.timeout.secs", ProcessScope, 10, duration{func(c *Config) *time.Duration { return &c.HungWorkerAfter }, time.Second, 2 * time.Second}},
	{"nimbus.snapshot.every.records", ProcessScope, 5000, count{func(c *Config) *int { return &c.SnapshotEvery }, 2, 50_000}},

	{keyTraceSampleRate, ComponentScope, "auto", sampleRate{}},
	{keyShowTuples, TopologyScope, true, flag(func(c *Config) *bool { return &c.ShowTuples })},
	{"otel.exporter.otlp.endpoint", ProcessScope, "", endpoint{func(c *Config) *string { return &c.OTel.Endpoint }, "http://localhost:4318", "use otel.exporter.otlp.headers.file"}},
	{"otel.exporter.otlp.protocol", ProcessScope, "http/protobuf", choice{func(c *Config) *string { return &c.OTel.Protocol }, []string{"http/protobuf", "grpc"}}},
	{"otel.exporter.otlp.headers.file", ProcessScope, "", freeText(func(c *Config) *string { return &c.OTel.HeadersFile })},
	{"otel.service.name", ProcessScope, "", freeText(func(c *Config) *string { return &c.OTel.ServiceName })},
	{"otel.sdk.disabled", ProcessScope, false, flag(func(c *Config) *bool { return &c.OTel.Disabled })},
	{"ui.insecure", ProcessScope, false, flag(func(c *Config) *bool { return &c.UIInsecure })},
	{"ui.address", ProcessScope, "", freeText(func(c *Config) *string { return &c.UIAddress })},

	{"log.level", ProcessScope, "info", logLevel{}},
	{"log.format", ProcessScope, "text", choice{func(c *Config) *string { return &c.LogFormat }, []string{"text", "json"}}},
}

func keyNames() []string {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	return names
}

func lookup(name string) (key, error) {
	for _, k := range keys {
		if k.name == name {
			return k, nil
		}
	}
	if meant := suggest(name); meant != "" {
		return key{}, fmt.Errorf("unknown key %q; did you mean %s?", name, meant)
	}
	return key{}, fmt.Errorf("unknown key %q; `gale config` lists the keys", name)
}

// suggest returns the key that name is a typo or a unique part of, if there is one.
func suggest(name string) string {
	var containing []string
	for _, k := range keys {
		if strings.Contains(k.name, strings.ToLower(name)) {
			containing = append(containing, k.name)
		}
	}
	if len(containing) == 1 {
		return containing[0]
	}
	nearest, edits := spelling.Nearest(name, keyNames())
	if own := strings.TrimPrefix(nearest, "topology."); edits <= max(2, len(own)/2) {
		return nearest
	}
	return ""
}
