package engine

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology/driver"
)

// ending is a bolt's way from the end of its input to its close. Each step is
// recorded before its hook is called, so a restart does not repeat it.
type ending struct {
	step endingStep

	holding  driver.Holding
	deadline time.Time
	patience alarm
}

type endingStep uint8

const (
	inputOpen endingStep = iota
	inputEnded
	flushed
	finished
)

func (b *bolt) windDown() {
	e := &b.ending
	if e.step == inputEnded {
		e.step = flushed
		b.flush()
	}
	if e.step == flushed && !b.flushOutage.Failing() && b.backgroundSettled() {
		e.step = finished
		if err := b.user.Finish(); err != nil {
			b.Defect(fmt.Errorf("in Finish: %w", err))
		}
	}
	if e.step == finished && b.backgroundSettled() {
		b.end()
	}
}

// backgroundSettled reports whether the bolt's own goroutines are done with what
// it holds. Tracked tuples need no waiting: their spouts have ended, so their
// trees are closed. Untracked ones get a message timeout from the last progress.
func (b *bolt) backgroundSettled() bool {
	b.user.Ship()
	e, holding := &b.ending, b.user.Holding()
	switch {
	case !holding.Async || holding.Untracked+holding.Durable == 0:
		return true
	case holding.Durable > 0:
		return false
	case holding != e.holding:
		timeout := b.component.Config.MessageTimeout
		e.holding, e.deadline = holding, time.Now().Add(timeout)
		e.patience.set(timeout)
	}
	return !time.Now().Before(e.deadline)
}
