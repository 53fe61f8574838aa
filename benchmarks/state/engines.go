package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gale-stream/gale/benchmarks/internal/command"
	"github.com/gale-stream/gale/benchmarks/internal/flink"
	"github.com/gale-stream/gale/benchmarks/internal/meter"
)

func (r rates) figures() []figure {
	return []figure{{"fill_per_sec", r.Fill}, {"uniform_per_sec", r.Uniform}, {"zipf_per_sec", r.Zipf}}
}

func (b benchmark) readReport(name string, report any) error {
	text, err := os.ReadFile(filepath.Join(b.Dir, name+".json"))
	if err != nil {
		return err
	}
	return json.Unmarshal(text, report)
}

// measureGale runs all phases in one local process, and checks that its state has every key and update.
func (b benchmark) measureGale() ([]figure, error) {
	child := command.Self(childCommand, job{benchmark: b}.argument())
	child.Dir = b.Dir
	if err := child.Run(); err != nil {
		return nil, err
	}
	var r rates
	if err := b.readReport("rates", &r); err != nil {
		return nil, err
	}
	var sum totals
	for task := range tasks {
		var own totals
		if err := b.readReport(fmt.Sprint("totals-", task), &own); err != nil {
			return nil, err
		}
		sum.Keys += own.Keys
		sum.Updates += own.Updates
	}
	if want := (totals{int64(b.Keys), r.Updates}); sum != want {
		return nil, fmt.Errorf("the state has %+v, and should have %+v", sum, want)
	}
	return append(r.figures(), figure{"peak_mb", meter.ChildPeakMB(child.ProcessState)}), nil
}

// measureFlink gives RocksDB all of the memory that Gale has, and the JVM a heap besides.
func (b benchmark) measureFlink() ([]figure, error) {
	const heapMiB = 512
	if err := os.RemoveAll(b.stateDir()); err != nil { // Flink needs the disk.
		return nil, err
	}
	installation, err := flink.Find()
	if err != nil {
		return nil, err
	}
	job, err := installation.Start(flink.Spec{
		Graph:        flink.LargeState,
		Inputs:       fmt.Sprint(b.Keys, b.Phase.Nanoseconds(), tasks),
		HeapMiB:      heapMiB,
		ManagedMiB:   b.MemoryMB,
		ReplyTimeout: 2 * time.Hour,
	})
	if err != nil {
		return nil, err
	}
	defer job.Close()
	var r rates
	err = job.AwaitReport(&r)
	return r.figures(), err
}
