package config

import "time"

// Option sets one key. An invalid option is reported when the topology is built.
type Option struct {
	key    string
	value  any
	custom bool
	origin string
}

// From records where the option was written, for [Config.Settings].
func (o Option) From(origin string) Option {
	o.origin = origin
	return o
}

// Set sets a key by name, to a value as it would be written in gale.yaml.
func Set(key string, value any) Option { return Option{key: key, value: value} }

// Custom sets a key that the program defines. Gale only passes it on: to Go components in [Config.Custom], and to
// components in other languages in their configuration.
func Custom(key string, value any) Option { return Option{key: key, value: value, custom: true} }

// MessageTimeout is how long a tuple tree may stay open before it fails.
// Time in the queue of a bolt that is making progress does not count.
func MessageTimeout(d time.Duration) Option { return Set(keyMessageTimeout, d) }

// Ackers is the number of acker shards. Zero turns tracking off.
func Ackers(n int) Option { return Set(keyAckers, n) }

// MaxSpoutPending limits how many open tuple trees a spout task may have.
// Zero, the default, lets the limit adapt to the speed of the bolts.
func MaxSpoutPending(n int) Option { return Set(keyMaxSpoutPending, n) }

// MaxSpoutWaitingBytes limits the bytes of a spout task's tuples whose trees are open only because bolts hold them.
func MaxSpoutWaitingBytes(n int) Option { return Set(keyMaxSpoutWaitingBytes, n) }

// MaxHeldTuples is how many tuples a bolt task may hold before its input is paused.
func MaxHeldTuples(n int) Option { return Set(keyMaxHeldTuples, n) }

// MaxHeldBytes is how many bytes of tuples a bolt task may hold before its input is paused.
func MaxHeldBytes(n int) Option { return Set(keyMaxHeldBytes, n) }

// TickEvery is the period of a bolt's Tick method. Zero, the default, means no ticks.
func TickEvery(d time.Duration) Option { return Set(keyTickEvery, d) }

// Debug logs every emitted tuple, contents included.
func Debug(on bool) Option { return Set(keyDebug, on) }

// SerializeLocalEdges encodes and decodes tuples even between tasks of one process.
func SerializeLocalEdges(on bool) Option { return Set(keySerializeLocalEdges, on) }

// BatchSize is the maximum number of tuples in one message between two tasks.
func BatchSize(n int) Option { return Set(keyBatchSize, n) }

// FlushInterval is how long a busy task may buffer its output and acks.
// A task that runs out of input sends them at once.
func FlushInterval(d time.Duration) Option { return Set(keyFlushInterval, d) }

// CreditTuples is how many unprocessed tuples a task may have at each receiver.
func CreditTuples(n int) Option { return Set(keyCreditTuples, n) }

// CreditBytes is how many unprocessed bytes a task may have at each receiver.
func CreditBytes(n int) Option { return Set(keyCreditBytes, n) }

// MaxTries is how many times a source or a sink tries one record before it becomes a dead letter.
func MaxTries(n int) Option { return Set(keyMaxTries, n) }

// RetryBackoff is the wait before a first retry. It doubles with each failure.
func RetryBackoff(d time.Duration) Option { return Set(keyRetryBackoff, d) }

// MaxRetryBackoff caps the wait before a retry.
func MaxRetryBackoff(d time.Duration) Option { return Set(keyMaxRetryBackoff, d) }

// MaxDeadLetterBytes caps the size of a spout's stored dead letters.
func MaxDeadLetterBytes(n int) Option { return Set(keyMaxDeadLetterBytes, n) }

// DeadLetterURL is where dead letters are stored: a folder, or s3://bucket/prefix. The topology's name replaces
// {topology} in it, or else is appended. [StateEndpoint] and [StateRegion] apply to it too.
func DeadLetterURL(url string) Option { return Set(keyDeadLetterURL, url) }

