package file

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"syscall"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/connectors/internal/records"
	"github.com/gale-stream/gale/topology/tuple"
)

const (
	// A batch that is sealed before its barrier has partVersion, so a program that knows no parts refuses it.
	batchVersion, partVersion = 1, 2
	// headRoom is enough for a batch's line of JSON, without its CSV header.
	headRoom = 256
)

// batch is what a task stages in a checkpoint: this as a line of JSON, and then the records.
type batch struct {
	Version int `json:"version"`
	// Journal, Inode and Offset are the file's when it was sealed. The records go at that offset or after it.
	Journal string `json:"journal"`
	Inode   uint64 `json:"inode"`
	Offset  int64  `json:"offset"`
	// Seen is the journal's Steps at some time before the barrier.
	Seen uint64 `json:"seen"`
	// Header is the CSV header that the records were made for.
	Header string `json:"header,omitempty"`
}

// committer takes the sink's place under exactly-once.
type committer struct {
	// mu guards file, journalID and seen, since SealPart and the first Stage of a CSV may come beside a Publish.
	mu        sync.Mutex
	file      *sink
	journalID string
	seen      uint64

	// staged has room for the batch's line, which ends at rowsAt, and then the records. So sealing copies nothing.
	staged []byte
	rowsAt int
	// sealedBytes is the size of the last batch, and the guess at that of the next.
	sealedBytes int
	table       *table
}

// Open finds a bad path or file before any input is read.
func (c *committer) Open(task *topology.Task) error {
	s := c.file
	s.task, s.out = task, output{path: s.options.Path, appendOnly: true}
	if isPipe("", s.out.path) || standardStream(s.out.path) != nil {
		return topology.Permanent(fmt.Errorf("%s is not a regular file, so it cannot be written exactly once", s.out.path))
	}
	err := c.locked(task.Context(), func(*journal) (err error) {
		if c.table, err = s.examine(); c.table != nil {
			return s.checkColumns(c.table)
		}
		return err
	})
	if err != nil {
		s.out.close()
	}
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENOTDIR) {
		return topology.Permanent(err)
	}
	return err
}

func (c *committer) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.file.Close()
}

func (c *committer) Stage(t tuple.Tuple) (err error) {
	var staged []byte
	ending := "\n"
	if c.file.options.Format == records.JSONLines {
		staged, err = t.AppendJSON(c.buffer())
	} else if err = c.settleTable(t); err != nil {
		return err
	} else {
		staged, err = c.table.appendRow(t, c.buffer())
		ending = c.table.ending
	}
	if err != nil {
		return topology.Permanent(err)
	}
	c.staged = append(staged, ending...) //nolint:gocritic // staged is c.staged with the record
	return nil
}

func (c *committer) buffer() []byte {
	if c.staged == nil {
		c.rowsAt = headRoom + len(`\u0000`)*len(c.table.header())
		c.staged = make([]byte, c.rowsAt, c.rowsAt+c.sealedBytes)
	}
	return c.staged
}

// settleTable writes a missing header at once, so that all tasks stage rows for the same columns.
func (c *committer) settleTable(first tuple.Tuple) error {
	if c.table != nil {
		return nil
	}
	s := c.file
	proposed, header := s.newTable([]tuple.Tuple{first}, nil)
	if proposed == nil {
		return topology.Permanent(errNoFields)
	}
	err := c.locked(s.task.Context(), func(j *journal) (err error) {
		if c.table, err = s.examine(); err != nil || c.table != nil {
			return err
		}
		if err = c.append(j, string(header), nil); err == nil {
			c.table, err = s.examine()
		}
		if err == nil && c.table == nil { // its names are all blank
			c.table = proposed
		}
		return err
	})
	if err != nil {
		s.task.Crash(err) // the tuple is not at fault
	}
	return err
}

func (c *committer) StagedBytes() int { return len(c.staged) - c.rowsAt }

func (c *committer) Seal() ([]byte, error) { return c.seal(batchVersion) }

func (c *committer) SealPart() ([]byte, error) { return c.seal(partVersion) }

func (c *committer) seal(version int) ([]byte, error) {
	staged, rowsAt := c.staged, c.rowsAt
	c.staged, c.rowsAt, c.sealedBytes = nil, 0, len(staged)-rowsAt
	if c.sealedBytes == 0 {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	b := batch{Version: version, Journal: c.journalID, Seen: c.seen, Header: c.table.header()}
	if info, err := os.Stat(c.file.options.Path); err == nil {
		b.Inode, b.Offset = identify(info).inode, info.Size()
	}
	head, err := json.Marshal(b)
	data := staged[rowsAt-len(head)-1:]
	copy(data, head)
	data[len(head)] = '\n'
	return data, err
}

func (c *committer) Publish(ctx context.Context, staged topology.Staged) error {
	var b batch
	head, rows, _ := bytes.Cut(staged.Data, []byte("\n"))
	if err := json.Unmarshal(head, &b); err != nil || b.Version != batchVersion && b.Version != partVersion {
		return topology.Permanent(fmt.Errorf(
			"the output that checkpoint %d has for %s is not of version %d or %d, which this program reads",
			staged.Checkpoint, c.file.options.Path, batchVersion, partVersion))
	}
	return c.locked(ctx, func(j *journal) error { return c.publish(j, staged, b, rows) })
}

// locked calls do with the journal and the file to itself, and no append unfinished.
func (c *committer) locked(ctx context.Context, do func(*journal) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := &c.file.out
	j, err := openJournal(ctx, out.path)
	if err != nil {
		return err
	}
	defer j.close()
	if err := out.acquire(ctx); err != nil {
		return err
	}
	defer out.release()
	if c.journalID, c.seen = j.ID, j.Steps; j.Pending != nil {
		if err := c.finish(j); err != nil {
			return err
		}
	}
	return do(j)
}
