package endtoend_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gale-stream/gale/actors/testdata/poll"
	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

const probePackage = "../../testdata/probe"

// These are gaps between the probe's ids. The slow rate shows that a topology works. The fast one costs each worker a
// fifth of a core, and has tuples in flight when it drains or dies.
const slowRate, fastRate = "25ms", "5ms"

// rig is a test's cluster, with helpers that fail the test on an error.
type rig struct {
	*clustertest.Cluster
	t           *testing.T
	consul      *clustertest.Daemon
	nimbuses    []*clustertest.Daemon
	supervisors map[string]*clustertest.Daemon
	// every is the gap between the ids of each of the probe's source tasks.
	every string
	// place is the probe's state, as gale state takes it.
	place string
}

func newRig(t *testing.T, env ...string) *rig {
	if err := build(); err != nil {
		t.Fatal(err)
	}
	r := &rig{
		Cluster:     clustertest.New(t.TempDir(), gale),
		t:           t,
		supervisors: map[string]*clustertest.Daemon{},
		every:       slowRate,
		place:       "probe",
	}
	r.Env = append(append(r.Env, "GORACE=atexit_sleep_ms=0"), env...)
	t.Cleanup(func() {
		_ = filepath.WalkDir(r.Dir, func(path string, _ fs.DirEntry, _ error) error {
			if !strings.HasSuffix(path, ".log") || strings.HasSuffix(path, "consul.log") {
				return nil
			}
			log, _ := os.ReadFile(path)
			if at := strings.Index(string(log), "DATA RACE"); at >= 0 {
				t.Errorf("%s:\n%.4000s", path, log[at:])
			} else if t.Failed() {
				t.Logf("%s:\n%s", path, log[max(len(log)-3000, 0):])
			}
			return nil
		})
		r.check(r.Close())
	})
	return r
}

func (r *rig) startConsul(settings ...string) {
	binary, err := clustertest.FindConsul()
	if err != nil && os.Getenv("CI") == "" {
		r.t.Skip(err)
	}
	r.check(err)
	r.consul = r.started(r.StartConsul(binary, settings...))
}

func (r *rig) startDaemons(nimbuses int, nodes ...string) {
	for i := range nimbuses {
		r.nimbuses = append(r.nimbuses, r.started(r.StartNimbus(fmt.Sprint("nimbus", i))))
	}
	for _, name := range nodes {
		r.supervisors[name] = r.started(r.StartSupervisor(name))
	}
	r.check(r.AwaitNodes(nimbuses + len(nodes)))
}

func onConsul(t *testing.T, nimbuses int, nodes []string, env ...string) *rig {
	t.Parallel()
	r := newRig(t, env...)
	r.startConsul()
	r.startDaemons(nimbuses, nodes...)
	return r
}

func (r *rig) startDev(flags ...string) *clustertest.Daemon {
	d := r.started(r.StartDev(flags...))
	r.check(r.AwaitNodes(2))
	return d
}

func (r *rig) started(d *clustertest.Daemon, err error) *clustertest.Daemon {
	r.t.Helper()
	r.check(err)
	return d
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	poll.Until(r.t, what, condition)
}

func (r *rig) run(args ...string) string {
	r.t.Helper()
	out, err := r.Run(args...)
	r.check(err)
	return out
}

// awaitOutputOf repeats a command until it succeeds and its output contains all the parts.
func (r *rig) awaitOutputOf(args []string, parts ...string) {
	r.t.Helper()
	r.check(poll.UntilNoError(func() error {
		out, err := r.Run(args...)
		if i := slices.IndexFunc(parts, func(part string) bool {
			return !strings.Contains(out, part)
		}); err == nil && i >= 0 {
			err = fmt.Errorf("gale %v never said %q:\n%s", args, parts[i], out)
		}
		return err
	}))
}

// wantFailure runs a command that must end with this exit code and print this text.
func (r *rig) wantFailure(code int, says string, args ...string) {
	r.t.Helper()
	_, err := r.Run(args...)
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok || exit.ExitCode() != code || !strings.Contains(err.Error(), says) {
		r.t.Errorf("gale %v: got %v; want exit code %d and %q", args, err, code, says)
	}
}

