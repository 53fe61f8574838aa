package control

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
)

// maxSpecBytes lets a topology's four specs fit in a record, since the leader cannot go on if one of Next's is refused.
const maxSpecBytes = 48 << 10

// Overtaken is stored as the failure of a change that a later one replaced before it began. Nothing went wrong:
// the change is remembered only so that a client that repeats it does not undo the later one.
const Overtaken = "a later command took its place"

// ErrConflict marks a command that the topology's present state does not allow.
var ErrConflict = errors.New("conflict")

type conflict struct{ error }

func (conflict) Is(target error) bool { return target == ErrConflict }

func conflictf(format string, args ...any) error { return conflict{fmt.Errorf(format, args...)} }

// A client names the deployment that its command begins. If it repeats the command,
// as it does when the leader changes, the record is nil and nothing happens twice.

func known(t *pb.Topology, id string) bool {
	return slices.Contains([]string{t.GetCurrent().GetId(), t.GetNext().GetId(), t.GetFailedDeployment()}, id)
}

// Submit begins a new topology, or a new version of the old one, which may be nil.
func Submit(s *pb.State, name, id string, spec *pb.Spec, replace bool, now time.Time) (*pb.Record, error) {
	old := s.Topologies[name]
	if known(old, id) {
		return nil, nil
	}
	if err := cmp.Or(CheckUnowned(old, "gale cdc apply changes that"), checkPlatform(s, spec)); err != nil {
		return nil, err
	}
	t := proto.CloneOf(old)
	switch alive := old.GetNext() != nil || old.GetCurrent() != nil && old.Current.Stage != pb.Deployment_FINISHED; {
	case old == nil:
		t = &pb.Topology{Name: name, Submitted: now.UnixMilli()}
	case OnlyUnconfirmed(old):
		t = &pb.Topology{Name: name, Submitted: now.UnixMilli(), Unconfirmed: t.Unconfirmed}
		old = nil
	case alive && !replace && !old.Killed:
		return nil, conflictf("topology %q exists; use --replace to upgrade it", name)
	case !alive: // a new version that fails must not run a finished job again
		t.Current, t.Proven, t.Keeping, t.Inactive, t.Halted = nil, nil, nil, false, ""
		t.Submitted = max(now.UnixMilli(), t.Submitted+1) // which leaves the positions of its spouts behind
	}
	spec.Version = nextVersion(old)
	return begin(t, id, spec, fmt.Sprintf("submitted version %d, code %.12s", spec.Version, cmp.Or(spec.Bundle, spec.Code)))
}

func nextVersion(t *pb.Topology) uint32 {
	return max(t.GetProven().GetVersion(), t.GetPrevious().GetVersion(), t.GetNext().GetSpec().GetVersion()) + 1
}

func checkPlatform(s *pb.State, spec *pb.Spec) error {
	platforms := map[string]bool{}
	for _, n := range s.Nodes {
		if n.Pool == spec.Pool {
			platforms[n.Platform] = true
		}
	}
	if len(platforms) > 0 && spec.Platform != "" && !platforms[spec.Platform] {
		return conflictf("the binary is for %s, and the nodes of pool %q run %s",
			spec.Platform, spec.Pool, strings.Join(slices.Sorted(maps.Keys(platforms)), " and "))
	}
	return nil
}

func begin(t *pb.Topology, id string, spec *pb.Spec, summary string) (*pb.Record, error) {
	switch next := t.Next; {
	case proto.Size(spec) > maxSpecBytes:
		return nil, conflictf("the arguments and settings of topology %q take more than %d bytes", t.Name, maxSpecBytes)
	case t.Killed:
		return nil, conflictf("topology %q is being killed", t.Name)
	case next != nil && next.Stage != pb.Deployment_WAITING && !next.Fallback:
		return nil, conflictf("topology %q is in the middle of another change", t.Name)
	case next != nil:
		t.FailedDeployment, t.Failure = next.Id, Overtaken
		releaseOvertaken(t)
	default:
		t.FailedDeployment, t.Failure = "", ""
	}
	t.Next, t.Pool = &pb.Deployment{Id: id, Spec: spec}, spec.Pool
	return metadata.PutTopology(t, "%s", summary), nil
}

