package worker

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"
	"time"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/driver"
)

// checkWithin is less than a supervisor gives a worker to prepare.
const checkWithin = 40 * time.Second

func isFolder(url string) bool { return !strings.Contains(url, "://") }

func checkStateURL(plan *driver.Plan) error {
	if url := checkpoint.URL(plan); plan.Checkpointed && url != "" && isFolder(url) && !filepath.IsAbs(url) {
		return fmt.Errorf("topology.state.url is the relative path %s, and a worker's working folder is temporary; give an absolute one", url)
	}
	return nil
}

func keepingOf(plan *driver.Plan, launch *pb.Launch) *pb.Keeping {
	k, given := &pb.Keeping{Guarantee: plan.Config.Guarantee}, checkpoint.URL(plan)
	k.HidesTuples = slices.ContainsFunc(plan.Components, func(c *driver.Component) bool { return !c.Config.ShowTuples })
	switch url := cmp.Or(given, launch.StateFolder); {
	case !plan.Checkpointed:
	case !isFolder(url):
		k.Url, k.Endpoint, k.Region = url, plan.Config.StateEndpoint, plan.Config.StateRegion
	case given != "" && plan.Config.StateShared:
		k.Url = filepath.Clean(url)
	default:
		k.Url, k.Node = filepath.Clean(url), launch.Node
	}
	return k
}

// checkState refuses a plan that does not fit its state, or that would begin from nothing though the
// topology has had state at former. It runs while the version before still does, which a refusal leaves alone.
func checkState(plan *driver.Plan, url, former string, log *slog.Logger) error {
	store, err := checkpoint.Open(url, plan.Config)
	if err != nil {
		return err
	}
	defer store.Close()
	ctx, cancel := context.WithTimeout(context.Background(), checkWithin)
	defer cancel()
	var outage error
	store = store.Patient(func(err error) {
		outage = err
		log.Warn("the state is out of reach, and the worker will try again", "error", err)
	})
	numbers, err := store.Numbers(ctx)
	if err == nil {
		err = store.Check(ctx, plan)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("the state in %s is out of reach: %w", url, cmp.Or(outage, err))
	case err != nil || len(numbers) > 0 || former == "":
		return err
	case former == url:
		return fmt.Errorf("its state is gone from %s, as this node sees it; bring it back, or kill the topology and submit it to start from nothing", url)
	}
	return fmt.Errorf("its state is in %s, and this version would start from nothing in %s; keep topology.state.url as it was, "+
		"or kill the topology, copy the state with gale state restore --to, and submit it", former, url)
}
