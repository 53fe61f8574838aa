package retry

import (
	"context"
	"errors"
	"time"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
)

// Persist calls try until it succeeds, ctx ends, or it fails with an error that is no outage. It reports each
// outage that it will wait out. One that lasts for config.MaxOutage is returned, as outlasted.
func Persist(ctx context.Context, settings *config.Config, try func() error, isOutage func(error) bool, report func(error)) (outlasted bool, err error) {
	policy := Policy{Settings: settings}
	verdict := policy.Run(ctx, &Attempts{}, func() error {
		err = try()
		if err == nil || !isOutage(err) {
			return nil
		}
		return &driver.OutageError{Err: errors.New("the operation failed")}
	}, func(error, time.Duration) { report(err) })
	if err != nil && ctx.Err() != nil && isOutage(err) {
		return false, ctx.Err()
	}
	return verdict == Stop, err
}

// Run calls try until it returns nil, ctx ends, or the verdict is not to try again. It is the one
// loop that blocks between tries, and returns [Done] in the first two cases. Each failure that will
// be tried again is reported first, with its wait.
func (p *Policy) Run(ctx context.Context, a *Attempts, try func() error, report func(error, time.Duration)) Verdict {
	for {
		err := try()
		if err == nil || ctx.Err() != nil {
			return Done
		}
		wait, verdict := p.Judge(a, err)
		if verdict != TryAgain {
			return verdict
		}
		report(err, wait)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return Done
		}
	}
}
