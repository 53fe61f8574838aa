// Package config holds Gale's settings and the rules for layering them.
//
// In order of increasing precedence, a value comes from the defaults, gale.yaml,
// a GALE_* variable, the topology, the component's own Config method, and the
// builder's Configure call for that component. A key has Storm's name if Storm
// has the same setting.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"time"
)

// Config is a complete set of settings. Each field that a topology may set has
// an [Option] of the same name that describes it.
type Config struct {
	MessageTimeout       time.Duration
	Ackers               int
	MaxSpoutPending      int
	MaxSpoutWaitingBytes int
	MaxHeldTuples        int
	MaxHeldBytes         int
	TickEvery            time.Duration
	Debug                bool
	SerializeLocalEdges  bool

	BatchSize     int
	FlushInterval time.Duration
	CreditTuples  int
	CreditBytes   int

	MaxTries        int
	RetryBackoff    time.Duration
	MaxRetryBackoff time.Duration

	MaxDeadLetterBytes int
	DeadLettersOnly    bool
	DeadLetterURL      string

	MaxOpenTries      int
	MaxRestartBackoff time.Duration

	SinkBatchSize int
	SinkLinger    time.Duration
	MaxOutage     time.Duration

	TraceSampleRate float64
	ShowTuples      bool

	Guarantee       string
	StateURL        string
	StateShared     bool
	StateEndpoint   string
	StateRegion     string
	CheckpointEvery time.Duration
	CheckpointsKept int
	StateCachedKeys int
	DiscardState    []string

	SubprocessTimeout time.Duration
	// Custom holds the program's own settings. It must not be changed.
	Custom map[string]any

	// These take effect on a cluster.
	Workers        int
	Pool           string
	WorkerCPUs     int
	WorkerMemoryMB int
	Secrets        []string

	// These are read by the daemons and their clients.
	Security        Security
	HungWorkerAfter time.Duration
	SnapshotEvery   int

	// These apply to the whole process, so a topology cannot set them.
	DeadLetterDir string
	UIInsecure    bool
	UIAddress     string
	OTel          OTel
	LogLevel      slog.Level
	LogFormat     string

	// origins records where each key that does not have its default was set.
	origins map[string]string
}

// Security names the files that secure the API, the links between workers and Consul.
type Security struct {
	// CAFile verifies the other side. With CertFile and KeyFile, the API uses TLS and links use mutual TLS.
	CAFile, CertFile, KeyFile string
	// ConsulTLS uses the same files to connect to Consul. ConsulCAFile, if set, replaces CAFile for that.
	ConsulTLS       bool
	ConsulCAFile    string
	ConsulTokenFile string
}

// OTel configures the export of traces and metrics. The standard OTEL_* variables take precedence over it.
type OTel struct {
	// Endpoint is a collector's base URL. If neither it nor a variable sets one, nothing is exported.
	Endpoint, Protocol string
	// HeadersFile names a file with one name=value header on each line.
	HeadersFile string
	ServiceName string
	Disabled    bool
}

// The values of Guarantee.
const (
	AtMostOnce  = "at-most-once"
	AtLeastOnce = "at-least-once"
	ExactlyOnce = "exactly-once"
)

// AutoSampleRate is the default of TraceSampleRate: about ten trees a second from each spout, and as many retries.
const AutoSampleRate = -1

// SecretVariable returns the name of the variable that holds a secret's value.
func SecretVariable(secret string) string {
	return variableOf("secret." + strings.ReplaceAll(secret, "-", "_"))
}

// AckerPerWorker is the default of Ackers: one acker in each worker.
const AckerPerWorker = -1

// Defaults returns the settings that apply when nothing is configured.
func Defaults() Config {
	var c Config
	for _, k := range keys {
		if err := k.value.set(&c, k.defaultValue); err != nil {
			panic(fmt.Sprintf("config: the default of %s: %v", k.name, err))
		}
	}
	return c
}

// Scope is the level at which an option is set. It determines which keys are allowed.
type Scope int

// The scopes, from widest to narrowest.
const (
	ProcessScope Scope = iota
	TopologyScope
	ComponentScope
)

// With returns a copy of c with the options applied. origin names their source in errors and in [Config.Settings].
// The error reports every invalid option, and the valid ones are applied all the same.
func (c Config) With(scope Scope, origin string, options ...Option) (Config, error) {
	origins := map[string]string{}
	maps.Copy(origins, c.origins)
	c.origins = origins

	var errs []error
	for _, o := range options {
		if err := c.apply(scope, o); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", origin, err))
		} else if o.value != nil && !o.custom {
			c.origins[o.key] = cmp.Or(o.origin, origin)
		}
	}
	return c, errors.Join(errs...)
}

func (c *Config) apply(scope Scope, o Option) error {
	if o.custom {
		custom := map[string]any{}
		maps.Copy(custom, c.Custom)
		custom[o.key] = o.value
		c.Custom = custom
		return nil
	}
	k, err := lookup(o.key)
	switch {
	case err != nil:
		return err
	case scope > k.narrowestScope && k.narrowestScope == ProcessScope:
		return fmt.Errorf("a topology can set only topology.* keys; set %s in gale.yaml or as %s",
			k.name, variableOf(k.name))
	case scope > k.narrowestScope:
		return fmt.Errorf("%s applies to a whole topology and cannot be set for one component", k.name)
	case o.value == nil: // Storm's files spell "unset" as null
		return nil
	}
	if err := k.value.set(c, o.value); err != nil {
		return fmt.Errorf("%s: %w", k.name, err)
	}
	return nil
}

// Setting is one key with its current value.
type Setting struct {
	Key    string `json:"key"`
	Value  string `json:"value"`
	Origin string `json:"origin"`
}

// Settings lists every key, its value in the key's own unit, and where the value came from.
func (c Config) Settings() []Setting {
	settings := make([]Setting, len(keys))
	for i, k := range keys {
		origin, ok := c.origins[k.name]
		if !ok {
			origin = "default"
		}
		settings[i] = Setting{k.name, k.value.format(&c), origin}
	}
	return settings
}

func variableOf(key string) string {
	return variablePrefix + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}
