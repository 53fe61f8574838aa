package local

import (
	"context"
	"log/slog"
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
	var spouts []string
	for _, c := range plan.Components {
		if c.NewSpout != nil {
			spouts = append(spouts, c.Name)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), gatherWithin)
	defer cancel()
	for _, place := range places {
		if plan.DeadLetters != nil && place.URL == plan.DeadLetters.Place().URL {
			continue
		}
		former := place.Archive()
		if _, err := deadletter.Move(ctx, former, target, spouts); err != nil {
			log.Warn("dead letters that an earlier run left elsewhere cannot be fetched for replay", "error", err)
		}
		former.Close()
	}
	return nil
}