// DeadLettersOnly makes sources emit only the dead letters that are queued for replay, without opening their input.
func DeadLettersOnly(on bool) Option { return Set(keyDeadLettersOnly, on) }

// SubprocessTimeout is how long a component in another language may be unresponsive before it is restarted.
func SubprocessTimeout(d time.Duration) Option { return Set(keySubprocessTimeout, d) }

// TraceSampleRate is the share of tuple trees that are traced, from 0 to 1, or [AutoSampleRate].
func TraceSampleRate(share float64) Option { return Set(keyTraceSampleRate, share) }

// ShowTuples lets traces, failures and taps show the contents of tuples to anyone who can see the topology.
func ShowTuples(on bool) Option { return Set(keyShowTuples, on) }

// MaxOpenTries is how many times in a row a task's first Open may fail before the topology stops.
func MaxOpenTries(n int) Option { return Set(keyMaxOpenTries, n) }

// MaxRestartBackoff caps the wait before a crashed task restarts.
func MaxRestartBackoff(d time.Duration) Option { return Set(keyMaxRestartBackoff, d) }

// SinkBatchSize is the maximum number of records in one write of a sink.
func SinkBatchSize(n int) Option { return Set(keySinkBatchSize, n) }

// SinkLinger is how long a sink waits for a batch to fill.
// With zero, the default, it writes whatever arrived during the previous write.
func SinkLinger(d time.Duration) Option { return Set(keySinkLinger, d) }

// MaxOutage is how long a sink's Write, a bolt's Flush or a restarting task's Open
// may keep failing before the topology stops.
func MaxOutage(d time.Duration) Option { return Set(keyMaxOutage, d) }

// Guarantee is [AtMostOnce], [AtLeastOnce] or [ExactlyOnce].
func Guarantee(guarantee string) Option { return Set(keyGuarantee, guarantee) }

// StateURL is where checkpoints are stored: a folder, or s3://bucket/prefix. The topology's name replaces {topology}
// in it. Without a StateURL, the state of a local run lasts only for that run.
func StateURL(url string) Option { return Set(keyStateURL, url) }

// StateShared declares that every node of the cluster sees the same folder at StateURL.
func StateShared(shared bool) Option { return Set(keyStateShared, shared) }

// StateEndpoint is the URL of the S3 server that has the state, if that is not Amazon's.
func StateEndpoint(url string) Option { return Set(keyStateEndpoint, url) }

// StateRegion is the region of the bucket that has the state.
func StateRegion(region string) Option { return Set(keyStateRegion, region) }

// CheckpointEvery is the time from the start of one checkpoint to that of the next.
func CheckpointEvery(d time.Duration) Option { return Set(keyCheckpointEvery, d) }

// CheckpointsKept is how many of the latest checkpoints stay in the store.
func CheckpointsKept(n int) Option { return Set(keyCheckpointsKept, n) }

// StateCachedKeys is the most keys that each task keeps in memory for each part of its state. The others are on disk.
// With zero, only the worker's memory limits them.
func StateCachedKeys(n int) Option { return Set(keyStateCachedKeys, n) }

// DiscardState names the components whose stored state is dropped if it no longer fits the topology.
func DiscardState(components ...string) Option { return Set(keyDiscardState, components) }

// Workers is the number of processes that run the topology on a cluster.
func Workers(n int) Option { return Set(keyWorkers, n) }

// Pool names the nodes of a cluster on which the topology may run.
func Pool(name string) Option { return Set(keyPool, name) }

// WorkerCPUs is how many cores each worker reserves and may use. Zero, the default, is no limit.
func WorkerCPUs(n int) Option { return Set(keyWorkerCPUs, n) }

// WorkerMemoryMB is how much memory each worker reserves. A worker that exceeds it is restarted.
// Zero, the default, is no limit.
func WorkerMemoryMB(n int) Option { return Set(keyWorkerMemoryMB, n) }

// Secrets names the secrets that the topology's tasks may read.
func Secrets(names ...string) Option { return Set(keySecrets, names) }
