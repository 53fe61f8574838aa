package metadata

import (
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
)

const (
	// placesPerTopology and killedRemembered bound what the state remembers of where dead letters were kept.
	placesPerTopology = 8
	killedRemembered  = 1000
)

// noteLetterPlaces remembers where a topology keeps its dead letters, since they outlive its settings and itself.
func noteLetterPlaces(s *pb.State, t *pb.Topology) {
	keepings := []*pb.Keeping{t.GetKeeping(), t.GetCurrent().GetKeeping(), t.GetNext().GetKeeping()}
	// The nodes' folders need a note only once the topology itself no longer tells of them.
	leavesNodes := t.GetKilled() || t.GetCurrent().GetStage() == pb.Deployment_FINISHED ||
		slices.ContainsFunc(keepings, func(k *pb.Keeping) bool { return k.GetLetters() != nil })
	for _, k := range keepings {
		if k == nil {
			continue
		}
		old := s.LetterPlaces[t.Name]
		same := func(p *pb.LetterPlace) bool { return proto.Equal(p, k.Letters) }
		noted := &pb.LetterPlaces{Places: old.GetPlaces(), OnNodes: old.GetOnNodes(), Offset: s.Offset}
		switch {
		case k.Letters == nil && leavesNodes && !noted.OnNodes:
			noted.OnNodes = true
		case k.Letters.GetUrl() != "" && !slices.ContainsFunc(noted.Places, same):
			kept := noted.Places[max(len(noted.Places)+1-placesPerTopology, 0):]
			noted.Places = append(slices.Clone(kept), k.Letters)
		default:
			continue
		}
		s.LetterPlaces[t.Name] = noted
	}
}

// trimLetterPlaces forgets the killed topology that was noted first, if too many are remembered.
func trimLetterPlaces(s *pb.State) {
	killed, first := 0, ""
	for name, noted := range s.LetterPlaces {
		if s.Topologies[name] != nil {
			continue
		}
		killed++
		if first == "" || noted.Offset < s.LetterPlaces[first].Offset {
			first = name
		}
	}
	if killed > killedRemembered {
		delete(s.LetterPlaces, first)
	}
}

// ForgetLetterPlaces returns the record that forgets the places that a topology no longer uses, or nil if it has none.
func ForgetLetterPlaces(s *pb.State, name string) *pb.Record {
	inUse := &pb.State{LetterPlaces: map[string]*pb.LetterPlaces{}}
	noteLetterPlaces(inUse, s.Topologies[name])
	was, is := s.LetterPlaces[name], inUse.LetterPlaces[name]
	if len(was.GetPlaces()) <= len(is.GetPlaces()) && (is.GetOnNodes() || !was.GetOnNodes()) {
		return nil
	}
	return &pb.Record{
		Summary: name + ": discarded its dead letters, and forgot where it used to keep them",
		Change:  &pb.Record_ForgetLetterPlaces{ForgetLetterPlaces: name},
	}
}
