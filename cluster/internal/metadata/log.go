package metadata

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/store"
)

// A record's key has the offset of the snapshot before it, so that one delete drops a whole segment.
const (
	segmentKey  = "log/%020d/"
	recordKey   = segmentKey + "%020d"
	snapshotKey = "snapshot/%020d/"
	chunkKey    = snapshotKey + "%06d"
	// headKey holds the offset of the latest snapshot. It is written last, which makes a snapshot atomic.
	headKey = "head"
)

// Prefixes cover the names of all that a log stores.
var Prefixes = []string{"log/", "snapshot/", headKey}

// ErrTooLarge says that a record was refused and the log is unchanged.
var ErrTooLarge = fmt.Errorf("a record may have at most %d bytes", store.MaxValueBytes)

var errIncomplete = errors.New("the snapshot is incomplete")

// Log is the leader's handle on the log. It is not safe for concurrent use.
// After any error but ErrTooLarge, the leader must resign: the write may have happened.
type Log struct {
	lease store.Lease
	every int

	state *pb.State
	// records has the segment before the latest snapshot, which is kept for the audit trail, and all after it.
	records           []*pb.Record
	snapshot, segment uint64
	// tail is the key of the last record.
	tail string
}

// Open reads the log, and begins one if there is none. It takes a snapshot after each run of every records.
func Open(ctx context.Context, s store.Store, lease store.Lease, every int) (*Log, error) {
	l := &Log{lease: lease, every: every}
	if err := l.loadSnapshot(ctx, s); err != nil {
		return nil, err
	}
	entries, err := s.List(ctx, "log/")
	if err != nil {
		return nil, err
	}
	var recent []*pb.Record
	for _, e := range entries {
		r := &pb.Record{}
		if err := proto.Unmarshal(e.Value, r); err != nil {
			return nil, fmt.Errorf("the metadata record %s is damaged: %w", e.Key, err)
		}
		if l.records, l.tail = append(l.records, r), e.Key; r.Offset > l.snapshot || len(recent) > 0 {
			recent = append(recent, r)
		}
	}
	if l.state, err = Apply(l.state, recent...); err != nil {
		return nil, err
	}
	l.keepUnbroken()
	switch err = Check(l.state); {
	case err != nil:
		return nil, fmt.Errorf("the metadata log is damaged: %w", err)
	case l.state.Offset == 0:
		err = l.Append(ctx, "nimbus", &pb.Record{Summary: "began the log", Change: &pb.Record_BeginLog{BeginLog: rand.Text()}})
	case l.state.Offset > l.snapshot: // the last leader may have died in the middle of a snapshot
		err = lease.Write(ctx, change(store.DeletePrefix, nil, snapshotKey, l.state.Offset))
	}
	return l, err
}

// keepUnbroken forgets the records before any gap that the snapshot covers, since After finds a record by its offset.
func (l *Log) keepUnbroken() {
	first := len(l.records)
	for l.segment = l.state.Offset; first > 0 && l.segment > 0 && l.records[first-1].Offset == l.segment; l.segment-- {
		first--
	}
	l.records = l.records[first:]
}

func (l *Log) loadSnapshot(ctx context.Context, s store.Store) error {
	head, err := s.Get(ctx, headKey)
	if head == nil {
		return err
	}
	if l.snapshot, err = strconv.ParseUint(strings.TrimSpace(string(head)), 10, 64); err != nil {
		return fmt.Errorf("the metadata key %s is damaged: %w", headKey, err)
	}
	chunks, err := s.List(ctx, fmt.Sprintf(snapshotKey, l.snapshot))
	if err != nil {
		return err
	}
	if len(chunks) == 0 {
		return errIncomplete
	}
	var data []byte
	for _, chunk := range chunks {
		data = append(data, chunk.Value...)
	}
	if l.state, err = ParseState(data); err == nil && l.state.Offset != l.snapshot {
		err = errIncomplete
	}
	return err
}

// State returns the state after the last record.
func (l *Log) State() *pb.State { return l.state }

// Append stamps a record and makes it durable.
func (l *Log) Append(ctx context.Context, author string, r *pb.Record) error {
	r.Version, r.Offset, r.Time, r.Author = Version, l.state.Offset+1, time.Now().UnixMilli(), author
	next, err := Apply(l.state, r)
	if err != nil {
		return err
	}
	data, err := proto.Marshal(r)
	if err != nil || len(data) > store.MaxValueBytes {
		return errors.Join(ErrTooLarge, err)
	}
	changes := []store.Change{change(store.Create, data, recordKey, l.snapshot, r.Offset)}
	if l.tail != "" { // the store may have been restored to an earlier time, with the lease intact
		changes = append(changes, change(store.Require, nil, "%s", l.tail))
	}
	if err := l.lease.Write(ctx, changes...); err != nil {
		return err
	}
	l.state, l.records, l.tail = next, append(l.records, r), changes[0].Key
	if r.Offset-l.snapshot < uint64(l.every) {
		return nil
	}
	return l.compact(ctx)
}

func change(kind store.ChangeKind, value []byte, key string, args ...any) store.Change {
	return store.Change{Kind: kind, Entry: store.Entry{Key: fmt.Sprintf(key, args...), Value: value}}
}

func (l *Log) compact(ctx context.Context) error {
	offset := l.state.Offset
	data, err := proto.Marshal(l.state)
	for i := 0; err == nil && len(data) > 0; i++ {
		n := min(len(data), store.MaxValueBytes)
		err, data = l.lease.Write(ctx, change(store.Put, data[:n], chunkKey, offset, i)), data[n:]
	}
	if err != nil {
		return err
	}
	changes := []store.Change{
		change(store.Put, []byte(strconv.FormatUint(offset, 10)), headKey),
		change(store.DeletePrefix, nil, snapshotKey, l.snapshot),
	}
	if l.segment != l.snapshot {
		changes = append(changes, change(store.DeletePrefix, nil, segmentKey, l.segment))
	}
	if err := l.lease.Write(ctx, changes...); err != nil {
		return err
	}
	l.records = slices.Clone(l.After(l.snapshot))
	l.segment, l.snapshot = l.snapshot, offset
	return nil
}

// After returns the records that are kept and have a greater offset.
func (l *Log) After(offset uint64) []*pb.Record {
	return slices.Clip(l.records[min(max(offset, l.segment)-l.segment, uint64(len(l.records))):])
}

// Answer returns what a follower at this place in this log lacks.
func (l *Log) Answer(ctx context.Context, logID string, offset uint64) (*pb.PollAnswer, error) {
	// A follower that is ahead has met a later leader, unless the store was restored. A deposed one must not take it back in time.
	if offset > 0 && logID != l.state.LogId || offset > l.state.Offset {
		if err := l.lease.Write(ctx); err != nil {
			return nil, err
		}
	}
	if logID != l.state.LogId || offset < l.snapshot && l.state.Offset-offset > uint64(l.every) || offset > l.state.Offset || offset < l.segment {
		return &pb.PollAnswer{Snapshot: l.state}, nil
	}
	return &pb.PollAnswer{Records: l.After(offset)}, nil
}
