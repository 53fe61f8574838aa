package cdc

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/wait"
	"github.com/gale-stream/gale/topology/connectors/file"
)

const (
	saveEvery = 500 * time.Millisecond
	// lastSaveTimeout bounds the save on closing. Without it, the lines since the one before are read again.
	lastSaveTimeout = 4 * time.Second
)

// positionSaver writes to the lake how far raw holds each of a source's files.
type positionSaver struct {
	lake    lake.Lake
	source  string
	run     uint64
	changed wait.Bell
	saving  sync.WaitGroup

	mu      sync.Mutex
	byID    map[int]file.Position
	unsaved bool
}

func startPositionSaver(task *topology.Task, l lake.Lake, source string, from lake.Positions) *positionSaver {
	s := &positionSaver{lake: l, source: source, run: from.Run, changed: wait.NewBell()}
	s.byID = maps.Collect(slices.All(from.Places))
	s.saving.Go(func() { s.keepSaving(task) })
	return s
}

// move notes positions that raw has reached, and forgets those that are nil.
func (s *positionSaver) move(moved map[int]*file.Position) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, to := range moved {
		if to == nil {
			delete(s.byID, id)
		} else {
			s.byID[id] = *to
		}
	}
	s.unsaved = true
	s.changed.Ring()
}

func (s *positionSaver) keepSaving(task *topology.Task) {
	for ctx := task.Context(); ctx.Err() == nil; wait.For(ctx, saveEvery) {
		select {
		case <-s.changed:
		case <-ctx.Done():
			return
		}
		if err := s.save(ctx); ctx.Err() == nil {
			task.Report(err)
		}
	}
}

func (s *positionSaver) save(ctx context.Context) error {
	positions, unsaved := s.takeUnsaved()
	if !unsaved {
		return nil
	}
	err := s.lake.SavePositions(ctx, s.source, positions)
	if err != nil {
		s.move(nil) // so that it is tried again
	}
	return err
}

func (s *positionSaver) takeUnsaved() (positions lake.Positions, unsaved bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	unsaved, s.unsaved = s.unsaved, false
	positions.Run = s.run
	for _, id := range slices.Sorted(maps.Keys(s.byID)) {
		positions.Places = append(positions.Places, s.byID[id])
	}
	return positions, unsaved
}

func (s *positionSaver) close() error {
	s.saving.Wait()
	ctx, cancel := context.WithTimeout(context.Background(), lastSaveTimeout)
	defer cancel()
	return s.save(ctx)
}
