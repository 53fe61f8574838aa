package lake

import (
	"context"
	"fmt"
)

// RepairMark is the place in a PostgreSQL server's log that the rows of the latest repair depend on.
// A source has one for each start of its server during which a table was repaired.
type RepairMark struct {
	Version int    `json:"version"`
	Epoch   uint64 `json:"epoch"`
	// Started is when the server was started, in microseconds.
	Started int64 `json:"started"`
	// A message with the Hash lies between the LSNs From and To. There is none if the hash is 0.
	From uint64 `json:"from"`
	To   uint64 `json:"to"`
	Hash uint64 `json:"hash"`
}

func repairMarks(source string) string { return sourceRecords(source) + "repairs/" }

func (m RepairMark) key(source string) string {
	return fmt.Sprintf("%s%d.json", repairMarks(source), m.Started)
}

// SaveRepairMark replaces any from the same start of the server.
func (l Lake) SaveRepairMark(ctx context.Context, source string, m RepairMark) error {
	m.Version = Version
	return l.putJSON(ctx, m.key(source), m)
}

// RepairMarks returns those of a source.
func (l Lake) RepairMarks(ctx context.Context, source string) ([]RepairMark, error) {
	objects, err := l.List(ctx, repairMarks(source))
	marks := make([]RepairMark, len(objects))
	for i := 0; i < len(objects) && err == nil; i++ {
		err = l.getJSON(ctx, objects[i].Key, &marks[i])
	}
	return marks, err
}

// DeleteRepairMark follows once the source's own record depends on later log.
func (l Lake) DeleteRepairMark(ctx context.Context, source string, m RepairMark) error {
	return l.Delete(ctx, m.key(source))
}
