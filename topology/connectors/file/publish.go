package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/internal/filesource"
)

// The functions in this file run with the journal and the output file locked.

// publish appends a staged batch, except for what has been appended before.
func (c *committer) publish(j *journal, staged topology.Staged, b batchHeader, rows []byte) error {
	out := &c.sink.out
	w := j.writerOf(staged.StateID, c.sink.task.Component())
	// The journal cannot tell whether the batch was written if it has been replaced, or has evicted the writer.
	unknown := b.Journal != j.ID || w.Checkpoint == 0 && j.Forgotten > b.Seen
	// A batch that was sealed after the writer's last step is new, whatever its checkpoint number. The numbers go
	// back when an older copy of the state is restored.
	sealedSince := b.Journal == j.ID && w.Step > 0 && b.Seen >= w.Step
	switch {
	case staged.Published, !sealedSince && staged.Checkpoint == w.Checkpoint && w.has(staged):
		// The batch was published, and is completed only if the file has since been cut off inside it.
		if out.inode != b.Inode || out.size <= b.Offset || out.size >= b.Offset+int64(len(rows)) {
			return nil
		}
		_, err := out.completeAppend(b.Offset, rows)
		return err
	case b.Journal == j.ID && w.publishedBeforeRewind(staged, b.Seen):
		return nil
	case !sealedSince && staged.Checkpoint < w.Checkpoint: // all tasks have published every earlier checkpoint
		return nil
	case staged.Checkpoint > w.Checkpoint, sealedSince:
		if staged.Checkpoint <= w.Checkpoint {
			c.sink.task.Warn("the state is older than the file's output, so records since then may be written again",
				"path", out.path, "checkpoint", staged.Checkpoint, "written", w.Checkpoint)
		}
		j.Steps++
		w.moveTo(staged.Checkpoint, j.Steps)
	}

	w.add(staged)
	if unknown {
		n, err := c.findWritten(staged, b, rows)
		if err != nil {
			return err
		}
		rows = rows[wholeRecordsLength(rows[:n], b.Header != ""):]
		if len(rows) == 0 {
			return j.save()
		}
	}
	return c.append(j, b.Header, rows, staged.File)
}

// findWritten returns how many bytes of a batch have been written. It searches the file that the batch was sealed for,
// and then any file that has replaced it.
func (c *committer) findWritten(staged topology.Staged, b batchHeader, rows []byte) (int, error) {
	out := &c.sink.out
	if out.inode == b.Inode {
		return out.completeAppend(b.Offset, rows)
	}
	rotated, err := openRotated(out.path, b.Inode)
	if err != nil {
		return 0, err
	}
	if rotated != nil {
		defer rotated.file.Close()
		if n, err := rotated.completeAppend(b.Offset, rows); n > 0 || err != nil {
			return n, err
		}
	}
	n, err := out.completeAppend(b.Offset, rows)
	if n == 0 && rotated == nil {
		c.sink.task.Warn("the journal and the file that a checkpoint's records were for are gone, so they are written "+
			"to the new file; the old one may have had them too", "path", out.path, "checkpoint", staged.Checkpoint)
	}
	return n, err
}

// openRotated finds a file that was renamed within its folder, or returns nil.
func openRotated(path string, inode uint64) (*output, error) {
	rotatedPath, info := filesource.FindInode(filepath.Dir(path), inode)
	if info == nil {
		return nil, nil
	}
	file, err := os.OpenFile(rotatedPath, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	return &output{path: rotatedPath, file: file, size: info.Size()}, nil
}

// append records rows in the journal and then writes them to the file, after a CSV header if the file needs one.
// blob, unless it is empty, is a file that ends in rows. No append may be pending if there is one.
func (c *committer) append(j *journal, header string, rows []byte, blob string) error {
	out := &c.sink.out
	if j.End.Inode == out.inode && j.End.Offset <= out.size {
		out.validSize = max(out.validSize, j.End.Offset)
	}
	table, err := c.sink.prepareAppend()
	if err != nil {
		return err
	}
	p := &pendingAppend{Inode: out.inode, Offset: out.size, Header: header, data: rows}
	if table == nil && header != "" {
		p.Lead, p.data = len(header), append([]byte(header), rows...)
		blob = "" // It does not have the header.
	} else if table.header() != header {
		return topology.Permanent(fmt.Errorf(
			"%s has the header %q, and a checkpoint has rows for %q; move the file away and start again",
			out.path, table.header(), header))
	}

	if err := j.begin(p, blob); err != nil {
		return err
	}
	if err := out.append(c.sink.task.Context(), p.data); err != nil {
		return err
	}
	out.table = table
	j.End = appendEnd{Inode: out.inode, Offset: out.size}
	return j.finish()
}

// finishPending completes an append that was interrupted, or whose completion the journal does not record.
func (c *committer) finishPending(j *journal) error {
	p, out := j.Pending, &c.sink.out
	if out.inode != p.Inode {
		rotated, err := openRotated(out.path, p.Inode)
		if err != nil {
			return err
		}
		if rotated != nil {
			defer rotated.file.Close()
			out = rotated
		}
	}
	n, err := out.completeAppend(p.Offset, p.data)
	if err != nil {
		return err
	}
	if rest := p.data[max(wholeRecordsLength(p.data[:n], p.Header != ""), p.Lead):]; len(rest) > 0 {
		return c.append(j, p.Header, rest, "")
	}
	return j.finish()
}

// completeAppend searches for data that was to be appended at an offset, and returns how many of its bytes the file
// has. If the file ends in a prefix of data, it appends the rest. Other writers may have appended before the data, or
// after a prefix of it.
func (o *output) completeAppend(offset int64, data []byte) (n int, _ error) {
	if o.size <= offset {
		return 0, nil
	}
	found := make([]byte, min(int64(len(data)), o.size-offset))
	if _, err := o.file.ReadAt(found, offset); err != nil {
		return 0, err
	}
	for n < len(found) && found[n] == data[n] {
		n++
	}
	if n < len(data) && offset+int64(n) < o.size {
		if has, err := contains(io.NewSectionReader(o.file, offset, o.size-offset), data); err != nil || !has {
			return n, err
		}
		n = len(data)
	}
	o.size += int64(len(data) - n)
	o.validSize, o.table = 0, nil
	// The sync is needed even if nothing is missing, since a killed writer may not have synced.
	return len(data), writeDurably(o.file, data[n:])
}

func contains(in *io.SectionReader, data []byte) (bool, error) {
	step := max(len(data), blockBytes)
	window := make([]byte, min(int64(step+len(data)), in.Size()))
	for at := int64(0); at+int64(len(data)) <= in.Size(); at += int64(step) {
		n, err := in.ReadAt(window, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return false, err
		}
		if bytes.Contains(window[:n], data) {
			return true, nil
		}
	}
	return false, nil
}

// wholeRecordsLength returns the length of the complete records at the start of text that the bolt has encoded.
func wholeRecordsLength(text []byte, csv bool) (length int) {
	quoted := false
	for i, c := range text {
		quoted = quoted != (csv && c == '"')
		if !quoted && (c == '\n' || c == '\r') {
			length = i + 1
		}
	}
	return length
}
