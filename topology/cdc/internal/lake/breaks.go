package lake

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/bucket"
)

// Break is a place at which a source's positions do not go on from those before, as after a failover or a loss of records.
type Break struct {
	// ID is made of letters, digits and dashes. A reader that finds the same break again gives it the same one.
	ID    string    `json:"id"`
	Found time.Time `json:"found"`
	// Reason is a clause for the user that says what happened and where: the server, timeline, topic, partition or offset.
	Reason string `json:"reason"`
	// Missing says that changes may be lost and that Gale cannot read them again, which pauses the tables concerned.
	Missing bool `json:"missing,omitempty"`
	// ReadAgain says that the reader takes a snapshot of every table because of it.
	ReadAgain bool `json:"read_again,omitempty"`
	// Topic is empty if the break concerns the whole source.
	Topic string `json:"topic,omitempty"`
	// Until is a time after which no record of the topic is lost: the timestamp of the first record after the gap,
	// or Found if there is none yet.
	Until time.Time `json:"until,omitzero"`
}

type breakRecord struct {
	Version int `json:"version"`
	Break
}

func breakRecords(source string) string { return sourceRecords(source) + "breaks/" }

func breakKey(source, id string) string { return breakRecords(source) + escape(id) + ".json" }

// RecordBreak stores a break of a source once, and has the running pipeline heed it.
// A reader calls it before it sends anything from after the break.
func (l Lake) RecordBreak(ctx context.Context, pipeline, source string, b Break) error {
	data, err := json.Marshal(breakRecord{Version, b})
	if err != nil {
		return err
	}
	err = l.Create(ctx, breakKey(source, b.ID), data)
	if err != nil && !errors.Is(err, bucket.ErrExists) {
		return err
	}
	return l.Nudge(ctx, pipeline)
}

// Breaks returns those of a source, the oldest first. A break never changes, so any that are known are not read again.
func (l Lake) Breaks(ctx context.Context, source string, known ...Break) ([]Break, error) {
	objects, err := l.List(ctx, breakRecords(source))
	if err != nil {
		return nil, err
	}
	byKey := map[string]Break{}
	for _, b := range known {
		byKey[breakKey(source, b.ID)] = b
	}
	var breaks []Break
	for _, o := range objects {
		if b, ok := byKey[o.Key]; ok {
			breaks = append(breaks, b)
			continue
		}
		var record breakRecord
		if err := l.getJSON(ctx, o.Key, &record); err != nil {
			return nil, err
		}
		breaks = append(breaks, record.Break)
	}
	slices.SortStableFunc(breaks, func(a, b Break) int { return a.Found.Compare(b.Found) })
	return breaks, nil
}
