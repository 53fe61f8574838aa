package flink

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

// Graph names one of the job's graphs.
type Graph string

// The graphs. FirstTuple is Pipe with its source running from the start.
const (
	FirstTuple        Graph = "start"
	Pipe              Graph = "pipe"
	WordCount         Graph = "wordcount"
	StatefulWordCount Graph = "wordcount-state"
	SlidingCount      Graph = "window"
)

// SQL is no fixed graph, but the script that is given as the inputs. [Job.RunSQL] runs it.
const SQL Graph = "sql"

// LargeState counts updates in RocksDB, and runs to its end by itself. [Job.AwaitReport] returns its result.
const LargeState Graph = "large-state"

// defaultReplyTimeout is how long a reply may be overdue.
const defaultReplyTimeout = 2 * time.Minute

// These errors are how a job fails when its heap is too small.
var (
	ErrOutOfMemory = errors.New("out of memory")
	ErrTimeout     = errors.New("no reply in time")
)

// Spec says what to run.
type Spec struct {
	Graph Graph
	// Inputs has one input on each line. The source emits them over and over.
	Inputs string
	// LowLatency flushes the network buffers each millisecond.
	LowLatency bool
	// HeapMiB is the size of the JVM's heap. Zero means DefaultHeapMiB.
	HeapMiB int
	// ManagedMiB is the memory of RocksDB, for [LargeState].
	ManagedMiB int
	// ReplyTimeout is how long a reply may be overdue before the job is killed. Zero means two minutes.
	ReplyTimeout time.Duration
}

// Job is a JVM with a running job.
type Job struct {
	// StartedAt is when the process was started.
	StartedAt time.Time

	dir          string
	cmd          *exec.Cmd
	requests     io.WriteCloser
	replies      *json.Decoder
	replyTimeout time.Duration
	log          bytes.Buffer
}

// Start starts a job, which must be closed.
func (in Installation) Start(s Spec) (_ *Job, err error) {
	classes, err := in.compile()
	if err != nil {
		return nil, err
	}
	j := &Job{replyTimeout: cmp.Or(s.ReplyTimeout, defaultReplyTimeout)}
	j.dir, err = os.MkdirTemp("", "gale-flink-")
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			os.RemoveAll(j.dir)
		}
	}()
	settings, err := s.settings(j.dir)
	if err != nil {
		return nil, err
	}

	inputs := filepath.Join(j.dir, "inputs.txt")
	mainClass, jars := "Job", in.jar
	switch s.Graph {
	case SQL:
		mainClass, jars = "SqlJob", in.allJars()
	case LargeState:
		mainClass = "StateJob"
	}
	classPath := classes + string(os.PathListSeparator) + jars
	job := []string{"-Djava.io.tmpdir=" + j.dir, "-cp", classPath, mainClass, string(s.Graph), inputs}
	j.cmd = exec.Command(in.java(), slices.Concat(s.jvmOptions(), job, settings)...)
	j.cmd.Stderr = &j.log
	requests, inErr := j.cmd.StdinPipe()
	replies, outErr := j.cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, os.WriteFile(inputs, []byte(s.Inputs), 0o600)); err != nil {
		return nil, err
	}
	j.requests = requests
	j.replies = json.NewDecoder(replies)
	j.StartedAt = time.Now()
	return j, startProcess(j.cmd)
}

// Load is the input of one run.
type Load struct {
	// PerSecond is the offered rate, or zero for as fast as possible.
	PerSecond int
	// SampleMask chooses the inputs to time: those whose number has none of its bits.
	SampleMask int64
	// LeadIn comes before Length, and is not measured.
	LeadIn, Length time.Duration
}

// Measurement is what happened under a load.
type Measurement struct {
	Inputs                                           int64
	Elapsed, CPU                                     time.Duration
	P50Millis, P99Millis, P9999Millis, EmitP99Millis float64
}

// Run offers a load. It leaves the process suspended, so that it takes no CPU from what is measured next.
func (j *Job) Run(l Load) (m Measurement, err error) {
	_ = j.cmd.Process.Signal(syscall.SIGCONT) // If the process has exited, await reports why.
	fmt.Fprintf(j.requests, "%d %d %d %d\n", l.PerSecond, l.SampleMask, l.LeadIn, l.Length)
	if err := j.await(&m, l.LeadIn+l.Length); err != nil {
		return m, err
	}
	return m, j.cmd.Process.Signal(syscall.SIGSTOP)
}

// RunSQL runs the script of [SQL] to its end, and measures only Elapsed and CPU. It leaves the process suspended.
func (j *Job) RunSQL() (Measurement, error) { return j.Run(Load{}) }

// AwaitFirstTuple returns once a tuple has reached the last stage of [FirstTuple].
func (j *Job) AwaitFirstTuple() error { return j.await(&struct{}{}, 0) }

// AwaitReport decodes the result of [LargeState].
func (j *Job) AwaitReport(report any) error { return j.await(report, 0) }

// Totals cover all runs of a job.
type Totals struct {
	// Arrived is the sum of what the last stage holds at the end.
	Offered, Arrived, Checkpoints int64
	Process                       *os.ProcessState `json:"-"`
}

// Finish drains the job and waits for its process to end.
func (j *Job) Finish() (t Totals, err error) {
	_ = j.cmd.Process.Signal(syscall.SIGCONT) // If the process has exited, await reports why.
	j.requests.Close()
	if err := j.await(&t, 0); err != nil {
		return t, err
	}
	err = j.cmd.Wait()
	t.Process = j.cmd.ProcessState
	return t, err
}

// Close kills the process if it is still there, and removes its files.
func (j *Job) Close() {
	_, _ = j.cmd.Process.Kill(), j.cmd.Wait() // both fail if it has ended
	os.RemoveAll(j.dir)
}

// await reads a reply that should take the expected time. If none comes, it closes the job.
func (j *Job) await(reply any, expected time.Duration) error {
	timeout := expected + j.replyTimeout
	killer := time.AfterFunc(timeout, func() { _ = j.cmd.Process.Kill() })
	err := j.replies.Decode(reply)
	inTime := killer.Stop()
	if err == nil && inTime {
		return nil
	}

	j.Close()
	switch {
	case bytes.Contains(j.log.Bytes(), []byte("OutOfMemoryError")):
		err = ErrOutOfMemory
	case !inTime:
		err = fmt.Errorf("%w (%v)", ErrTimeout, timeout)
	}
	return fmt.Errorf("the Flink job failed: %w\n%s", err, &j.log)
}
