package s3

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/bucket"
	"github.com/gale-stream/gale/topology/tuple"
)

const stagedVersion = 1

// stagedFiles is what a task stages in a checkpoint: this as a line of JSON, and then the files' bytes.
type stagedFiles struct {
	Version int          `json:"version"`
	Files   []stagedFile `json:"files"`
}

type stagedFile struct {
	Key  string `json:"key"`
	Size int    `json:"size"`
}

// committer takes the bolt's place under exactly-once. All of its files end at each checkpoint.
type committer struct {
	filer
	open map[string]*file
	full []*file
	// stagedBytes is the memory that those files take.
	stagedBytes int
	opened      time.Time
}

func (c *committer) Open(task *topology.Task) error {
	c.open, c.opened = map[string]*file{}, time.Now()
	return c.connect(task)
}

func (c *committer) Close() error {
	c.release()
	return nil
}

func (c *committer) Stage(t tuple.Tuple) error {
	f, err := c.add(t, c.open)
	if err != nil {
		return err
	}
	c.stagedBytes += c.addedBytes
	if c.isFull(f) {
		c.full = append(c.full, f)
		delete(c.open, f.folder)
	} else if f.records == 1 {
		c.open[f.folder] = f
	}
	return nil
}

func (c *committer) StagedBytes() int { return c.stagedBytes }

func (c *committer) SealPart() ([]byte, error) { return c.Seal() }

func (c *committer) Seal() ([]byte, error) {
	c.stagedBytes = 0
	files := slices.AppendSeq(c.full, maps.Values(c.open))
	if c.full, c.open = nil, map[string]*file{}; len(files) == 0 {
		return nil, nil
	}
	staged, parts := stagedFiles{Version: stagedVersion}, make([][]byte, 1, 1+len(files))
	for _, f := range files {
		data, err := f.content.seal()()
		if err != nil {
			return nil, err
		}
		f.content = nil
		staged.Files, parts = append(staged.Files, stagedFile{f.key, len(data)}), append(parts, data)
	}
	head, err := json.Marshal(staged)
	parts[0] = append(head, '\n') //nolint:gocritic // head is used no more
	return bytes.Join(parts, nil), err
}

// Publish creates the files under the names that the checkpoint has, so one that exists is already the same.
func (c *committer) Publish(ctx context.Context, s topology.Staged) error {
	if s.Published { // a file that is missing now has been removed since
		return nil
	}
	var staged stagedFiles
	head, rest, _ := bytes.Cut(s.Data, []byte("\n"))
	if err := json.Unmarshal(head, &staged); err != nil || staged.Version != stagedVersion {
		return topology.Permanent(fmt.Errorf("the files of checkpoint %d are not of version %d, which this program reads", s.Checkpoint, stagedVersion))
	}
	var uploads sync.WaitGroup
	defer uploads.Wait()
	// Each upload takes a slot and leaves its result there.
	slots := make(chan error, maxUploaders)
	for range maxUploaders {
		slots <- nil
	}
	for _, f := range staged.Files {
		if f.Size < 0 || f.Size > len(rest) {
			return topology.Permanent(fmt.Errorf("the files of checkpoint %d are damaged", s.Checkpoint))
		}
		if err := <-slots; err != nil {
			return err
		}
		data := rest[:f.Size]
		rest = rest[f.Size:]
		uploads.Go(func() { slots <- c.create(ctx, f.Key, data, s.Time.Before(c.opened)) })
	}
	for range maxUploaders {
		if err := <-slots; err != nil {
			return err
		}
	}
	return nil
}

func (c *committer) create(ctx context.Context, key string, data []byte, restored bool) error {
	switch err := c.bucket.Create(ctx, key, data); {
	case err == nil:
		c.committed(data)
		if restored {
			c.task.Warn("a file that the last run staged was missing, and is written now; "+
				"if that run wrote it and it was removed since, this is a second copy", "file", key)
		}
	case errors.Is(err, bucket.ErrExists):
	case bucket.IsMistake(err) && !c.proven.Load():
		return topology.Permanent(err)
	default:
		return err
	}
	return nil
}
