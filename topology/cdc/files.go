package cdc

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
	"github.com/gale-stream/gale/topology/connectors/file"
)

// mostReported bounds the problems that are shown, as when no file of thousands can be read.
const mostReported = 10

// fileReader runs the file connector's follower from where the lake says that it left off.
type fileReader struct {
	reading
	lake     lake.Lake
	saver    *positionSaver
	watching sync.WaitGroup

	task *topology.Task
	out  feed.Outlet
	// arrival counts the bytes that this run has sent.
	arrival uint64
	// problems are those of the follower's last look, and shown the texts of the first few.
	problems []error
	shown    []string
}

func (r reading) pollEvery() time.Duration {
	return min(r.pipeline.shortestWaitOf(r.source)/4, 2*time.Second)
}

// lineReader leaves out the lake, which would feed on its own quarantine.
func (p *Pipeline) lineReader(source *Source, from lake.Positions) file.LineReader {
	dir, _ := filepath.Abs(p.Dir) // only a working folder that is gone fails, and then so does each file
	own, _ := filepath.Abs(p.Lake)
	return file.LineReader{
		Dir: dir, Paths: source.Files, From: from.Places, Once: p.Once,
		Skip:       func(path string) bool { return lake.Holds(own, path) },
		ChunkBytes: feed.ChunkBytes, MaxLineBytes: maxLineBytes, IsWhole: isWhole, CheckTop: checkTop,
	}
}

func (r *fileReader) Read(task *topology.Task, out feed.Outlet) error {
	ctx := task.Context()
	positions, err := r.lake.Positions(ctx, r.source.Name)
	if err != nil {
		return err
	}
	// The clock keeps it rising even if a reader in the source's former pool saves after this one.
	positions.Run = max(positions.Run+1, uint64(time.Now().Unix()))
	if err := r.lake.SavePositions(ctx, r.source.Name, positions); err != nil {
		return err
	}
	r.task, r.out, r.saver = task, out, startPositionSaver(task, r.lake, r.source.Name, positions)
	r.watching.Go(func() { r.watchUnread(ctx) })
	lines := r.pipeline.lineReader(r.source, positions)
	lines.PollEvery = r.pollEvery()
	if err := lines.Read(task, r.take); err != nil {
		return err
	}
	if len(r.problems) > 0 {
		return partlyRead{errors.Join(r.problems...)}
	}
	return nil
}

func (r *fileReader) take(step file.Step) error {
	ctx := r.task.Context()
	for _, loss := range step.Lost {
		if err := r.lake.RecordBreak(ctx, r.pipeline.Name, r.source.Name, breakOf(loss)); err != nil {
			return err
		}
	}
	if step.Problems != nil {
		r.show(step.Problems)
	}
	moved := step.Moved
	if len(moved) == 0 {
		return nil
	}
	lines := feed.Lines{
		File: step.File, Before: step.Before, Millis: step.Modified.UnixMilli(),
		Data: step.Lines, TooLong: step.TooLong, Run: r.saver.run, Arrival: r.arrival,
	}
	skipComment(&lines)
	r.arrival += uint64(len(lines.Data))
	return r.out.Send(ctx, feed.Chunk{Lines: lines}, func() { r.saver.move(moved) })
}

func breakOf(loss file.Loss) lake.Break {
	now := time.Now()
	return lake.Break{
		ID:    fmt.Sprintf("file-%016x-%d", xxh3.HashString(loss.File), loss.Modified.UnixNano()),
		Found: now, Until: now, Missing: true,
		Reason: fmt.Sprintf("the file %s had more after its first %d lines, "+
			"and was deleted, truncated or moved away before that was read", loss.File, loss.Lines),
	}
}

// show has the source fail for as long as any file cannot be read, although each problem is reported only once.
func (r *fileReader) show(problems []error) {
	var texts []string
	for _, err := range problems[:min(len(problems), mostReported)] {
		texts = append(texts, err.Error())
		if !r.pipeline.Once && !slices.Contains(r.shown, err.Error()) {
			r.task.Report(err)
		}
	}
	r.problems, r.shown = problems, texts
	r.out.Note(func(shown *progress.Source) {
		shown.State, shown.Warnings = progress.Reading, texts
		if len(texts) > 0 {
			shown.State = progress.Failing
		}
	})
}

func (r *fileReader) Close() error {
	if r.saver == nil {
		return nil
	}
	r.watching.Wait()
	return r.saver.close()
}

// takeFiles notes the unread bytes of a source's files.
func (s *survey) takeFiles(ctx context.Context) error {
	positions, err := s.lake.Positions(ctx, s.source.Name)
	if err != nil {
		return err
	}
	unread := s.lineReader(s.source, positions).Unread()
	for _, t := range s.tables {
		t.UnreadBytes = unread
	}
	return nil
}