// Rebalance runs the same version with other numbers. Zero workers keeps their number.
func Rebalance(old *pb.Topology, id string, workers uint32, executors, tasks map[string]uint32) (*pb.Record, error) {
	if known(old, id) {
		return nil, nil
	}
	if err := CheckUnowned(old, "set its workers and parallelism under pools, and use gale cdc apply"); err != nil && int(workers)+len(executors)+len(tasks) > 0 {
		return nil, err
	}
	spec := proto.CloneOf(old.Current.GetSpec())
	if spec == nil && old.Next.GetStage() == pb.Deployment_WAITING {
		spec = proto.CloneOf(old.Next.GetSpec())
	}
	if spec == nil || old.Current.GetStage() == pb.Deployment_FINISHED {
		return nil, conflictf("topology %q is not running", old.Name)
	}
	for component, n := range tasks { // or an earlier rebalance's executors would contradict this one
		if spec.Executors[component] > n {
			spec.Executors[component] = n
		}
	}
	for component, n := range executors { // and likewise its tasks
		if earlier := spec.Tasks[component]; earlier != 0 && earlier < n {
			spec.Tasks[component] = n
		}
	}
	proto.Merge(spec, &pb.Spec{Workers: workers, Executors: executors, Tasks: tasks})
	return begin(proto.CloneOf(old), id, spec, fmt.Sprintf("rebalance to %d workers, executors %v, tasks %v", spec.Workers, spec.Executors, spec.Tasks))
}

// Reopen starts a finished topology again, inactive, and for its dead letters only.
func Reopen(old *pb.Topology, id string) (*pb.Record, error) {
	if known(old, id) {
		return nil, nil
	}
	if old.Current.GetStage() != pb.Deployment_FINISHED {
		return nil, conflictf("topology %q has not finished", old.Name)
	}
	t, spec := proto.CloneOf(old), proto.CloneOf(old.Current.Spec)
	proto.Merge(spec, &pb.Spec{Config: map[string]string{"topology.dead.letters.only": "true"}})
	t.Inactive = true
	return begin(t, id, spec, "reopened to replay dead letters")
}

// Rollback runs the version before the present one.
func Rollback(old *pb.Topology, id string) (*pb.Record, error) {
	if known(old, id) {
		return nil, nil
	}
	if err := CheckUnowned(old, "apply what gale cdc get --version N prints"); err != nil {
		return nil, err
	}
	if old.Previous == nil {
		return nil, conflictf("topology %q has no earlier version", old.Name)
	}
	return begin(proto.CloneOf(old), id, old.Previous, fmt.Sprintf("rollback to version %d", old.Previous.Version))
}

// SetActive pauses or resumes the spouts.
func SetActive(old *pb.Topology, active bool) *pb.Record {
	if old.Inactive != active && old.Halted == "" {
		return nil
	}
	t := proto.CloneOf(old)
	if t.Inactive, t.Halted = !active, ""; active {
		return metadata.PutTopology(t, "activated")
	}
	return metadata.PutTopology(t, "deactivated")
}

// SetLogLevel changes the workers' log level. An empty one is that of their nodes.
func SetLogLevel(old *pb.Topology, level string) *pb.Record {
	if old.LogLevel == level {
		return nil
	}
	t := proto.CloneOf(old)
	t.LogLevel = level
	return metadata.PutTopology(t, "log level set to %s", cmp.Or(level, "the default"))
}

// Kill drains a topology for at most wait, or for its own drain time if wait is nil, and removes it.
func Kill(old *pb.Topology, wait *time.Duration, now time.Time) *pb.Record {
	t := proto.CloneOf(old)
	if t.Current == nil || t.Current.Stage == pb.Deployment_FINISHED {
		t.Current = t.Next
	}
	if t.Next != nil {
		t.FailedDeployment, t.Failure = t.Next.Id, "the topology was killed"
	}
	t.Killed, t.Next = true, nil
	d := t.Current
	limit := time.Duration(d.GetSpec().GetDrainMillis()) * time.Millisecond
	if wait != nil {
		limit = *wait
	}
	switch deadline := now.Add(limit).UnixMilli(); d.GetStage() {
	case pb.Deployment_WAITING:
		t.Current = nil
	case pb.Deployment_PREPARING:
		d.Stage, d.Deadline = pb.Deployment_STOPPING, now.Add(stopWithin).UnixMilli()
	case pb.Deployment_OPENING, pb.Deployment_RUNNING:
		d.Stage, d.Deadline = pb.Deployment_DRAINING, deadline
	case pb.Deployment_DRAINING:
		d.Deadline = min(d.Deadline, deadline)
	}
	if proto.Equal(t, old) {
		return nil
	}
	return metadata.PutTopology(t, "killed, with %v to drain", limit)
}
