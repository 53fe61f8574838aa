package kafka

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
)

const (
	markerVersion = 1
	// mostRuns keeps a marker within offset.metadata.max.bytes, which is 4096 by default.
	mostRuns = 32
	// surelyRetained is how long Kafka is trusted to keep an offset. The default of offsets.retention.minutes is 7 days.
	surelyRetained = 24 * time.Hour
)

// marker is what Kafka keeps about a task's output, as an offset and its metadata. Checkpoint numbers are used
// again when an older copy of the state is put back, so they are compared only within one run of the task.
type marker struct {
	// offset is the highest checkpoint that was published, or -1 if Kafka has no marker.
	offset  int64
	Version int `json:"version"`
	// Runs has the most recently active last.
	Runs []position `json:"runs"`
	// Dropped is the highest checkpoint that was published by a run that no longer fits in Runs.
	Dropped uint64 `json:"dropped,omitempty"`
}

// position is the last output that a run has published. Its checkpoint is 0 while there is none.
type position struct {
	Run        uint64 `json:"run,string"`
	Checkpoint uint64 `json:"checkpoint"`
	Part       int    `json:"part,omitempty"`
}

// parseMarker also takes a marker without metadata, which has only the checkpoint.
func parseMarker(offset int64, metadata *string) (*marker, error) {
	m := &marker{offset: offset, Version: markerVersion}
	if offset < 0 || metadata == nil || *metadata == "" {
		return m, nil
	}
	if err := json.Unmarshal([]byte(*metadata), m); err != nil || m.Version != markerVersion {
		return nil, topology.Permanent(fmt.Errorf(
			"the metadata of its offset is not of version %d, which this program reads", markerVersion))
	}
	return m, nil
}

func (m *marker) metadata() *string {
	text, _ := json.Marshal(m) // plain data always marshals
	return new(string(text))
}

func (m *marker) find(run uint64) (_ position, found bool) {
	for _, p := range m.Runs {
		if p.Run == run {
			return p, true
		}
	}
	return position{Run: run}, false
}

func (m *marker) set(p position) {
	m.Runs = slices.DeleteFunc(m.Runs, func(other position) bool { return other.Run == p.Run })
	for len(m.Runs) >= mostRuns {
		m.Dropped = max(m.Dropped, m.Runs[0].Checkpoint)
		m.Runs = m.Runs[1:]
	}
	m.Runs = append(m.Runs, p)
	m.offset = max(m.offset, int64(p.Checkpoint))
}

// latest returns what was published last, by any run.
func (m *marker) latest() position {
	for _, p := range slices.Backward(m.Runs) {
		if p.Checkpoint > 0 {
			return p
		}
	}
	return position{Checkpoint: uint64(max(m.offset, 0))}
}

// verdict is what a marker says about staged output.
type verdict int

const (
	unwritten verdict = iota
	written
	// presumablyUnwritten output was not written, unless somebody has deleted the marker.
	presumablyUnwritten
	// forgotten output may or may not have been written.
	forgotten
)

// judge is told whether this run sealed the output, and whether the sealing run was in the marker by then.
func (m *marker) judge(s topology.Staged, run uint64, own, registered bool) verdict {
	if last, found := m.find(run); found {
		if last.Checkpoint > s.Checkpoint || last.Checkpoint == s.Checkpoint && last.Part >= s.Part {
			return written
		}
		return unwritten
	}
	// Records of version 1 name no run, so only the offset can tell.
	if run == noRun && m.offset >= int64(s.Checkpoint) {
		return written
	}
	if run == noRun && m.offset > 0 && len(m.Runs) == 0 {
		return unwritten
	}
	mayBeDropped := s.Checkpoint <= m.Dropped
	recent := s.Time.IsZero() || time.Since(s.Time) < surelyRetained
	switch {
	case own && (!mayBeDropped || !registered):
		return unwritten
	case !registered && !mayBeDropped && recent:
		return presumablyUnwritten
	default:
		return forgotten
	}
}
