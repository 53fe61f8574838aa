package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"time"
)

const (
	lookEvery = 10 * time.Millisecond
	// feedAfter puts the end of paced input halfway between two checkpoints. Close to one, chance would decide whether
	// a run takes a second longer.
	feedAfter = 500 * time.Millisecond
	// fillWithin bounds the wait for the records that build up the state.
	fillWithin = 2 * time.Minute
)

// outcome is what one run did with its measured records.
type outcome struct {
	// Committed is how many of the Good records are in the output.
	Good      int `json:"good"`
	Committed int `json:"committed"`
	Bad       int `json:"bad"`
	findings
	Rollbacks int `json:"rollbacks"`
	Calls     int `json:"calls"`
	// Troubled counts the calls that failed or were slow.
	Troubled int `json:"troubled_calls"`
	// Seconds is the time until the last good record was committed, or else until the run was given up.
	Seconds    float64 `json:"seconds"`
	CPUSeconds float64 `json:"cpu_seconds"`
	// LongestGapSeconds is the longest time in which the output did not grow.
	LongestGapSeconds float64 `json:"longest_gap_seconds"`
}

func (o outcome) complete() bool { return o.Committed == o.Good }

// jobRun feeds a job and follows its output, from outside its process so that neither counts as the job's CPU.
type jobRun struct {
	job
	dir string
	// patience is how long the output is awaited after the end of the input.
	patience time.Duration
	process  *process
	// server is that of the http bolt, or nil.
	server *service
	output *os.File
	buffer []byte
	// lines counts those of the output so far.
	lines int
}

// runJob returns an error if the output or the dead letters are wrong, and then keeps the run's folder.
func runJob(j job, patience time.Duration) (outcome, error) {
	dir, err := os.MkdirTemp("", "gale-errors-")
	if err != nil {
		return outcome{}, err
	}
	r := &jobRun{job: j, dir: dir, patience: patience, buffer: make([]byte, 1<<20)}
	o, err := r.run()
	if err != nil {
		return o, fmt.Errorf("%w; the log and the output are in %s", err, dir)
	}
	return o, os.RemoveAll(dir)
}

func (r *jobRun) path(name string) string { return filepath.Join(r.dir, name) }

func (r *jobRun) run() (o outcome, err error) {
	argument, waiting := jobArgument{Job: r.job}, r.Filling
	if r.Bolt == httpBolt {
		r.server = newService(r.Trouble)
		listening := httptest.NewServer(r.server)
		defer listening.Close()
		argument.URL = listening.URL
	}
	if r.Rate == 0 {
		waiting = r.end()
	}
	if err := r.appendRecords(r.path(inputFile), 0, waiting); err != nil {
		return o, err
	}
	r.output, err = os.OpenFile(r.path(outputFile), os.O_RDONLY|os.O_CREATE, 0o600)
	if err != nil {
		return o, err
	}
	defer r.output.Close()
	r.process, err = startProcess(r.dir, argument)
	if err != nil {
		return o, err
	}
	defer r.process.stop()

	o, err = r.measure()
	if err == nil && o.complete() {
		err = r.finish(o)
	}
	if err != nil {
		return o, err
	}
	r.process.stop()
	o.findings, err = check(r.job, r.dir, o.complete())
	return o, err
}

func (r *jobRun) measure() (o outcome, err error) {
	if err := r.awaitLines(r.Filling, fillWithin); err != nil {
		return o, fmt.Errorf("filling the state: %w", err)
	}
	before, err := r.read()
	if err != nil {
		return o, err
	}
	if r.Rate == 0 { // a backlog is under way before the job can answer
		before = reading{}
	}
	o.Bad = r.badRecords()
	o.Good = r.Records - o.Bad
	if err := r.feedAndFollow(&o); err != nil {
		return o, err
	}
	after, err := r.read()
	o.CPUSeconds, o.Rollbacks = (after.CPU - before.CPU).Seconds(), after.Rollbacks-before.Rollbacks
	o.Calls, o.Troubled = after.Calls-before.Calls, after.Troubled-before.Troubled
	return o, err
}

func (r *jobRun) read() (reading, error) {
	totals, err := r.process.ask(readCommand)
	if r.server != nil {
		totals.Calls, totals.Troubled = r.server.counts()
	}
	return totals, err
}

// feedAndFollow returns when all good records are committed, or its patience is at an end.
func (r *jobRun) feedAndFollow(o *outcome) error {
	fed := r.end()
	if r.Rate > 0 {
		fed = r.Filling
		time.Sleep(feedAfter)
	}
	began := time.Now()
	lastFed, lastCommit := began, began
	for o.Committed < o.Good && time.Since(lastFed) < r.patience {
		time.Sleep(lookEvery)
		now := time.Now()
		if due := r.dueAfter(now.Sub(began)); due > fed {
			if err := r.appendRecords(r.path(inputFile), fed, due); err != nil {
				return err
			}
			fed, lastFed = due, now
		}
		if err := r.countLines(); err != nil {
			return err
		}
		o.Seconds = now.Sub(began).Seconds()
		o.LongestGapSeconds = max(o.LongestGapSeconds, now.Sub(lastCommit).Seconds())
		if committed := r.lines - r.Filling; committed > o.Committed {
			o.Committed, lastCommit = committed, now
		}
	}
	return nil
}

// finish ends a topology that has committed every good record.
func (r *jobRun) finish(o outcome) error {
	if r.hasProbe() {
		if _, err := r.process.ask(mendCommand); err != nil {
			return err
		}
		if err := r.appendRecords(r.path(inputFile), r.end(), r.end()+1); err != nil {
			return err
		}
		if err := r.awaitLines(r.lines+1, r.patience); err != nil {
			return fmt.Errorf("reading the count of the bad records' key: %w", err)
		}
	}
	last, err := r.process.ask(drainCommand)
	// A run that has left dead letters ends with an error that says so.
	if last.Error != "" && o.Bad == 0 {
		return errors.New(last.Error)
	}
	return err
}

func (r *jobRun) awaitLines(lines int, within time.Duration) error {
	for began := time.Now(); r.lines < lines; {
		if time.Since(began) > within {
			return fmt.Errorf("the output has %d of %d lines after %v", r.lines, lines, within)
		}
		time.Sleep(lookEvery)
		if err := r.countLines(); err != nil {
			return err
		}
	}
	return nil
}

// countLines reads what is new in the output, which under exactly-once is only what has been committed.
func (r *jobRun) countLines() error {
	for {
		size, err := r.output.Read(r.buffer)
		r.lines += bytes.Count(r.buffer[:size], []byte("\n"))
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}
