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
	"github.com/gale-stream/gale/topology/internal/filesource"
	"github.com/gale-stream/gale/topology/internal/records"
	"github.com/gale-stream/gale/topology/tuple"
)

const (
	// A batch that is sealed before its barrier has partVersion, so that a release that predates parts rejects it.
	batchVersion, partVersion = 1, 2
	// batchHeaderRoom is enough for a batchHeader as JSON, not counting its CSV header.
	batchHeaderRoom = 256
)

// batchHeader describes the output that a task stages in a checkpoint. It is stored as a line of JSON, which the
// records follow.
type batchHeader struct {
	Version int `json:"version"`
	// Journal, Inode and Offset describe the file when the batch was sealed. The records go at or after that offset.
	Journal string `json:"journal"`
	Inode   uint64 `json:"inode"`
	Offset  int64  `json:"offset"`
	// Seen is the journal's Steps at some time before the barrier.
	Seen uint64 `json:"seen"`
	// Header is the CSV header that the records were made for.
	Header string `json:"header,omitempty"`
}

// committer replaces the sink under exactly-once.
type committer struct {
	// mu guards sink, journalID and seen, since SealPart and the first Stage of a CSV may run during a Publish.
	mu        sync.Mutex
	sink      *sink
	journalID string
	seen      uint64

	// staged has room for the batchHeader up to rowsAt, and then the records, so that sealing need not copy them.
	staged []byte
	rowsAt int
	// expectedBytes is the size of the last batch, or of the part before it. The next buffer is sized from it.
	expectedBytes int
	sealedPart    bool
	table         *csvTable
}

func isStream(path string) bool { return filesource.IsPipe("", path) || standardStream(path) != nil }

func notRegularError(path string) error {
	return topology.Permanent(fmt.Errorf("%s is not a regular file, so it cannot be written exactly once", path))
}

// Open reports a bad path or file before any input is read.
func (c *committer) Open(task *topology.Task) error {
	s := c.sink
	s.task = task
	s.out = output{path: s.options.Path, appendOnly: true}
	if isStream(s.out.path) {
		return notRegularError(s.out.path)
	}
	err := c.withLocks(task.Context(), func(*journal) (err error) {
		c.table, err = s.validateFile()
		if c.table != nil {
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
	return c.sink.Close()
}

func (c *committer) Stage(t tuple.Tuple) (err error) {
	var staged []byte
	ending := "\n"
	if c.sink.options.Format == records.JSONLines {
		staged, err = c.sink.encodeLine(t, c.buffer())
	} else {
		if err := c.ensureHeader(t); err != nil {
			return err
		}
		staged, err = c.table.appendRow(t, c.buffer())
		ending = c.table.ending
	}
	if err != nil {
		return topology.Permanent(err)
	}
	c.staged = append(staged, ending...) //nolint:gocritic // staged is c.staged with the record
	return nil
}

// buffer returns staged, which it allocates for a new batch. JSON may need six bytes for each byte of the CSV header.
func (c *committer) buffer() []byte {
	if c.staged == nil {
		c.rowsAt = batchHeaderRoom + len(`\u0000`)*len(c.table.header())
		c.staged = make([]byte, c.rowsAt, c.rowsAt+c.expectedBytes+c.expectedBytes/16)
	}
	return c.staged
}

// ensureHeader writes a missing CSV header at once, so that all tasks stage rows for the same columns.
func (c *committer) ensureHeader(first tuple.Tuple) error {
	if c.table != nil {
		return nil
	}
	s := c.sink
	proposed, header := s.newTable([]tuple.Tuple{first}, nil)
	if proposed == nil {
		return topology.Permanent(errNoFields)
	}
	err := c.withLocks(s.task.Context(), func(j *journal) (err error) {
		if c.table, err = s.validateFile(); err != nil || c.table != nil {
			return err
		}
		if err = c.append(j, string(header), nil, ""); err == nil {
			c.table, err = s.validateFile()
		}
		if err == nil && c.table == nil { // its names are all blank
			c.table = proposed
		}
		return err
	})
	if err != nil {
		s.task.Crash(err) // the error is not caused by the tuple
	}
	return err
}

// memoryPerStagedByte allows for the copies that a checkpoint makes, and for the garbage that they become.
const memoryPerStagedByte = 8

func (c *committer) StagedBytes() int { return memoryPerStagedByte * (len(c.staged) - c.rowsAt) }

func (c *committer) Seal() ([]byte, error) { return c.seal(batchVersion) }

func (c *committer) SealPart() ([]byte, error) { return c.seal(partVersion) }

func (c *committer) seal(version int) ([]byte, error) {
	staged, rowsAt := c.staged, c.rowsAt
	c.staged, c.rowsAt = nil, 0
	size := len(staged) - rowsAt
	if version == partVersion || !c.sealedPart {
		c.expectedBytes = size
	}
	c.sealedPart = version == partVersion
	if size == 0 {
		return nil, nil
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	b := batchHeader{Version: version, Journal: c.journalID, Seen: c.seen, Header: c.table.header()}
	if info, err := os.Stat(c.sink.options.Path); err == nil {
		b.Inode, b.Offset = filesource.Inode(info), info.Size()
	}
	head, err := json.Marshal(b)
	data := staged[rowsAt-len(head)-1:]
	copy(data, head)
	data[len(head)] = '\n'
	return data, err
}

func (c *committer) Publish(ctx context.Context, staged topology.Staged) error {
	var b batchHeader
	head, rows, _ := bytes.Cut(staged.Data, []byte("\n"))
	if err := json.Unmarshal(head, &b); err != nil || b.Version != batchVersion && b.Version != partVersion {
		return topology.Permanent(fmt.Errorf(
			"the output that checkpoint %d has for %s is not of version %d or %d, which this program reads",
			staged.Checkpoint, c.sink.options.Path, batchVersion, partVersion))
	}
	return c.withLocks(ctx, func(j *journal) error { return c.publish(j, staged, b, rows) })
}

// withLocks locks the journal and the file, completes any unfinished append, and then calls do.
func (c *committer) withLocks(ctx context.Context, do func(*journal) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	out := &c.sink.out
	j, err := openJournal(ctx, out.path)
	if err != nil {
		return err
	}
	defer j.close()
	if err := out.acquire(ctx); err != nil {
		return err
	}
	defer out.release()

	c.journalID, c.seen = j.ID, j.Steps
	if j.Pending != nil {
		if err := c.finishPending(j); err != nil {
			return err
		}
	}
	return do(j)
}
