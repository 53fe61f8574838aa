// Command probe is the topology that the cluster's tests run. It records what it does in files, which outlive its
// processes.
//
// Each source task emits ids in order, and records how far all have been acked,
// which is where its next instance begins. The sink appends each id that it gets.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gale-stream/gale/cluster"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
)

var (
	dir     = flag.String("dir", "", "the folder for the probe's files")
	count   = flag.Int("count", -1, "how many ids each source task emits, or no end")
	every   = flag.Duration("every", time.Millisecond, "the gap between a task's ids")
	label   = flag.String("label", "v1", "written beside each id")
	blob    = flag.Int("blob", 0, "bytes of padding in each tuple, or in each padded value")
	secret  = flag.String("secret", "", "a secret to use as the label")
	fault   = flag.String("fault", "", "open, hog, slow or exit")
	ballast sync.Map
)

type item struct {
	ID      string
	Padding []byte
}

func main() {
	flag.Parse()
	cluster.Main("probe", func(b *topology.Builder) {
		if *tally != "" {
			defineTally(b)
			return
		}
		if *secret != "" {
			b.Configure(config.Secrets(*secret))
		}
		ids := topology.AddSource(b, "ids", func() *source { return &source{acked: map[int]bool{}} }).Parallelism(2)
		relayed := topology.AddFunc(b, "relay", relay, ids.All()).Parallelism(1)
		spread := topology.AddFunc(b, "spread", relay, relayed.Shuffle()).Parallelism(3)
		topology.AddBolt(b, "sink", func() *sink { return &sink{} }, spread.Fields("ID")).Parallelism(3)
	})
}

func appendTo(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(*dir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
}

type source struct {
	task            *topology.Task
	emitted, ackLog *os.File
	next, low       int
	acked           map[int]bool
	due             time.Time
}

func (s *source) Open(task *topology.Task) (err error) {
	name := fmt.Sprint("acked-", task.Index())
	data, _ := os.ReadFile(filepath.Join(*dir, name))
	if lines := strings.Fields(string(data)); len(lines) > 0 {
		s.low, _ = strconv.Atoi(lines[len(lines)-1])
	}
	s.task = task
	s.next = s.low
	s.due = time.Now()
	s.ackLog, err = appendTo(name)
	if err == nil {
		s.emitted, err = appendTo("emitted")
	}
	return err
}

func (s *source) Read() (item, int, error) {
	if s.next == *count {
		return item{}, 0, topology.ErrFinished
	}
	if wait := time.Until(s.due); wait > 0 {
		s.task.WakeAfter(wait)
		return item{}, 0, topology.ErrIdle
	}
	s.due = time.Now().Add(*every)
	id := fmt.Sprintf("%d-%d", s.task.Index(), s.next)
	s.next++
	_, err := fmt.Fprintln(s.emitted, id)
	return item{id, make([]byte, *blob)}, s.next - 1, topology.Permanent(err)
}

func (s *source) Ack(position int) {
	s.acked[position] = true
	for ; s.acked[s.low]; s.low++ {
		delete(s.acked, s.low)
	}
	fmt.Fprintln(s.ackLog, s.low)
}

func relay(in item, out *topology.Emitter[item]) error {
	switch *fault {
	case "hog":
		ballast.Store(in.ID, strings.Repeat("x", 4<<20))
	case "slow":
		time.Sleep(time.Hour)
	case "exit":
		if in.ID == "0-200" {
			awaitFile("armed") // Otherwise a slow cluster might never report the first process as running.
			fmt.Fprintln(os.Stderr, "cannot bear", in.ID)
			os.Exit(3)
		}
	}
	out.Emit(in)
	return nil
}

func awaitFile(name string) {
	for ; ; time.Sleep(10 * time.Millisecond) {
		if _, err := os.Stat(filepath.Join(*dir, name)); err == nil {
			return
		}
	}
}

type sink struct {
	file  *os.File
	label string
}

func (s *sink) Open(task *topology.Task) (err error) {
	s.label = *label
	if *fault == "open" {
		return topology.Permanent(errors.New("the database refuses this version"))
	}
	if *secret != "" {
		s.label, err = task.Secret(*secret)
		if err != nil {
			return err
		}
	}
	task.Logger().Info("the sink is open", "label", *label)
	s.file, err = appendTo("sunk")
	return err
}

func (s *sink) Execute(in item, _ *topology.Emitter[topology.None]) error {
	if len(in.Padding) != *blob {
		return fmt.Errorf("%d bytes of padding arrived", len(in.Padding))
	}
	_, err := fmt.Fprintln(s.file, in.ID, s.label)
	return err
}
