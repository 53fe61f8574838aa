package lake

import (
	"context"
	"slices"
)

// Health is what was wrong with a source when it was last read.
type Health struct {
	// Problems concern all of its tables.
	Problems []string  `json:"problems"`
	Warnings []Warning `json:"warnings,omitempty"`
	// Inactive says that its pool runs and is deactivated.
	Inactive bool `json:"inactive,omitempty"`
}

// Warning is something that lets the source go on.
type Warning struct {
	Text string `json:"text"`
	// Stops is the table that it keeps from being read, if any.
	Stops string `json:"stops,omitempty"`
}

// Equal takes nil and empty lists for the same.
func (h Health) Equal(other Health) bool {
	return h.Inactive == other.Inactive && slices.Equal(h.Problems, other.Problems) && slices.Equal(h.Warnings, other.Warnings)
}

type healthRecord struct {
	Version int `json:"version"`
	Health
}

// healthVersion added Inactive.
const healthVersion = 2

func (*healthRecord) NewestVersion() int { return healthVersion }

func healthKey(source string) string { return sourceRecords(source) + "health.json" }

// Health returns that of a source, and whether it has ever been tried.
func (l Lake) Health(ctx context.Context, source string) (h Health, tried bool, _ error) {
	var r healthRecord
	err := l.getJSON(ctx, healthKey(source), &r)
	return r.Health, err == nil, orAbsent(err)
}

// SaveHealth replaces it, unless it is the same.
func (l Lake) SaveHealth(ctx context.Context, source string, h Health) error {
	if known, tried, _ := l.Health(ctx, source); tried && known.Equal(h) {
		return nil
	}
	return l.putJSON(ctx, healthKey(source), healthRecord{healthVersion, h})
}
