package local

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/gale-stream/gale/cluster/internal/letters"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
)

// gatherWithin bounds the delay that a former place of dead letters can cause to a run's start.
const gatherWithin = 30 * time.Second

// prepareLetters checks the place of a plan's dead letters, and brings there those that are queued in the places of
// earlier runs, where its sources would not look.
func prepareLetters(plan *driver.Plan, log *slog.Logger) error {
	if err := letters.CheckPlace(plan, log); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), gatherWithin)
	defer cancel()
	return gatherLetters(ctx, plan, func(err error) {
		log.Warn("dead letters that an earlier run left elsewhere cannot be fetched for replay", "error", err)
	})
}

// gatherLetters moves queued letters from former places to the plan's. It reports each place that fails, and goes on.
func gatherLetters(ctx context.Context, plan *driver.Plan, report func(error)) error {
	files, err := deadletter.Open(plan.Config.DeadLetterDir, plan.Name)
	if err != nil {
		return err
	}
	places, err := files.Places()
	if err != nil {
		return err
	}
	var target deadletter.Mover = files
	if plan.DeadLetters != nil {
		target = plan.DeadLetters
	}
	for _, place := range formerPlaces(plan, places) {
		former := place.Archive()
		if _, err := deadletter.Move(ctx, former, target, spoutNames(plan)); err != nil {
			report(err)
		}
		former.Close()
	}
	return nil
}

// formerPlaces leaves out the place that the plan uses.
func formerPlaces(plan *driver.Plan, places []deadletter.Place) []deadletter.Place {
	return slices.DeleteFunc(slices.Clone(places), func(place deadletter.Place) bool {
		return plan.DeadLetters != nil && place.URL == plan.DeadLetters.Place().URL
	})
}

func spoutNames(plan *driver.Plan) (names []string) {
	for _, c := range plan.Components {
		if c.NewSpout != nil {
			names = append(names, c.Name)
		}
	}
	return names
}
