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
	keyStateCachedKeys      = "topology.state.cached.keys"
	keyDiscardState         = "topology.state.discard"
	keyWorkers              = "topology.workers"
	keyPool                 = "topology.pool"
	keyWorkerCPUs           = "topology.worker.max.cpus"
	keyWorkerMemoryMB       = "topology.worker.max.memory.mb"
	keySecrets              = "topology.secrets"
)

// keySpec defines one configuration key.
type keySpec struct {
	name string
	// narrowestScope is the narrowest scope in which the key may be set.
	narrowestScope Scope
	defaultValue   any
	value          fieldValue
}

const (
	maxCount = 1 << 24
	maxBytes = 1 << 30
)

// keys lists every key: its name, its narrowest scope, its default, and the field that it sets. A countValue ends with
// its minimum and maximum, and a durationValue with its unit and minimum.
var keys = []keySpec{
	{keyMessageTimeout, TopologyScope, 30,
		durationValue{func(c *Config) *time.Duration { return &c.MessageTimeout }, time.Second, 10 * time.Millisecond}},
	{keyAckers, TopologyScope, AckerPerWorker,
		countValue{func(c *Config) *int { return &c.Ackers }, AckerPerWorker, 1024}},
	{keyMaxSpoutPending, ComponentScope, 0,
		countValue{func(c *Config) *int { return &c.MaxSpoutPending }, 0, maxCount}},
	{keyMaxSpoutWaitingBytes, ComponentScope, 64 << 20,
		countValue{func(c *Config) *int { return &c.MaxSpoutWaitingBytes }, 1, maxBytes}},
	{keyMaxHeldTuples, ComponentScope, 65536,
		countValue{func(c *Config) *int { return &c.MaxHeldTuples }, 1, maxCount}},
	{keyMaxHeldBytes, ComponentScope, 64 << 20,
		countValue{func(c *Config) *int { return &c.MaxHeldBytes }, 1, maxBytes}},
	{keyTickEvery, ComponentScope, 0,
		durationValue{func(c *Config) *time.Duration { return &c.TickEvery }, time.Second, 0}},
	{keyDebug, ComponentScope, false, boolValue(func(c *Config) *bool { return &c.Debug })},
	{keySerializeLocalEdges, ComponentScope, false, boolValue(func(c *Config) *bool { return &c.SerializeLocalEdges })},

	{keyBatchSize, ComponentScope, 1024, countValue{func(c *Config) *int { return &c.BatchSize }, 1, 65536}},
	{keyFlushInterval, ComponentScope, 1,
		durationValue{func(c *Config) *time.Duration { return &c.FlushInterval },
			time.Millisecond, 100 * time.Microsecond}},
	{keyCreditTuples, ComponentScope, 8192, countValue{func(c *Config) *int { return &c.CreditTuples }, 1, maxCount}},
	{keyCreditBytes, ComponentScope, 1 << 20, countValue{func(c *Config) *int { return &c.CreditBytes }, 1, maxBytes}},

	{keyMaxTries, ComponentScope, 5, countValue{func(c *Config) *int { return &c.MaxTries }, 1, 1_000_000}},
	{keyRetryBackoff, ComponentScope, 100,
		durationValue{func(c *Config) *time.Duration { return &c.RetryBackoff }, time.Millisecond, time.Millisecond}},
	{keyMaxRetryBackoff, ComponentScope, 10,
		durationValue{func(c *Config) *time.Duration { return &c.MaxRetryBackoff }, time.Second, time.Millisecond}},

	{keyMaxDeadLetterBytes, ComponentScope, 256 << 20,
		countValue{func(c *Config) *int { return &c.MaxDeadLetterBytes }, 1, maxBytes}},
	{keyDeadLettersOnly, TopologyScope, false, boolValue(func(c *Config) *bool { return &c.DeadLettersOnly })},
	{keyDeadLetterURL, TopologyScope, "", storeURLValue(func(c *Config) *string { return &c.DeadLetterURL })},
	{"dead.letters.dir", ProcessScope, "", stringValue(func(c *Config) *string { return &c.DeadLetterDir })},

	{keySubprocessTimeout, ComponentScope, 30,
		durationValue{func(c *Config) *time.Duration { return &c.SubprocessTimeout },
			time.Second, 100 * time.Millisecond}},
	{keyMaxOpenTries, ComponentScope, 8, countValue{func(c *Config) *int { return &c.MaxOpenTries }, 1, 1_000_000}},
	{keyMaxRestartBackoff, ComponentScope, 5,
		durationValue{func(c *Config) *time.Duration { return &c.MaxRestartBackoff }, time.Second, time.Millisecond}},

	{keySinkBatchSize, ComponentScope, 500, countValue{func(c *Config) *int { return &c.SinkBatchSize }, 1, maxCount}},
	{keySinkLinger, ComponentScope, 0,
		durationValue{func(c *Config) *time.Duration { return &c.SinkLinger }, time.Millisecond, 0}},
	{keyMaxOutage, ComponentScope, 900,
		durationValue{func(c *Config) *time.Duration { return &c.MaxOutage }, time.Second, time.Millisecond}},

	{keyGuarantee, TopologyScope, AtLeastOnce,
		enumValue{func(c *Config) *string { return &c.Guarantee }, []string{AtMostOnce, AtLeastOnce, ExactlyOnce}}},
	{keyStateURL, TopologyScope, "", storeURLValue(func(c *Config) *string { return &c.StateURL })},
	{keyStateShared, TopologyScope, false, boolValue(func(c *Config) *bool { return &c.StateShared })},
	{keyStateEndpoint, TopologyScope, "",
		endpointValue{func(c *Config) *string { return &c.StateEndpoint },
			"http://localhost:9000", "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"}},
	{keyStateRegion, TopologyScope, "", stringValue(func(c *Config) *string { return &c.StateRegion })},
	{keyCheckpointEvery, TopologyScope, 1000,
		durationValue{func(c *Config) *time.Duration { return &c.CheckpointEvery },
			time.Millisecond, 10 * time.Millisecond}},
	{keyCheckpointsKept, TopologyScope, 3, countValue{func(c *Config) *int { return &c.CheckpointsKept }, 2, 1000}},
	{keyStateCachedKeys, TopologyScope, 0, countValue{func(c *Config) *int { return &c.StateCachedKeys }, 0, maxCount}},
	{keyDiscardState, TopologyScope, "", nameListValue(func(c *Config) *[]string { return &c.DiscardState })},

	{keyWorkers, TopologyScope, 1, countValue{func(c *Config) *int { return &c.Workers }, 1, 256}},
	{keyPool, TopologyScope, "default", nameValue(func(c *Config) *string { return &c.Pool })},
	{keyWorkerCPUs, TopologyScope, 0, countValue{func(c *Config) *int { return &c.WorkerCPUs }, 0, 4096}},
	{keyWorkerMemoryMB, TopologyScope, 0, countValue{func(c *Config) *int { return &c.WorkerMemoryMB }, 0, maxCount}},
	{keySecrets, TopologyScope, "", nameListValue(func(c *Config) *[]string { return &c.Secrets })},

	{"security.ca.file", ProcessScope, "", stringValue(func(c *Config) *string { return &c.Security.CAFile })},
	{"security.cert.file", ProcessScope, "", stringValue(func(c *Config) *string { return &c.Security.CertFile })},
	{"security.key.file", ProcessScope, "", stringValue(func(c *Config) *string { return &c.Security.KeyFile })},
	{"security.consul.tls", ProcessScope, false, boolValue(func(c *Config) *bool { return &c.Security.ConsulTLS })},
	{"security.consul.ca.file", ProcessScope, "",
		stringValue(func(c *Config) *string { return &c.Security.ConsulCAFile })},
	{"security.consul.token.file", ProcessScope, "",
		stringValue(func(c *Config) *string { return &c.Security.ConsulTokenFile })},
	{"supervisor.worker.timeout.secs", ProcessScope, 10,
		durationValue{func(c *Config) *time.Duration { return &c.HungWorkerAfter }, time.Second, 2 * time.Second}},
	{"nimbus.snapshot.every.records", ProcessScope, 5000,
		countValue{func(c *Config) *int { return &c.SnapshotEvery }, 2, 50_000}},

	{keyTraceSampleRate, ComponentScope, "auto", sampleRateValue{}},
	{keyShowTuples, TopologyScope, true, boolValue(func(c *Config) *bool { return &c.ShowTuples })},
	{"otel.exporter.otlp.endpoint", ProcessScope, "",
		endpointValue{func(c *Config) *string { return &c.OTel.Endpoint },
			"http://localhost:4318", "use otel.exporter.otlp.headers.file"}},
	{"otel.exporter.otlp.protocol", ProcessScope, "http/protobuf",
		enumValue{func(c *Config) *string { return &c.OTel.Protocol }, []string{"http/protobuf", "grpc"}}},
	{"otel.exporter.otlp.headers.file", ProcessScope, "",
		stringValue(func(c *Config) *string { return &c.OTel.HeadersFile })},
	{"otel.service.name", ProcessScope, "", stringValue(func(c *Config) *string { return &c.OTel.ServiceName })},
	{"otel.sdk.disabled", ProcessScope, false, boolValue(func(c *Config) *bool { return &c.OTel.Disabled })},
	{"ui.insecure", ProcessScope, false, boolValue(func(c *Config) *bool { return &c.UIInsecure })},
	{"ui.address", ProcessScope, "", stringValue(func(c *Config) *string { return &c.UIAddress })},

	{"log.level", ProcessScope, "info", logLevelValue{}},
	{"log.format", ProcessScope, "text",
		enumValue{func(c *Config) *string { return &c.LogFormat }, []string{"text", "json"}}},
}

func keyNames() []string {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	return names
}

func lookup(name string) (keySpec, error) {
	for _, k := range keys {
		if k.name == name {
			return k, nil
		}
	}
	if suggestion := suggest(name); suggestion != "" {
		return keySpec{}, fmt.Errorf("unknown key %q; did you mean %s?", name, suggestion)
	}
	return keySpec{}, fmt.Errorf("unknown key %q; `gale config` lists the keys", name)
}

// suggest returns the key that name misspells or is a unique part of, or "" if there is none.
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
