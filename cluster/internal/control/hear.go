package control

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
)

var (
	// ErrOvertaken marks a poll that arrives after a later one.
	ErrOvertaken = errors.New("a later poll has been heard")
	// ErrNotFenced marks the poll of a node that has lost its data folder while it had workers.
	ErrNotFenced = errors.New("is not fenced yet")
)

// Signs returns those of a node, to be changed.
func (o Observed) Signs(node string) *NodeSigns {
	if o.Nodes[node] == nil {
		o.Nodes[node] = &NodeSigns{}
	}
	return o.Nodes[node]
}

// Hear adds a supervisor's poll to what has been observed, and returns a record if its node is new or has changed.
func (o Observed) Hear(s *pb.State, p *pb.Poll) (*pb.Record, error) {
	node, old := p.Node, s.Nodes[p.Node.Name]
	switch polling := old != nil && o.Polling(node.Name); {
	case polling && old.Instance != node.Instance:
		return nil, conflictf("another supervisor is running as %q; give this one another --name", node.Name)
	case polling && p.Serial < o.signs(node.Name).Serial:
		return nil, ErrOvertaken
	case old != nil && old.Instance != node.Instance && !old.Fenced && WorkersOn(s)[old.Name] > 0:
		return nil, fmt.Errorf("node %q has workers under another data folder, and %w", node.Name, ErrNotFenced)
	}
	signs := o.Signs(node.Name)
	signs.PolledAt, signs.Serial, signs.Workers = o.Now, p.Serial, p.Workers
	signs.diskFull = node.DiskProblem != ""
	for _, r := range p.Workers {
		for _, d := range metadata.Deployments(s.Topologies[r.Topology]) {
			for _, index := range r.GetStatus().GetHears() {
				if d.Id == r.Deployment && int(index) < len(d.Workers) {
					o.Signs(d.Workers[index].Node).HeardAt = o.Now
				}
			}
		}
	}
	node.Fenced, node.Draining = old.GetFenced(), old.GetDraining()
	if proto.Equal(node, old) {
		return nil, nil
	}
	switch {
	case node.Stopping && !old.GetStopping():
		return metadata.PutNode(node, "is stopping, and gives up its workers"), nil
	case node.DiskProblem == old.GetDiskProblem():
	case node.DiskProblem == "":
		return metadata.PutNode(node, "its disk has room again"), nil
	default:
		return metadata.PutNode(node, "takes no new workers, because "+node.DiskProblem), nil
	}
	return metadata.PutNode(node, fmt.Sprintf("joined pool %s with %d slots, release %s", node.Pool, node.Slots, node.Release)), nil
}

// NoteChecks takes the nodes whose checks pass, by name, each with its data folder's.
func (o Observed) NoteChecks(s *pb.State, passing map[string]string) {
	for _, signs := range o.Nodes {
		signs.CheckPassing = false
	}
	for name, instance := range passing {
		if s.Nodes[name].GetInstance() == instance {
			signs := o.Signs(name)
			signs.CheckPassing, signs.CheckPassedAt = true, o.Now
		}
	}
}
