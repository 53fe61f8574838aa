package main

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gale-stream/gale/benchmarks/internal/command"
	"github.com/gale-stream/gale/cluster"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/state"
)

const (
	topologyName = "large-state"
	// tasks is the parallelism of both engines. A rescale raises it to three.
	tasks = 2
	// payloadBytes makes a key with its value about 100 bytes.
	payloadBytes = 80
	// pacedRate is the load on a cluster, in updates a second.
	pacedRate = 10_000
	// beatEvery is how often a task on a cluster records that it is processing tuples.
	beatEvery = 20 * time.Millisecond
)

// job is what a process of the topology needs to know.
type job struct {
	benchmark
	// Paced is set on a cluster, where the source updates keys at pacedRate until it is stopped.
	Paced bool
}

func (j job) argument() string {
	text, _ := json.Marshal(j) // It has only numbers and strings.
	return string(text)
}

func runJob(argument string) error {
	var j job
	if err := json.Unmarshal([]byte(argument), &j); err != nil {
		return err
	}
	return command.WithCPUProfile(j.Profile, func() error {
		cluster.Main(topologyName, j.define)
		return nil
	})
}

func (j job) define(b *topology.Builder) {
	b.Configure(config.Guarantee(config.ExactlyOnce), config.StateURL(j.stateDir()), config.StateShared(true),
		config.WorkerMemoryMB(j.MemoryMB))
	keys := topology.AddSource(b, "keys", func() *keySource { return &keySource{job: j} })
	topology.AddBolt(b, "count", func() *counter { return &counter{job: j} }, keys.Fields()).Parallelism(tasks)
}

func (b benchmark) stateDir() string { return filepath.Join(b.Dir, "state") }

func (b benchmark) writeReport(name string, report any) error {
	text, err := json.Marshal(report)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(b.Dir, name+".json"), text, 0o600)
}

// rates are the updates a second in each phase of a run, and their total. Flink's job reports the same.
type rates struct {
	Fill, Uniform, Zipf float64
	Updates             int64
}

// The phases of a run. Each measured phase follows one of half its length that warms the caches.
const (
	filling = iota
	warmingUniform
	uniform
	warmingZipf
	zipf
	finished
)

// keySource emits each key once, then random keys from a uniform distribution, and then from Zipf's.
type keySource struct {
	job
	position state.PerTask[int64]
	read     int64
	random   *rand.Rand

	phase      int
	phaseBegan time.Time
	readBefore int64
	rates      rates
}

func (s *keySource) State() state.Parts { return state.Parts{"position": &s.position} }

func (s *keySource) Open(*topology.Task) error {
	for _, read := range s.position.Inherited() {
		s.read = read
	}
	s.random = rand.New(rand.NewPCG(uint64(s.read), 1))
	s.phaseBegan, s.readBefore = time.Now(), s.read
	return nil
}

func (s *keySource) Snapshot() error {
	s.position.Set(s.read)
	return nil
}

func (s *keySource) Read() (string, int64, error) {
	if s.Paced && s.read >= int64(s.Keys) {
		if s.read%100 == 0 {
			time.Sleep(100 * time.Second / pacedRate)
		}
		s.phase = uniform
	} else if s.read%256 == 0 || s.read == int64(s.Keys) {
		if err := s.advancePhase(); err != nil {
			return "", 0, err
		}
	}

	var rank int64
	switch s.phase {
	case filling:
		rank = s.read
	case warmingUniform, uniform:
		rank = s.random.Int64N(int64(s.Keys))
	case warmingZipf, zipf: // The chance of a rank is inversely proportional to it.
		rank = int64(math.Pow(float64(s.Keys), s.random.Float64())) - 1
	default:
		return "", 0, topology.ErrFinished
	}
	s.read++

	const prime = 1_000_000_007 // This scatters the keys.
	var buffer [16]byte
	return string(strconv.AppendInt(append(buffer[:0], "user-"...), 1e9+rank*prime%int64(s.Keys), 10)), s.read, nil
}

// advancePhase begins the next phase if the current one is over.
func (s *keySource) advancePhase() error {
	elapsed := time.Since(s.phaseBegan)
	rate := float64(s.read-s.readBefore) / elapsed.Seconds()
	switch {
	case s.phase == filling && s.read >= int64(s.Keys):
		s.rates.Fill = rate
	case s.phase == warmingUniform && elapsed >= s.Phase/2:
	case s.phase == uniform && elapsed >= s.Phase:
		s.rates.Uniform = rate
	case s.phase == warmingZipf && elapsed >= s.Phase/2:
	case s.phase == zipf && elapsed >= s.Phase:
		s.rates.Zipf, s.rates.Updates = rate, s.read
		if err := s.writeReport("rates", s.rates); err != nil {
			return err
		}
	default:
		return nil
	}
	s.phase++
	s.phaseBegan, s.readBefore = time.Now(), s.read
	return nil
}

// account is the value of a key. Its payload is random, so that compression helps neither engine.
type account struct {
	Updates int64
	Payload string
}

// totals is what one task's state has at the end.
type totals struct{ Keys, Updates int64 }

// counter counts each key's updates.
type counter struct {
	job
	accounts state.Map[string, account]
	task     int
	// beats gets a line with the time every beatEvery while tuples arrive. It is nil in a local run.
	beats    *os.File
	lastBeat time.Time
}

func (c *counter) State() state.Parts { return state.Parts{"accounts": &c.accounts} }

func (c *counter) Open(task *topology.Task) (err error) {
	c.task = task.Index()
	if c.Paced {
		if share := c.Keys / task.Count(); c.accounts.Len() < share/2 {
			return topology.Permanent(fmt.Errorf("only %d of about %d keys were restored", c.accounts.Len(), share))
		}
		c.beats, err = os.OpenFile(c.beatsPath(c.task), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	}
	return err
}

func (b benchmark) beatsPath(task int) string {
	return filepath.Join(b.Dir, fmt.Sprint("beats-", task))
}

func (c *counter) Execute(key string, _ *topology.Emitter[topology.None]) (err error) {
	a, known := c.accounts.Get(key)
	if !known {
		payload := make([]byte, 0, payloadBytes)
		for len(payload) < payloadBytes {
			payload = binary.LittleEndian.AppendUint64(payload, rand.Uint64()&0x7f7f7f7f7f7f7f7f)
		}
		a.Payload = string(payload)
	}
	a.Updates++
	c.accounts.Put(key, a)

	if c.beats != nil && time.Since(c.lastBeat) >= beatEvery {
		c.lastBeat = time.Now()
		_, err = fmt.Fprintln(c.beats, c.lastBeat.UnixNano())
	}
	return err
}

func (c *counter) Finish(*topology.Emitter[topology.None]) error {
	var sum totals
	for _, a := range c.accounts.PeekAll() {
		sum.Keys++
		sum.Updates += a.Updates
	}
	return c.writeReport(fmt.Sprint("totals-", c.task), sum)
}

func (c *counter) Close() error {
	if c.beats == nil {
		return nil
	}
	return c.beats.Close()
}
