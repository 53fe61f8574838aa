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

	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

// onDisk returns the arguments of a command that runs the probe with its state on disk. The small memory limit and the
// padding make Pebble write tables within seconds.
func (r *rig) onDisk(command string, flags ...string) []string {
	return slices.Concat([]string{command, probe, "-c", "topology.state.checkpoint.interval.ms=100",
		"-c", "topology.state.cached.keys=50", "-c", "topology.worker.max.memory.mb=200"}, flags,
		[]string{"--", "--dir", r.Dir, "--tally", "padded", "--blob", "1000", "--every", *gap})
}

// keptTables returns the tables that processes have kept under a local folder, by the names of their blobs.
func keptTables(root string) map[string]fs.FileInfo {
	tables := map[string]fs.FileInfo{}
	paths, _ := filepath.Glob(filepath.Join(root, "*", "kept", "*"))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			tables[info.Name()] = info
		}
	}
	return tables
}

func isEmpty(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return len(entries) == 0
}

func TestStateOnDiskThroughAKillAndARescale(t *testing.T) {
	temporary := t.TempDir()
	r := onConsul(t, 1, []string{"a", "b", "c"}, "TMPDIR="+temporary)
	localState := func(node string) string { return filepath.Join(r.supervisors[node].Data, "local-state") }
	r.run(r.onDisk("submit", append(r.sharedFolder(), "--workers", "2")...)...)
	workers := r.awaitStatus("it runs", running).Workers
	for _, w := range workers {
		root := filepath.Join(localState(w.Node), "probe")
		r.await("there are tables", func() bool { return len(keptTables(root)) > 1 })
	}

	// A new process links the files of the killed one, also under a new supervisor.
	r.run("deactivate", "probe")
	victim := workers[1]
	root := filepath.Join(localState(victim.Node), "probe")
	before, directories := keptTables(root), func() []string {
		paths, _ := filepath.Glob(filepath.Join(root, "*"))
		return paths
	}
	old := directories()
	r.supervisors[victim.Node].Signal(syscall.SIGTERM)
	r.check(r.supervisors[victim.Node].Start())
	r.signal(victim.PID, syscall.SIGKILL)
	r.await("the new process has replaced the old one's directory", func() bool {
		now := directories()
		return len(now) == 1 && !slices.Equal(now, old)
	})
	linked := 0
	for name, table := range keptTables(root) {
		if os.SameFile(table, before[name]) {
			linked++
		} else if before[name] != nil {
			t.Errorf("%s was fetched again", name)
		}
	}
	if linked == 0 {
		t.Errorf("none of %d tables was reused", len(before))
	}
	r.awaitStatus("it is back", func(s clustertest.Status) bool { return s.State == "inactive" })
	r.wantColdKeysShown()

	r.run("activate", "probe")
	r.awaitOutput()
	r.run("rebalance", "probe", "--workers", "3", "--executors", "count=3")
	r.awaitOutputOf([]string{"logs", "probe"}, "the worker has fetched state in advance")
	r.awaitOutput()
	r.signal(r.awaitStatus("it runs", running).Workers[0].PID, syscall.SIGKILL)
	r.awaitOutput()
	r.awaitOutputOf([]string{"top", "probe", "--once"}, "B on disk")
	r.run("state", "pin", "probe", "live")
	r.wantFailure(1, "field N was int32 and is now string",
		r.countingArgs("incompatible", append(r.sharedFolder(), "--replace")...)...)
	r.wantExactlyOnce("padded")

	// A copy of the savepoint runs on, and a kill deletes the local files.
	if listing := r.run("state", "list", "probe"); strings.Contains(listing, "damaged") {
		t.Error(listing)
	}
	pinned := r.stateOf("count", "probe", "live")
	r.run("state", "restore", "probe", "live")
	r.wantSame("restored counts", r.stateOf("count", "probe"), pinned)
	r.check(os.Remove(filepath.Join(r.Dir, "end")))
	r.run(r.onDisk("submit", append(r.sharedFolder(), "--workers", "3")...)...)
	r.awaitOutput()
	r.run("kill", "probe")
	for node := range r.supervisors {
		r.await("the local state is deleted", func() bool { return isEmpty(localState(node)) })
	}
	if !isEmpty(temporary) {
		t.Error("temporary files are left")
	}
}

func TestStateOnDiskMovesToAnotherNodeThroughS3(t *testing.T) {
	r, _ := onS3(t)
	r.run(r.onDisk("submit")...)
	node := r.awaitStatus("it runs", running).Workers[0].Node
	root := filepath.Join(r.supervisors[node].Data, "local-state", "probe")
	r.await("there are tables", func() bool { return len(keptTables(root)) > 1 })
	r.awaitOutput()
	r.run("drain", node)
	r.awaitOutputOf([]string{"logs", "probe"}, "the worker has fetched state in advance")
	r.awaitOutput()
	r.wantExactlyOnce("padded")
}

