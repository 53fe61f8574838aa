// Package letters carries out commands on the dead letters that one place has of a topology,
// and reaches those that a nimbus keeps.
package letters

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
)

const (
	// AnswerWithin is how long a daemon works on one question.
	AnswerWithin = 12 * time.Second
	checkWithin  = 10 * time.Second
)

// AnswerInTime is Answer for a daemon. It tells of a failure among the problems, beside what was done until then.
func AnswerInTime(ctx context.Context, box deadletter.Box, q api.LettersQuestion) (api.LettersAnswer, error) {
	ctx, cancel := context.WithTimeout(ctx, AnswerWithin)
	defer cancel()
	answer, err := Answer(ctx, box, q)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) && err != nil {
		err = fmt.Errorf("%s took more than %v; run the command again", box, AnswerWithin)
	}
	if err != nil && answer.Queued+answer.Removed > 0 {
		answer.Problems, err = append(answer.Problems, err.Error()), nil
	}
	return answer, err
}

// Answer does what a question asks.
func Answer(ctx context.Context, box deadletter.Box, q api.LettersQuestion) (answer api.LettersAnswer, err error) {
	filter := deadletter.Filter{IDs: q.IDs}
	if q.Spout != "" {
		filter.Spouts = []string{q.Spout}
	}
	switch q.Action {
	case api.ListLetters:
		answer.Letters, err = list(ctx, box, filter, q.Skip, q.Limit)
	case api.RemoveLetters:
		answer.Removed, err = box.Discard(ctx, filter)
	case api.ReplayLetters:
		answer.Letters, err = replay(ctx, box, filter, q.Spouts)
	case api.ExportLetters:
		answer.Parcels, err = box.Export(ctx, q.Spouts)
	case api.ImportLetters:
		err = box.Import(ctx, q.Parcel)
	case api.ForgetLetters:
		err = box.Forget(ctx, q.Parcel)
	default:
		err = fmt.Errorf("there is no action %q on dead letters", q.Action)
	}
	return answer, err
}

func list(ctx context.Context, box deadletter.Box, filter deadletter.Filter, skip, limit int) (api.Letters, error) {
	page, all, err := box.Page(ctx, filter, skip, limit)
	if err != nil {
		return api.Letters{}, err
	}
	result := api.Letters{Total: all.Total, Replayable: all.Replayable, Queued: all.Queued, Oldest: all.Oldest}
	place := ""
	if _, isArchive := box.(*deadletter.Archive); isArchive {
		place = box.String()
	}
	for _, l := range page {
		result.Letters = append(result.Letters, api.Letter{Letter: l, Place: place})
	}
	return result, nil
}

// replay queues the letters of the spouts that run, or with nil of all.
// It counts in Total and Replayable those that it leaves.
func replay(ctx context.Context, box deadletter.Box, filter deadletter.Filter, running []string) (api.Letters, error) {
	var left deadletter.Tally
	if running != nil {
		others := filter
		others.ExceptSpouts = running
		var err error
		if _, left, err = box.Page(ctx, others, 0, 0); err != nil {
			return api.Letters{}, err
		}
		filter.Spouts = slices.DeleteFunc(slices.Clone(running), func(spout string) bool {
			return filter.Spouts != nil && !slices.Contains(filter.Spouts, spout)
		})
	}
	taken, err := box.Requeue(ctx, filter)
	malformed := taken.Total - taken.Replayable
	return api.Letters{Queued: taken.Queued, Total: left.Total + malformed, Replayable: left.Replayable}, err
}

// CheckPlace refuses a topology.dead.letters.url that could never take a letter. An outage is only logged,
// since a topology must be able to start during one.
func CheckPlace(plan *driver.Plan, log *slog.Logger) error {
	if plan.Config.DeadLetterURL == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), checkWithin)
	defer cancel()
	err := plan.DeadLetters.Check(ctx)
	if deadletter.IsMistake(err) {
		return fmt.Errorf("topology.dead.letters.url: %w", err)
	}
	if err != nil {
		log.Warn("the place for dead letters is out of reach", "error", err)
	}
	return nil
}