func (r *rig) contains(text string, parts ...string) {
	r.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			r.t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// submitArgs returns the arguments that submit the probe with gale's flags and, after "--", its own.
func (r *rig) submitArgs(flags ...string) []string {
	if !slices.Contains(flags, "--") {
		flags = append(flags, "--")
	}
	return slices.Concat([]string{"submit", probe}, flags[:slices.Index(flags, "--")+1],
		[]string{"--dir", r.Dir, "--every", r.every}, flags[slices.Index(flags, "--")+1:])
}

func (r *rig) status() clustertest.Status {
	r.t.Helper()
	s, err := r.Status("probe")
	r.check(err)
	return s
}

func (r *rig) awaitStatus(what string, condition func(clustertest.Status) bool) (s clustertest.Status) {
	r.t.Helper()
	r.await(what, func() bool {
		var err error
		s, err = r.Status("probe")
		return err == nil && condition(s)
	})
	return s
}

func running(s clustertest.Status) bool { return s.State == "running" }

func pids(s clustertest.Status) (pids []int) {
	for _, w := range s.Workers {
		pids = append(pids, w.PID)
	}
	return pids
}

// signal sends a signal to a worker of this cluster.
func (r *rig) signal(pid int, s syscall.Signal) {
	r.t.Helper()
	if pid <= 1 {
		r.t.Fatalf("the worker has no process")
	}
	r.check(syscall.Kill(pid, s))
}

func alive(pid int) bool {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return syscall.Kill(pid, 0) == nil && !strings.Contains(string(stat), ") Z ")
}

func (r *rig) readLines(name string) []string {
	data, _ := os.ReadFile(filepath.Join(r.Dir, name))
	return slices.Collect(strings.Lines(string(data)))
}

// awaitFlow waits until both source tasks have had their oldest open ids acked, and many more.
func (r *rig) awaitFlow() {
	r.t.Helper()
	lowest := func(task int) (n int) {
		if marks := r.readLines(fmt.Sprint("acked-", task)); len(marks) > 0 {
			_, _ = fmt.Sscan(marks[len(marks)-1], &n)
		}
		return n
	}
	for task, before := range []int{lowest(0), lowest(1)} {
		r.await(fmt.Sprint("acks flow to source task ", task), func() bool { return lowest(task) > before+30 })
	}
}

// audit checks that every id that was emitted reached the sink, and returns how many came more than once.
func (r *rig) audit() (duplicates int) {
	r.t.Helper()
	sunk, emitted := map[string]bool{}, r.readLines("emitted")
	for _, line := range r.readLines("sunk") {
		id, _, _ := strings.Cut(line, " ")
		if sunk[id] {
			duplicates++
		}
		sunk[id] = true
	}
	lost := slices.DeleteFunc(slices.Clone(emitted), func(id string) bool { return sunk[strings.TrimSpace(id)] })
	if len(emitted) == 0 || len(lost) > 0 {
		r.t.Errorf("%d of %d ids never reached the sink: %q", len(lost), len(emitted), lost[:min(len(lost), 10)])
	}
	return duplicates
}

// finish kills the probe, checks that its workers are gone, and audits it.
func (r *rig) finish() (duplicates int) {
	r.t.Helper()
	r.awaitFlow()
	workers := pids(r.awaitStatus("the probe runs", running))
	r.run("kill", "probe")
	// A supervisor knows that an adopted worker has ended by its lock, which the kernel drops a moment before the
	// process.
	r.await("the workers are gone", func() bool { return !slices.ContainsFunc(workers, alive) })
	return r.audit()
}

func (r *rig) leader() *clustertest.Daemon {
	r.t.Helper()
	nodes, err := r.Nodes()
	r.check(err)
	return r.nimbuses[slices.IndexFunc(r.nimbuses, func(d *clustertest.Daemon) bool {
		return d.Address == nodes[0].Address
	})]
}