// wantColdKeysShown expects gale state show --key and gale query to agree with the whole listing of an idle probe.
func (r *rig) wantColdKeysShown() {
	r.t.Helper()
	r.run("state", "pin", "probe", "idle")
	lines := r.stateOf("count", "probe", "idle")
	if len(lines) < 500 {
		r.t.Fatalf("there are only %d keys", len(lines))
	}
	for i := 0; i < len(lines); i += len(lines) / 4 {
		key, value, _ := strings.Cut(strings.SplitN(lines[i], `"key":"`, 2)[1], `","value":{`)
		if got := r.run("state", "show", "probe", "idle", "--key", key); got != lines[i] {
			r.t.Errorf("--key %s shows %.100s, and the listing has %.100s", key, got, lines[i])
		}
		count, _, _ := strings.Cut(value, ",")
		r.awaitOutputOf([]string{"query", "probe", "count", key}, count+",")
	}
	if got := r.run("state", "show", "probe", "idle", "--key", "absent"); got != "" {
		r.t.Errorf("a key that does not exist shows %.100s", got)
	}
}

func (c *client) kill() {
	c.check(c.cmd.Process.Kill())
	<-c.ended
}

// finishLocalRun expects a clean exit, which a dead letter would prevent, and the results of an undisturbed run.
func (r *rig) finishLocalRun(run *client) {
	r.t.Helper()
	r.endInput()
	run.wantExit(0)
	r.wantUndisturbed("padded")
}

func TestDamagedLocalFilesAreFetchedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.place = filepath.Join(r.Dir, "state")
	root, args := filepath.Join(r.place, "local"), r.onDisk("run", "--state", r.place)
	run := r.startClient(nil, args...)
	r.await("there are tables", func() bool { return len(keptTables(root)) > 3 })
	r.awaitOutput()
	run.kill()

	// Opening a table reads only its end, so the damage is found when the bolt reads a key.
	paths, _ := filepath.Glob(filepath.Join(root, "*", "kept", "*"))
	for _, path := range paths {
		data, err := os.ReadFile(path)
		r.check(err)
		for i := range data[:len(data)/2] {
			data[i] ^= 0x55
		}
		r.check(os.WriteFile(path, data, 0o600))
	}
	run = r.startClient(nil, args...)
	run.awaitText("the topology rolls back")
	run.awaitText("the state on disk in " + root)
	r.awaitOutput()
	r.finishLocalRun(run)
}

func TestAFullDiskHoldsTheTopologyBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.place = filepath.Join(r.Dir, "state")
	root, address := filepath.Join(r.place, "local"), clustertest.FreeAddress()
	r.check(os.MkdirAll(root, 0o700))
	const script = `mount -t tmpfs -o size=96m state "$0" && exec "$@"`
	onSmallDisk := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", script, root, "env")
	if err := onSmallDisk.Run(); err != nil {
		t.Skip("no file system can be mounted:", err)
	}
	wrap := func(cmd *exec.Cmd) { cmd.Path, cmd.Args = onSmallDisk.Path, slices.Concat(onSmallDisk.Args, cmd.Args) }
	run := r.startClient(wrap, r.onDisk("run", "--state", r.place, "--ui", address)...)
	r.awaitOutput()

	ballast, err := os.Create(fmt.Sprint("/proc/", run.cmd.Process.Pid, "/root", root, "/ballast"))
	r.check(err)
	status := []string{"status", "probe", "--address", address}
	r.await("the status says that the disk is full", func() bool {
		var err error
		for page := make([]byte, 64<<10); err == nil; { // This also takes the space that the topology frees.
			_, err = ballast.Write(page)
		}
		out, _ := r.Run(status...)
		return strings.Contains(out, "stalled") && strings.Contains(out, "the disk that has the state is full")
	})
	run.awaitText("the disk that has the state is full")

	r.check(errors.Join(ballast.Close(), os.Remove(ballast.Name())))
	r.awaitOutput()
	r.awaitOutputOf(status, "running")
	r.finishLocalRun(run)
}

func TestARunWithNoStateFolderObeysItsMemoryLimitAndLeavesNothing(t *testing.T) {
	t.Parallel()
	temporary := t.TempDir()
	r := newRig(t, "TMPDIR="+temporary)
	args := []string{"run", probe, "-c", "topology.worker.max.memory.mb=96",
		"--", "--dir", r.Dir, "--tally", "padded", "--blob", "30000", "--every", *gap}
	run := r.startClient(nil, args...)
	r.await("the state and the checkpoints are in files", func() bool {
		directories, _ := os.ReadDir(temporary)
		return len(directories) == 2 && len(keptTables(temporary)) > 0
	})
	run.kill()

	left, _ := filepath.Glob(filepath.Join(temporary, "*"))
	run = r.startClient(nil, args...)
	r.await("the next run has replaced those files", func() bool {
		now, _ := filepath.Glob(filepath.Join(temporary, "*"))
		return len(now) > 0 && !slices.ContainsFunc(left, func(path string) bool { return slices.Contains(now, path) })
	})
	r.endInput()
	run.wantExit(0)
	if !isEmpty(temporary) {
		t.Error("temporary files are left")
	}
}
