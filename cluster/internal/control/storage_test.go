package control

import (
	"strings"
	"testing"
	"time"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
)

// prepareWith makes each worker of the next deployment report its storage.
func (c *cluster) prepareWith(storage func(node string) *pb.Durability) {
	d := c.job().Next
	for i, a := range d.Workers {
		c.report(d, i).Status.Durability = storage(a.Node)
	}
	c.open()
}

func onNode(node string) *pb.Durability { return &pb.Durability{Url: "/data/state/job", Node: node} }
func onS3(string) *pb.Durability        { return &pb.Durability{Url: "s3://state/job"} }

func (c *cluster) runWith(id string, storage func(string) *pb.Durability) {
	c.do(c.submit(id, 2))
	c.prepareWith(storage)
	c.reach(c.job().Next, running)
	c.skip()
}

func (c *cluster) wantFailure(text string) {
	c.t.Helper()
	if job := c.job(); job.Next != nil || !strings.Contains(job.Failure, text) {
		c.t.Fatalf("want a failure with %q: %v", text, job)
	}
}

func TestStateOfOneNodeIsRefusedAmongSeveralBeforeTheOldVersionDrains(t *testing.T) {
	c := runningCluster(t, "a", "b")
	c.do(c.submit("d2", 1))
	c.prepareWith(onNode)
	c.wantFailure("the cluster has 2 nodes; set topology.state.url")
	if d := c.job().Current; d.Id != "d1" || d.Stage != pb.Deployment_RUNNING {
		t.Errorf("the old version was disturbed: %v", d)
	}
}

func TestNodesMustAgreeOnWhereTheStateIs(t *testing.T) {
	c := newCluster(t, "a", "b")
	c.do(c.submit("d1", 2))
	c.prepareWith(func(node string) *pb.Durability { return &pb.Durability{Url: "s3://" + node} })
	c.wantFailure(`nodes a and b disagree on topology.state.url: "s3://a" and "s3://b"`)
}

func TestWorkersStayWithTheirStateWhenANodeJoins(t *testing.T) {
	c := newCluster(t, "a")
	c.runWith("d1", onNode)
	c.join("b")
	c.runWith("d2", onNode)
	onA := func(when string) {
		t.Helper()
		if d := c.job().Current; d.Id != "d2" || strings.Join(nodesOf(d), " ") != "a a" {
			t.Fatalf("%s: %v", when, d)
		}
	}
	onA("after a replace")

	const waits = `waits for node a, which alone has its state, to be up, not drained and in pool "default"`
	c.drain("a", true)
	c.want("node a: draining true", "moves off a drained node", waits)
	c.drain("a", false)
	c.lose("a")
	onA("with its node lost")
	if c.transcript[len(c.transcript)-1] != waits {
		t.Errorf("wrote %q", c.transcript)
	}
}

func TestWorkersAreFreeOnceTheirStateIsShared(t *testing.T) {
	c := newCluster(t, "a")
	c.runWith("d1", onNode)
	c.join("b")
	c.runWith("d2", onS3)
	c.lose("a")
	if got := strings.Join(nodesOf(c.job().Current), " "); got != "b b" {
		t.Errorf("the workers are on %s", got)
	}
}

func TestRolloutWaitsForALongRestoreAndNoLonger(t *testing.T) {
	c := newCluster(t, "a")
	c.do(c.submit("d1", 1))
	c.prepareWith(onS3)
	status := c.report(c.job().Next, 0).Status
	status.Restoring = true
	for range 60 {
		c.pass(10 * time.Second)
	}
	if c.job().Next.GetStage() != pb.Deployment_OPENING {
		t.Fatalf("it gave up: %v", c.job())
	}
	status.Restoring = false
	c.pass(startTimeout)
	c.wantFailure("did not start")
}

// prefetchingCluster has a rollout whose first new worker is fetching its state.
func prefetchingCluster(t *testing.T) (*cluster, *pb.WorkerReport) {
	c := runningCluster(t, "a", "b")
	c.do(c.submit("d2", 2))
	report := c.report(c.job().Next, 0)
	report.Status.Prefetching = true
	c.reach(c.job().Next, prepared)
	return c, report
}

func TestOldWorkersRunWhileNewOnesFetchTheirState(t *testing.T) {
	for name, endWait := range map[string]func(*cluster, *pb.WorkerReport){
		"it has caught up":      func(_ *cluster, r *pb.WorkerReport) { r.Status.Prefetching = false },
		"it keeps crashing":     func(_ *cluster, r *pb.WorkerReport) { r.Restarts = maxRestartsWhileRestoring },
		"an old worker is down": func(c *cluster, _ *pb.WorkerReport) { c.report(c.job().Current, 1).Status = nil },
		"a node is stopping":    func(c *cluster, _ *pb.WorkerReport) { c.s.Nodes["b"].Stopping = true },
	} {
		c, report := prefetchingCluster(t)
		for range 30 {
			c.pass(10 * time.Second)
		}
		if job := c.job(); job.Current.Stage != pb.Deployment_RUNNING || job.Next == nil {
			t.Fatalf("it did not wait: %v", job)
		}
		endWait(c, report)
		c.pass(startTimeout / 2)
		if job := c.job(); job.Current.Stage != pb.Deployment_DRAINING || job.Next == nil {
			t.Errorf("%s, and the old workers do not drain: %v", name, job)
		}
	}
}

func TestAFallbackReturnsToTheNodesThatHaveItsFiles(t *testing.T) {
	c := runningCluster(t, "b", "c")
	c.join("a")
	c.do(c.submit("d2", 2))
	c.open()
	c.crash(c.job().Next)
	if next := c.job().Next; !next.GetFallback() || strings.Join(nodesOf(next), " ") != "b c" {
		t.Errorf("the next deployment is %v", next)
	}
}
