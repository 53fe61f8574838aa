package endtoend_test

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

// A long run is go test -run ExactlyOnce -timeout 1h -args -kills 100 -gap 2ms -seed 7.
var (
	gap   = flag.String("gap", "25ms", "the pause of each source task after 20 records")
	kills = flag.Int("kills", 2, "how many workers each test of state kills")
	seed  = flag.Uint64("seed", 1, "chooses those workers and the moments")
)

// killAtRandom begins with worker 0, which coordinates. Half of the later kills may fall within the recovery from the
// one before.
func (r *rig) killAtRandom(count int, random *rand.Rand) {
	r.t.Helper()
	for i, killed := 0, map[int]bool{0: true}; i < count; i++ {
		if i == 0 || random.IntN(2) == 0 {
			r.awaitOutput()
		}
		var pid int
		r.awaitStatus("there is a worker to kill", func(s clustertest.Status) bool {
			pid = s.Workers[min(i*len(s.Workers), random.IntN(len(s.Workers)))].PID
			return !killed[pid]
		})
		time.Sleep(time.Duration(random.IntN(150_000)) * time.Microsecond) // anywhere between two checkpoints
		killed[pid] = true
		r.signal(pid, syscall.SIGKILL)
	}
}

// killInRollout kills an old worker about when it drains, or a new one about when it restores.
func (r *rig) killInRollout(random *rand.Rand) {
	r.t.Helper()
	old, step := r.status().Deployment, []string{"so the old ones drain", "open their tasks"}[random.IntN(2)]
	for steps := strings.Count(r.nimbuses[0].Log(), step); strings.Count(r.nimbuses[0].Log(), step) == steps &&
		r.status().Deployment == old; {
		time.Sleep(time.Millisecond)
	}
	workers := r.status().Workers
	if pid := workers[random.IntN(len(workers))].PID; pid > 1 && syscall.Kill(pid, syscall.SIGKILL) == nil {
		// it may have ended
		r.t.Log("killed a worker after:", step)
	}
}

func TestExactlyOnceThroughKillsRescalesAndUpgrades(t *testing.T) {
	r := onConsul(t, 1, []string{"a", "b"})
	r.wantFailure(1, "the cluster has 2 nodes; set topology.state.url to s3://", r.countingArgs("plain")...)
	r.wantFailure(1, "topology.state.shared=true", r.countingArgs("plain", "-c", "topology.state.url="+r.Dir)...)
	r.wantFailure(1, "give an absolute one",
		r.countingArgs("plain", "-c", "topology.state.url=state", "-c", "topology.state.shared=true")...)

	random, flags := rand.New(rand.NewPCG(*seed, 0)), append(r.sharedFolder(), "--workers", "3")
	r.run(r.countingArgs("plain", flags...)...)
	r.killAtRandom(*kills, random)
	for i, tasks := range slices.Repeat([]int{5, 3}, 1+*kills/5) {
		r.awaitOutput()
		rescale := r.Command("rebalance", "probe", "--tasks",
			fmt.Sprintf("count=%d,events=%d,out=%d", tasks, tasks-1, tasks-1))
		rescale.Stderr = t.Output()
		r.check(rescale.Start())
		if i >= 2 {
			r.killInRollout(random)
		}
		r.check(rescale.Wait())
	}

	r.awaitOutput()
	before := pids(r.awaitStatus("it runs", running))
	r.wantFailure(1, `component "count", state "values": field N was int32 and is now string`,
		r.countingArgs("incompatible", append(flags, "--replace")...)...)
	if after := r.status(); !slices.Equal(pids(after), before) || after.Guarantee != "exactly-once" {
		t.Errorf("the workers were %v, and after the refusal: %+v", before, after)
	}
	r.run(r.countingArgs("added", append(flags, "--replace")...)...)
	r.killAtRandom(*kills/4, random)
	r.awaitOutput()
	r.awaitOutputOf([]string{"top", "probe", "--once"}, "exactly-once", "checkpoint")
	r.wantExactlyOnce("added")
	r.contains(strings.Join(r.stateOf("count", "probe"), ""), `{"Last":"k`)
}

// onS3 returns a cluster of three nodes that keep state on S3, and the secret key for that.
func onS3(t *testing.T) (_ *rig, secretKey string) {
	t.Parallel()
	s3, err := servers.StartS3()
	servers.Require(t, err)
	t.Cleanup(func() { _ = s3.Close() })
	r := newRig(t, "AWS_ACCESS_KEY_ID="+s3.Options.AccessKey, "AWS_SECRET_ACCESS_KEY="+s3.Options.SecretKey,
		"AWS_EC2_METADATA_DISABLED=true",
		// The nodes' settings apply to all their topologies.
		"GALE_TOPOLOGY_STATE_URL=s3://"+servers.S3Bucket+"/{topology}",
		"GALE_TOPOLOGY_STATE_S3_ENDPOINT="+s3.Options.Endpoint, "GALE_TOPOLOGY_STATE_S3_REGION="+s3.Options.Region)
	r.startConsul()
	r.startDaemons(1, "a", "b", "c")
	return r, s3.Options.SecretKey
}

