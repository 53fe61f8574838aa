package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/gale-stream/gale/topology"
)

// All of this runs with the journal and the file locked.

func (c *committer) publish(j *journal, staged topology.Staged, b batch, rows []byte) error {
	out, w := &c.file.out, j.writerOf(staged.StateID, c.file.task.Component())
	// The journal cannot tell if it is not the one that the batch was sealed for, or has forgotten the writer.
	unknown := b.Journal != j.ID || w.Checkpoint == 0 && j.Forgotten > b.Seen
	// What was sealed after the writer's last step is new whatever its number, which goes back with an older copy of the state.
	sealedSince := b.Journal == j.ID && w.Step > 0 && b.Seen >= w.Step
	switch {
	case staged.Published, !sealedSince && staged.Checkpoint == w.Checkpoint && w.has(staged):
		if out.inode != b.Inode || out.size <= b.Offset || out.size >= b.Offset+int64(len(rows)) {
			return nil
		}
		_, err := out.complete(b.Offset, rows) // the file has lost its end since
		return err
	case b.Journal == j.ID && w.hadBeforeGoingBack(staged, b.Seen), !sealedSince && staged.Checkpoint < w.Checkpoint:
		return nil
	case staged.Checkpoint > w.Checkpoint, sealedSince:
		if staged.Checkpoint <= w.Checkpoint {
			c.file.task.Warn("the state is older than the file's output, so records since then may be written again",
				"path", out.path, "checkpoint", staged.Checkpoint, "written", w.Checkpoint)
		}
		j.Steps++
		w.moveTo(staged.Checkpoint, j.Steps)
	}
	w.add(staged)
	if unknown {
		n, err := c.search(staged, b, rows)
		if err != nil {
			return err
		}
		if rows = rows[wholeRecords(rows[:n], b.Header != ""):]; len(rows) == 0 {
			return j.save()
		}
	}
	return c.append(j, b.Header, rows)
}

// search returns how much of a batch was written, from the file that it was sealed for and any that took its place.
func (c *committer) search(staged topology.Staged, b batch, rows []byte) (int, error) {
	out := &c.file.out
	if out.inode == b.Inode {
		return out.complete(b.Offset, rows)
	}
	rotated, err := openRotated(out.path, b.Inode)
	if err != nil {
		return 0, err
	}
	if rotated != nil {
		defer rotated.file.Close()
		if n, err := rotated.complete(b.Offset, rows); n > 0 || err != nil {
			return n, err
		}
	}
	n, err := out.complete(b.Offset, rows)
	if n == 0 && rotated == nil {
		c.file.task.Warn("the journal and the file that a checkpoint's records were for are gone, so they are written "+
			"to the new file; the old one may have had them too", "path", out.path, "checkpoint", staged.Checkpoint)
	}
	return n, err
}

// openRotated finds a file that was renamed within its folder, or returns nil.
func openRotated(path string, inode uint64) (*output, error) {
	rotated, found := folders{}.byInode(filepath.Dir(path))[inode]
	if !found {
		return nil, nil
	}
	file, err := os.OpenFile(rotated.path, os.O_RDWR|os.O_APPEND, 0)
	if err != nil {
		return nil, err
	}
	return &output{path: rotated.path, file: file, size: rotated.info.Size()}, nil
}

// append puts rows in the journal and then in the file, after a header if the file needs one.
func (c *committer) append(j *journal, header string, rows []byte) error {
	out := &c.file.out
	if j.End.Inode == out.inode && j.End.Offset <= out.size {
		out.sound = max(out.sound, j.End.Offset)
	}
	table, err := c.file.inspect()
	if err != nil {
		return err
	}
	p := &pending{Inode: out.inode, Offset: out.size, Header: header, data: rows}
	if table == nil && header != "" {
		p.Lead, p.data = len(header), append([]byte(header), rows...)
	} else if table.header() != header {
		return topology.Permanent(fmt.Errorf("%s has the header %q, and a checkpoint has rows for %q; move the file away and start again", out.path, table.header(), header))
	}
	j.Pending = p
	if err := j.save(); err != nil {
		return err
	}
	if err := out.append(c.file.task.Context(), p.data); err != nil {
		return err
	}
	out.table, j.Pending, j.End = table, nil, end{out.inode, out.size}
	return j.save()
}

// finish sees to an append that was cut short, or whose end was not noted.
func (c *committer) finish(j *journal) error {
	p, out := j.Pending, &c.file.out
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
	n, err := out.complete(p.Offset, p.data)
	if err != nil {
		return err
	}
	if rest := p.data[max(wholeRecords(p.data[:n], p.Header != ""), p.Lead):]; len(rest) > 0 {
		return c.append(j, p.Header, rest)
	}
	j.Pending = nil
	return j.save()
}

// complete looks for data that was to be appended at an offset, and returns how much of it the file has.
// If the file ends in a part of it, the rest is added. Other writers may have come before it, or after a part.
func (o *output) complete(offset int64, data []byte) (n int, _ error) {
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
	o.size, o.sound, o.table = o.size+int64(len(data)-n), 0, nil
	return len(data), writeDurably(o.file, data[n:]) // a killed writer had not synced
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

// wholeRecords returns the length of the records in output of the bolt's own that have their endings.
func wholeRecords(text []byte, csv bool) (length int) {
	quoted := false
	for i, c := range text {
		if quoted = quoted != (csv && c == '"'); !quoted && (c == '\n' || c == '\r') {
			length = i + 1
		}
	}
	return length
}
