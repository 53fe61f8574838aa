package s3

import (
	"container/list"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/bucket"
	"github.com/gale-stream/gale/topology/tuple"
)

const (
	// These are the memory that an open file takes, and a value that waits for a Parquet file, beyond their data.
	fileOverhead, cellOverhead = 512, 48
	// parquetCopies is how often the encoder copies the data: into dictionaries and pages, and into the file.
	parquetCopies = 2
)

// format makes the contents of one task's files.
type format interface {
	extension() string
	newContent() content
}

// content is the records of one file, in memory.
type content interface {
	// add returns the bytes that a record adds, before compression. An error leaves the content as it was.
	add(record tuple.Tuple) (size int, err error)
	// seal ends the file. What it returns is called on another goroutine.
	seal() (encode func() ([]byte, error))
}

// file is a partition's file while it is filled.
type file struct {
	folder, key   string
	content       content
	size, records int

	// The rest is the bolt's.
	anchors []topology.Anchor
	age     *time.Timer
	use     *list.Element
}

// filer is what the bolt and the committer share: it puts tuples in files, and has the bucket that they go to.
type filer struct {
	options BoltOptions
	levels  partitioning
	format  format
	task    *topology.Task
	bucket  *bucket.Bucket
	release func()

	// These are used again for each tuple.
	folder []byte
	record tuple.Tuple
	// addedBytes is the memory that the last tuple needs, with that of the file if it began one.
	addedBytes int

	// proven says that a file has been committed, so the setup is right.
	proven atomic.Bool
}

func (b *filer) connect(task *topology.Task) (err error) {
	if b.bucket, b.release, err = b.options.acquireBucket(); err != nil {
		return topology.Permanent(err)
	}
	if err := b.bucket.Check(task.Context()); err != nil {
		if b.release(); bucket.IsMistake(err) {
			return topology.Permanent(err)
		}
		return err
	}
	if b.task = task; b.options.Format == "parquet" {
		b.format = newTable(b.options.Columns, b.options.Compression)
	} else {
		b.format = jsonLines{gzip: b.options.Compression == "gzip"}
	}
	return nil
}

// add puts a tuple in the open file of its partition, or else in a new one, which the caller may add to those.
func (b *filer) add(t tuple.Tuple, open map[string]*file) (f *file, err error) {
	if b.folder, err = b.levels.appendFolder(b.folder[:0], t); err != nil {
		return nil, topology.Permanent(err)
	}
	b.addedBytes = 0
	if f = open[string(b.folder)]; f == nil {
		if f, err = b.newFile(string(b.folder)); err != nil {
			return nil, topology.Permanent(err)
		}
		b.addedBytes = fileOverhead
	}
	b.record = b.levels.appendRest(b.record[:0], t)
	size, err := f.content.add(b.record)
	if err != nil {
		return nil, topology.Permanent(err)
	}
	f.size, f.records = f.size+size, f.records+1
	b.addedBytes += size
	if b.options.Format == "parquet" {
		b.addedBytes += parquetCopies*size + cellOverhead*len(b.record)
	}
	return f, nil
}

func (b *filer) isFull(f *file) bool {
	return f.size >= b.options.MaxBytes || f.records >= b.options.MaxRecords
}

// newFile gives a name that sorts by time, and whose random part keeps it apart from those of any other task or run.
func (b *filer) newFile(folder string) (*file, error) {
	key := fmt.Sprintf("%spart-%s-%s%s", folder, time.Now().UTC().Format("20060102T150405.000Z"), strings.ToLower(rand.Text()), b.format.extension())
	if err := b.bucket.CheckKey(key); err != nil {
		return nil, fmt.Errorf("the tuple's partition cannot be a folder: %w", err)
	}
	return &file{folder: folder, key: key, content: b.format.newContent()}, nil
}

func (b *filer) committed(data []byte) {
	b.proven.Store(true)
	b.task.Counter("files_committed").Add(1)
	b.task.Counter("bytes_committed").Add(float64(len(data)))
}
