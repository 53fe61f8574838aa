package endtoend_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

// countingArgs returns the arguments that submit the probe that counts, with values of a version and gale's flags.
func (r *rig) countingArgs(version string, flags ...string) []string {
	return r.submitArgs(slices.Concat([]string{"-c", "topology.state.checkpoint.interval.ms=100"}, flags,
		[]string{"--", "--tally", version, "--every", *gap})...)
}

func (r *rig) sharedFolder() []string {
	return []string{"-c", "topology.state.url=" + filepath.Join(r.Dir, "state", "{topology}"), "-c",
		"topology.state.shared=true"}
}

func batchesIn(dir string) []string {
	paths, _ := filepath.Glob(filepath.Join(dir, "out-*"))
	return paths
}

func (r *rig) linesIn(dir string) (lines []string) {
	for _, path := range batchesIn(dir) {
		data, err := os.ReadFile(path)
		r.check(err)
		lines = slices.AppendSeq(lines, strings.Lines(string(data)))
	}
	slices.Sort(lines)
	return lines
}

// awaitOutput waits for more batches than one checkpoint has, so that at least one is of a new checkpoint.
func (r *rig) awaitOutput() {
	r.t.Helper()
	before := len(batchesIn(r.Dir))
	r.await("output is published", func() bool { return len(batchesIn(r.Dir)) > before+6 })
}

// stateOf returns the lines of gale state show for a component.
func (r *rig) stateOf(component string, place ...string) (lines []string) {
	r.t.Helper()
	return slices.Sorted(strings.Lines(r.run(slices.Concat([]string{"state", "show", "--component", component},
		place)...)))
}

func (r *rig) positions(place ...string) map[int]int {
	r.t.Helper()
	positions := map[int]int{}
	for _, line := range r.stateOf("events", place...) {
		var entry struct{ Value map[int]int }
		r.check(json.Unmarshal([]byte(line), &entry))
		maps.Copy(positions, entry.Value)
	}
	return positions
}

func (r *rig) endInput() {
	r.t.Helper()
	r.check(os.WriteFile(filepath.Join(r.Dir, "end"), nil, 0o600))
}

func (r *rig) awaitFinish() {
	r.t.Helper()
	if s := r.awaitStatus("it finishes", func(s clustertest.Status) bool {
		return s.State == "finished"
	}); s.Failure != "" {
		r.t.Errorf("it finished with: %s", s.Failure)
	}
}

// undisturbed runs the probe in one process as far as the finished one got, and returns its output and its counts.
func (r *rig) undisturbed(version string) (lines, counts []string) {
	r.t.Helper()
	dir, positions, events := r.t.TempDir(), r.positions(r.place), 0
	ends, _ := json.Marshal(positions)
	r.run("run", probe, "--state", filepath.Join(dir, "state"), "--", "--dir", dir, "--tally", version,
		"--until", string(ends))
	lines, counts = r.linesIn(dir), r.stateOf("count", filepath.Join(dir, "state"))
	for _, n := range positions {
		events += n
	}
	if events == 0 || len(lines) != 2*events+len(counts) {
		r.t.Fatalf("an undisturbed run made %d lines of %d events and %d keys", len(lines), events, len(counts))
	}
	r.t.Logf("%d events, %d keys, %d lines", events, len(counts), len(lines))
	return lines, counts
}

func (r *rig) wantSame(what string, got, want []string) {
	r.t.Helper()
	surplus := map[string]int{}
	for _, line := range got {
		surplus[line]++
	}
	for _, line := range want {
		surplus[line]--
	}
	var differences []string
	for line, n := range surplus {
		if n != 0 {
			differences = append(differences, fmt.Sprintf("%s: %+d", strings.TrimSpace(line), n))
		}
	}
	slices.Sort(differences)
	if len(differences) > 0 {
		r.t.Errorf("%d of %d %s differ from an undisturbed run's: %q",
			len(differences), len(want), what, differences[:min(len(differences), 12)])
	}
}

// wantExactlyOnce lets the probe finish, and compares it with an undisturbed run.
func (r *rig) wantExactlyOnce(version string) {
	r.t.Helper()
	r.endInput()
	r.awaitFinish()
	r.wantUndisturbed(version)
}

func (r *rig) wantUndisturbed(version string) {
	r.t.Helper()
	lines, counts := r.undisturbed(version)
	r.wantSame("lines", r.linesIn(r.Dir), lines)
	// Keys that were not seen since a field was added lack its value.
	r.wantSame("counts", withoutLast(r.stateOf("count", r.place)), withoutLast(counts))
}

func withoutLast(counts []string) (lines []string) {
	for _, line := range counts {
		var entry struct {
			Key   string
			Value struct{ N, Sum int }
		}
		err := json.Unmarshal([]byte(line), &entry)
		lines = append(lines, fmt.Sprint(entry, err))
	}
	return lines
}
