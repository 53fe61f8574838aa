package main

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gale-stream/gale/benchmarks/internal/meter"
	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

const dedupeTopology = `
config:
  topology.guarantee: exactly-once
  topology.worker.max.memory.mb: %d
spouts:
  - {id: events, type: file, with: {paths: [events.jsonl]}}
bolts:
  - {id: first, type: dedupe, with: {by: [id]}}
  - {id: out, type: file, with: {path: unique.jsonl}}
streams:
  - {from: events, to: first}
  - {from: first, to: out}
`

const eventFormat = `{"id":"event-%d"}` + "\n"

// measureDedupe runs the YAML bolt on a file in which every fifth event repeats a random earlier one.
func (b benchmark) measureDedupe() ([]figure, error) {
	keys, dir := b.Keys*2/5, filepath.Join(b.Dir, "dedupe")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	gale, err := clustertest.BuildGale(dir)
	if err != nil {
		return nil, err
	}
	definition := fmt.Appendf(nil, dedupeTopology, b.MemoryMB/2)
	err = os.WriteFile(filepath.Join(dir, "dedupe.yaml"), definition, 0o600)
	if err = errors.Join(err, writeEvents(filepath.Join(dir, "events.jsonl"), keys)); err != nil {
		return nil, err
	}

	run := exec.Command(gale, "run", "dedupe.yaml", "--state", "state")
	run.Dir = dir
	began := time.Now()
	if log, err := run.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w\n%s", err, log)
	}
	figures := []figure{
		{"per_sec", float64(keys) * 1.25 / time.Since(began).Seconds()},
		{"peak_mb", meter.ChildPeakMB(run.ProcessState)},
	}
	return figures, checkUnique(filepath.Join(dir, "unique.jsonl"), keys)
}

func writeEvents(path string, keys int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out, random := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 1))
	for id := range keys {
		fmt.Fprintf(out, eventFormat, id)
		if id%4 == 3 {
			fmt.Fprintf(out, eventFormat, random.IntN(id))
		}
	}
	return errors.Join(out.Flush(), file.Close())
}

// checkUnique checks that a file has each of the events exactly once.
func checkUnique(path string, keys int) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	seen, count := make([]bool, keys), 0
	lines := bufio.NewScanner(file)
	for ; lines.Scan(); count++ {
		var id int
		if _, err := fmt.Sscanf(lines.Text()+"\n", eventFormat, &id); err != nil || id >= keys || seen[id] {
			return fmt.Errorf("the line %s is wrong, or repeated", lines.Text())
		}
		seen[id] = true
	}
	if count != keys {
		return errors.Join(lines.Err(), fmt.Errorf("the output has %d events, and should have %d", count, keys))
	}
	return nil
}
