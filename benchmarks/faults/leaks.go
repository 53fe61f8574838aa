package main

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

// A gauge is read after each round, when the cluster is stable. It shows a leak if it exceeds twice its maximum of the
// first rounds by more than the slack for its unit.
const firstRounds = 10

// The files of state on disk pile up for many rounds between two compactions.
var slack = map[string]float64{"MB": 32, "open files": 64, "files": 256}

// leakError reports a process or a folder that should be gone.
type leakError struct{ error }

// workerProcesses finds workers by their working folders, and so also those that the cluster no longer knows.
func (r *rig) workerProcesses() (pids []int) {
	entries, _ := os.ReadDir("/proc")
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		dir, _ := os.Readlink(filepath.Join("/proc", e.Name(), "cwd"))
		if strings.HasPrefix(dir, r.Dir+"/") && strings.Contains(dir, "/workers/") {
			pids = append(pids, pid)
		}
	}
	return pids
}

// checkWorkerCount fails unless there are exactly that many worker processes and worker folders.
func (r *rig) checkWorkerCount(workers int) error {
	folders, _ := filepath.Glob(filepath.Join(r.Dir, "*", "workers", "*"))
	if pids := r.workerProcesses(); len(pids) != workers || len(folders) != workers {
		return leakError{fmt.Errorf("there should be %d workers, and there are the processes %v and the folders %v",
			workers, pids, folders)}
	}
	return nil
}

// gauges has the maximum of each gauge, in the first rounds and in all rounds.
type gauges struct{ early, peaks map[string]float64 }

func (g *gauges) record(round int, value float64, what, unit string) {
	name := what + ": " + unit
	g.peaks[name] = max(g.peaks[name], value)
	if round < firstRounds {
		g.early[name] = g.peaks[name]
	}
}

func (g *gauges) measure(r *rig, round int) {
	process := func(what string, pid int) {
		if u, err := clustertest.UsageOf(pid); err == nil {
			g.record(round, u.PrivateMB, what, "MB")
			g.record(round, float64(u.OpenFiles), what, "open files")
		}
	}
	for _, d := range r.nimbuses {
		process("nimbus", d.PID())
		g.record(round, countFiles(d.Data), "nimbus", "files")
	}
	for _, d := range r.supervisors {
		process("supervisor", d.PID())
		g.record(round, countFiles(d.Data), "supervisor", "files")
	}
	for _, pid := range r.workerProcesses() {
		process("worker", pid)
	}
	g.record(round, countFiles(r.load.path("state")), "state", "files")
}

func (g *gauges) leaks() (found []string) {
	for _, name := range slices.Sorted(maps.Keys(g.peaks)) {
		_, unit, _ := strings.Cut(name, ": ")
		if g.peaks[name] > 2*g.early[name]+slack[unit] {
			found = append(found, fmt.Sprintf("%s grew from %.0f to %.0f", name, g.early[name], g.peaks[name]))
		}
	}
	return found
}

func countFiles(dir string) (count float64) {
	_ = filepath.WalkDir(dir, func(string, fs.DirEntry, error) error { // files come and go meanwhile
		count++
		return nil
	})
	return count
}