func TestExactlyOnceOnS3WhenASupersededCoordinatorReturns(t *testing.T) {
	r, secretKey := onS3(t)
	r.run(r.countingArgs("plain", "--workers", "2")...)
	r.killAtRandom(*kills, rand.New(rand.NewPCG(*seed, 1)))

	for worker := range 1 + min(*kills/10, 1) {
		r.awaitOutput()
		paused := r.awaitStatus("it runs", running).Workers[worker]
		r.supervisors[paused.Node].Signal(syscall.SIGSTOP)
		r.signal(paused.PID, syscall.SIGSTOP)
		t.Cleanup(func() {
			if t.Failed() {
				_ = syscall.Kill(paused.PID, syscall.SIGCONT)
			}
		})
		r.awaitStatus("the paused node's worker moves", func(s clustertest.Status) bool {
			return running(s) && s.Workers[worker].Epoch > paused.Epoch
		})
		r.awaitOutput()
		r.signal(paused.PID, syscall.SIGCONT)
		r.await("the old worker ends by itself", func() bool { return !alive(paused.PID) })
		r.supervisors[paused.Node].Signal(syscall.SIGCONT)
		r.check(r.AwaitNodes(4))
	}
	r.awaitOutput()
	r.run("state", "pin", "probe", "midway")
	shown := r.run("status", "probe", "--json") + r.run("metadata") + r.run("logs", "probe")
	r.wantExactlyOnce("plain")
	r.contains(r.run("state", "s3://"+servers.S3Bucket+"/probe"), "midway", "the input had ended")

	r.check(filepath.WalkDir(r.Dir, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".log") {
			log, _ := os.ReadFile(path)
			shown += string(log)
		}
		return nil
	}))
	if strings.Contains(shown, secretKey) {
		t.Error("the secret key is in a log or the API")
	}
}

func TestStateOfOneNodeSurvivesAndRollsBack(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	dev := r.startDev()
	r.run(r.countingArgs("plain", "--workers", "2")...)
	r.awaitOutput()
	dev.Signal(syscall.SIGTERM)
	r.check(dev.Start())
	r.awaitOutput()
	folder := r.awaitStatus("it runs", running).Checkpoints.URL
	r.contains(r.run("status", "probe"), "exactly-once, with its state in "+dev.Data)
	r.wantFailure(1, "would start from nothing", r.countingArgs("plain", append(r.sharedFolder(), "--replace")...)...)
	r.run("state", "pin", "probe", "early")
	r.run("kill", "probe")
	r.run(r.countingArgs("plain", "--workers", "2")...)
	r.awaitOutput()
	r.run("state", "pin", "probe", "late")
	r.wantExactlyOnce("plain")

	// A finished job that is submitted again has nothing to add.
	once := r.linesIn(r.Dir)
	r.run(r.countingArgs("plain")...)
	r.awaitFinish()
	r.wantSame("lines", r.linesIn(r.Dir), once)

	// Rolled back while it runs, it reads again all that followed the savepoint, and counts it once.
	r.check(os.Remove(filepath.Join(r.Dir, "end")))
	r.run("state", "restore", "probe", "late")
	r.run(r.countingArgs("plain", "--workers", "2")...)
	r.awaitOutput()
	r.run("state", "restore", "probe", "early")
	r.awaitStatus("the coordinator is fenced", func(s clustertest.Status) bool {
		return running(s) && s.Workers[0].Restarts > 0
	})
	r.awaitOutput()
	r.endInput()
	r.awaitFinish()
	_, counts := r.undisturbed("plain")
	r.wantSame("counts", r.stateOf("count", "probe"), counts)
	again := fmt.Sprintf("event 0/%d\n", r.positions("probe", "early")[0])
	if strings.Count(strings.Join(r.linesIn(r.Dir), ""), again) != 2 {
		t.Errorf("%q, which follows the savepoint, was not published twice", again)
	}

	r.check(os.Remove(filepath.Join(r.Dir, "end")))
	r.run(r.countingArgs("plain")...)
	dev.Signal(syscall.SIGTERM)
	r.check(os.RemoveAll(folder))
	r.check(dev.Start())
	r.awaitStatus("it refuses to start empty", func(s clustertest.Status) bool {
		return strings.Contains(s.Workers[0].Error, "its state is gone from "+folder)
	})
}
