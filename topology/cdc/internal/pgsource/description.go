package pgsource

import (
	"context"

	"github.com/gale-stream/gale/topology/cdc/internal/debezium"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
)

// sendDescription begins a snapshot with a row of nulls, which gives even an empty table its columns and key.
func (s *sitting) sendDescription(ctx context.Context, j job, l *layout) error {
	s.mu.Lock()
	since, void := j.stored.Since, j.stored.Snapshot != j.snapshot
	s.mu.Unlock()
	if void || j.sent.Rows > 0 {
		return nil
	}
	nulls := make([]cell, len(l.fields))
	r := l.record(change{op: debezium.DescribeOp, after: nulls, commit: since, millis: s.millis, snapshot: true})
	return s.out.Send(ctx, feed.Chunk{Records: []feed.Record{r}}, func() {})
}
