package catalogue

import (
	"slices"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/metadata"
)

// ForPools returns what the workers of some pools need of a pipeline: its latest version, without the settings of
// the other pools or their sources' passwords. Those sources stay, since a worker checks the document as a whole.
func ForPools(whole *pb.Pipeline, pools []string) *pb.Pipeline {
	p := metadata.Head(whole)
	p.Pools = slices.DeleteFunc(slices.Clone(p.Pools), func(pool *pb.PipelinePool) bool {
		return !slices.Contains(pools, pool.Spec.Share.Pool)
	})
	p.RemovedDocument = maskOtherPools(p.RemovedDocument, pools)
	if latest := metadata.Latest(whole); latest != nil {
		p.History = []*pb.PipelineVersion{
			{Version: latest.Version, Time: latest.Time, Document: maskOtherPools(latest.Document, pools)},
		}
	}
	return p
}

// maskOtherPools returns no document for one that is damaged, which the worker then reports.
func maskOtherPools(packed []byte, pools []string) []byte {
	tree, _ := open(packed)
	if tree == nil {
		return nil
	}
	changed := false
	for _, source := range parts(at(tree, "cdc", "sources")) {
		if !slices.Contains(pools, poolOf(source.Node)) {
			*source.Node, changed = *maskedCopy("", source.Node), true
		}
	}
	if !changed {
		return packed
	}
	return compress(render(tree))
}
