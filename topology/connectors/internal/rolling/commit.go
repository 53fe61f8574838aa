package rolling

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
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/internal/objects"
)

const stagedVersion = 1

// stagedFiles is the header of a task's staged output. It is stored as one line of JSON, followed by the files' bytes.
type stagedFiles struct {
	Version int          `json:"version"`
	Files   []stagedFile `json:"files"`
}

type stagedFile struct {
	Key  string `json:"key"`
	Size int    `json:"size"`
}

// Committer replaces the bolt under exactly-once or with an updating input. It seals all of its files at each
// checkpoint.
type Committer[T any] struct {
	sink[T]
	open map[string]*file
	full []*file
	// stagedBytes is the memory that the open and full files take.
	stagedBytes int
	// opened tells output that was restored from an earlier run from this run's.
	opened time.Time
}

// NewCommitter takes options that are resolved.
func NewCommitter[T any](o Options, encoder *structs.Encoder[T]) *Committer[T] {
	return &Committer[T]{sink: sink[T]{options: o, encoder: encoder}}
}

// Open connects to the store.
func (c *Committer[T]) Open(task *topology.Task) error {
	c.open = map[string]*file{}
	c.opened = time.Now()
	return c.connect(task)
}

// Close releases the store.
func (c *Committer[T]) Close() error {
	c.release()
	return nil
}

// Stage implements [topology.Committer].
func (c *Committer[T]) Stage(t T) error {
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

// StagedBytes implements [topology.PartSealer].
func (c *Committer[T]) StagedBytes() int { return c.stagedBytes }

// SealPart implements [topology.PartSealer].
func (c *Committer[T]) SealPart() ([]byte, error) { return c.Seal() }

// Seal implements [topology.Committer].
func (c *Committer[T]) Seal() ([]byte, error) {
	c.stagedBytes = 0
	files := slices.AppendSeq(c.full, maps.Values(c.open))
	c.full, c.open = nil, map[string]*file{}
	if len(files) == 0 {
		return nil, nil
	}

	staged := stagedFiles{Version: stagedVersion}
	parts := make([][]byte, 1, 1+len(files)) // The first part is the header.
	for _, f := range files {
		data, err := c.seal(f)()
		if err != nil {
			return nil, err
		}
		staged.Files = append(staged.Files, stagedFile{f.key, len(data)})
		parts = append(parts, data)
	}
	head, err := json.Marshal(staged)
	parts[0] = append(head, '\n') //nolint:gocritic // head is used no more
	return bytes.Join(parts, nil), err
}

// Publish creates the files under the keys that the checkpoint recorded. It is idempotent, because a file that already
// exists under such a key has the same content.
func (c *Committer[T]) Publish(ctx context.Context, s topology.Staged) error {
	if s.Published { // If a file is missing now, somebody has deleted it on purpose.
		return nil
	}
	var staged stagedFiles
	head, rest, _ := bytes.Cut(s.Data, []byte("\n"))
	if err := json.Unmarshal(head, &staged); err != nil || staged.Version != stagedVersion {
		return topology.Permanent(fmt.Errorf(
			"the files of checkpoint %d are not of version %d, which this program reads", s.Checkpoint, stagedVersion))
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

func (c *Committer[T]) create(ctx context.Context, key string, data []byte, restored bool) error {
	err := c.store.Create(ctx, key, data)
	switch {
	case err == nil:
		c.countCommit(data)
		if restored {
			c.task.Warn("a file that the last run staged was missing, and is written now; "+
				"if that run wrote it and it was removed since, this is a second copy", "file", key)
		}
	case errors.Is(err, objects.ErrExists):
		// An earlier attempt has published it.
	case objects.IsPermanent(err) && !c.hasCommitted.Load():
		return topology.Permanent(err)
	default:
		return err
	}
	return nil
}
