package worker

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/actors/engine"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/support/wait"
)

const (
	// maxPrefetchWait bounds how long a new worker keeps the old ones running. It fetches the rest as it opens.
	maxPrefetchWait = 10 * time.Minute
	// quickRound is a time for fetching one checkpoint's new files that is not worth shortening.
	quickRound = 500 * time.Millisecond
	// prefetchInterval is the pause between rounds, unless the rollout waits for the next one.
	prefetchInterval = 200 * time.Millisecond
)

// prefetcher follows the old workers' checkpoints in a rollout, and fetches the files that this worker will need. In
// each round it fetches what the latest checkpoint has added, so the rounds get shorter.
type prefetcher struct {
	engine *engine.Worker
	log    *slog.Logger
	stop   context.CancelFunc
	// caughtUp is closed when the rollout should wait no longer.
	caughtUp <-chan struct{}
	fetched  atomic.Uint64
}

func startPrefetcher(w *engine.Worker, url string, settings config.Config, log *slog.Logger) *prefetcher {
	ctx, stop := context.WithCancel(context.Background())
	waiting, endWait := context.WithTimeout(ctx, maxPrefetchWait)
	p := &prefetcher{engine: w, log: log, stop: stop, caughtUp: waiting.Done()}
	go func() {
		defer endWait()
		store, err := checkpoint.Open(url, settings)
		if err == nil {
			defer store.Close()
			err = p.follow(ctx, store, endWait)
		}
		if ctx.Err() == nil && err != nil {
			log.Warn("the state cannot be fetched in advance, so the rollout will pause for it", "error", err)
		}
		if bytes := p.fetched.Load(); bytes > 0 {
			log.Info("the worker has fetched state in advance", "bytes", bytes)
		}
	}()
	return p
}

// follow calls endWait once a round is quick, or not much quicker than the one before.
func (p *prefetcher) follow(ctx context.Context, store *checkpoint.Store, endWait func()) error {
	store = store.WithRetry(func(err error) {
		p.log.Warn("the state is out of reach, and the worker will try again", "error", err)
	})
	var fetchedNumber uint64
	for lastRound := time.Duration(math.MaxInt64); ctx.Err() == nil; {
		start := time.Now()
		point, err := store.Point(ctx, checkpoint.Latest)
		if errors.Is(err, checkpoint.ErrAbsent) {
			return nil
		}
		if err == nil && point.Number != fetchedNumber {
			err = p.engine.Prefetch(ctx, point, &p.fetched)
		}
		if errors.Is(err, checkpoint.ErrAbsent) { // The checkpoint was deleted meanwhile, so there is a later one.
			continue
		}
		if err != nil {
			return err
		}

		fetchedNumber = point.Number
		round := time.Since(start)
		if round < quickRound || round > lastRound/4*3 {
			endWait()
		}
		lastRound = round
		if !p.isBehind() {
			wait.Sleep(ctx, prefetchInterval)
		}
	}
	return nil
}

func (p *prefetcher) isBehind() bool {
	select {
	case <-p.caughtUp:
		return false
	default:
		return true
	}
}
