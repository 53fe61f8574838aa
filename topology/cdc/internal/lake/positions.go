package lake

import (
	"context"
	"maps"
	"slices"

	"github.com/gale-stream/gale/topology/connectors/file"
)

const positionsVersion = 2

// Positions says how much of each of a source's files the lake holds.
type Positions struct {
	// Run rises each time that the source is opened. It is the first number of a message's arrival.
	Run    uint64          `json:"run"`
	Places []file.Position `json:"places"`
}

type positionsRecord struct {
	Version int `json:"version"`
	Positions
	// Files is what version 1 has in the place of Places, by the files' names.
	Files map[string]struct {
		Offset int64  `json:"offset"`
		Lines  int64  `json:"lines"`
		Digest string `json:"digest"`
	} `json:"files,omitempty"`
}

func (positionsRecord) NewestVersion() int { return positionsVersion }

func positionsKey(source string) string { return sourceRecords(source) + "files.json" }

// Positions returns those of a source, which are empty if it has never run.
func (l Lake) Positions(ctx context.Context, source string) (Positions, error) {
	var record positionsRecord
	err := l.getJSON(ctx, positionsKey(source), &record)
	for _, name := range slices.Sorted(maps.Keys(record.Files)) {
		if at := record.Files[name]; at.Offset > 0 {
			record.Places = append(record.Places, file.PositionOf(name, at.Offset, at.Lines, at.Digest))
		}
	}
	return record.Positions, orAbsent(err)
}

// SavePositions replaces them. Those of a writer that was cut off can only be behind, which makes lines be read again.
func (l Lake) SavePositions(ctx context.Context, source string, p Positions) error {
	return l.putJSON(ctx, positionsKey(source), positionsRecord{Version: positionsVersion, Positions: p})
}
