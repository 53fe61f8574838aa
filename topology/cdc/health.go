package cdc

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

const healthEvery = 2 * time.Second

// recordHealth keeps what is wrong with each source in the lake, where the status of a pipeline is read.
func (s *sourceSpout) recordHealth() {
	for ctx := s.task.Context(); wait.For(ctx, healthEvery); {
		s.saveHealth(ctx)
	}
}

func (s *sourceSpout) saveLastHealth() {
	ctx, cancel := context.WithTimeout(context.Background(), lastSaveTimeout)
	defer cancel()
	s.saveHealth(ctx)
}

func (s *sourceSpout) saveHealth(ctx context.Context) {
	changed := map[*keeper]lake.Health{}
	s.mu.Lock()
	for _, k := range s.keepers {
		if h := k.health(); k.index == 0 && (k.recorded == nil || !k.recorded.Equal(h)) {
			changed[k] = h
		}
	}
	s.mu.Unlock()
	for k, h := range changed {
		if s.lake.SaveHealth(ctx, k.source.Name, h) != nil {
			return // raw reports an outage of the lake, and the next round tries again
		}
		k.recorded = &h
	}
}

// health is called with the lock held.
func (k *keeper) health() (h lake.Health) {
	shown := k.report()
	h.Inactive = shown.State == progress.Inactive
	for _, text := range shown.Warnings {
		if i := slices.IndexFunc(k.warnings, func(w lake.Warning) bool { return w.Text == text }); i >= 0 {
			h.Warnings = append(h.Warnings, k.warnings[i])
		} else {
			h.Problems = append(h.Problems, text)
		}
	}
	if _, partly := errors.AsType[partlyRead](k.failure); partly && len(h.Warnings) > 0 { // they say which tables it lacks
		return h
	}
	if shown.State == progress.Failing && (k.down || len(h.Problems) == 0) && !slices.Contains(shown.Warnings, shown.LastError) {
		h.Problems = append(h.Problems, shown.LastError)
	}
	return h
}

// effects is called with the lock held.
func (k *keeper) effects() []progress.Effect {
	var unreadBytes int64
	if k.shown.Kind == "files" { // of other sources the status cannot tell
		unreadBytes = k.shown.Lag + k.shown.PendingBytes
	}
	effects := append(effectsOf(k.health(), unreadBytes), k.readersEffects...)
	for i := range effects {
		effects[i].Place = k.shown.Place
	}
	return effects
}

func (s *sourceSpout) Activate()   { s.setInactive(false) }
func (s *sourceSpout) Deactivate() { s.setInactive(true) }

func (s *sourceSpout) setInactive(inactive bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inactive = inactive
}

func (o *outlet) Affect(all []progress.Effect) {
	o.note(func(*progress.Source) { o.readersEffects = all })
}

func (o *outlet) Warn(all []lake.Warning) {
	o.note(func(shown *progress.Source) {
		o.warnings, shown.Warnings = all, nil
		for _, w := range all {
			shown.Warnings = append(shown.Warnings, w.Text)
		}
	})
}
