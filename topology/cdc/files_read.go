package cdc

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"github.com/go-faster/jx"
	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

const (
	maxLineBytes = 8 << 20
	digestBytes  = 4 << 10
)

var (
	byteOrderMark = []byte("\ufeff")
	indented      = regexp.MustCompile(`\A\x{feff}?[\[{]\r?\n[ \t]+["{]`)
)

func digest(file io.ReaderAt, offset int64) (string, error) {
	size := min(offset, digestBytes)
	ends := make([]byte, 2*size)
	_, headErr := file.ReadAt(ends[:size], 0)
	_, tailErr := file.ReadAt(ends[size:], offset-size)
	return fmt.Sprintf("%016x", xxh3.Hash(ends)), errors.Join(headErr, tailErr)
}

// has reports whether a position is one in this file.
func (f eventFile) has(at lake.Position) bool {
	file, err := os.Open(f.path)
	if err != nil {
		return false
	}
	defer file.Close()
	found, err := digest(file, at.Offset)
	return err == nil && found == at.Digest
}

// read sends a file's lines from its known position to the size that it had when it was found.
func (f *follower) read(ctx context.Context, found eventFile) error {
	file, err := os.Open(found.path)
	if err != nil {
		return err
	}
	defer file.Close()
	at := f.known[found.name]
	if info, err := file.Stat(); err != nil || !os.SameFile(info, found.info) {
		return errors.Join(err, errors.New("it was replaced while it was being opened"))
	}
	text := textOf(file)
	for size := found.info.Size(); ctx.Err() == nil; {
		p := feed.Lines{File: found.name, Before: at.Lines, Millis: found.info.ModTime().UnixMilli()}
		taken, err := f.next(io.NewSectionReader(file, at.Offset, size-at.Offset), text, &p)
		if err == nil && at.Offset == 0 {
			err = skipPreamble(&p)
		}
		if err != nil {
			return err
		}
		if at.Offset += taken; taken > 0 {
			at.Lines = p.Before + int64(bytes.Count(p.Data, []byte("\n")))
		}
		if p.TooLong {
			at.Lines++
		}
		if at.Digest, err = digest(file, at.Offset); err != nil {
			return err
		}
		f.known[found.name] = at
		if f.send(ctx, p, new(at)); taken == 0 || at.Offset == size {
			break
		}
	}
	return nil
}

// next fills a chunk, and returns by how much the file's position advances.
func (f *follower) next(rest *io.SectionReader, text fileText, c *feed.Lines) (taken int64, _ error) {
	for room := int64(feed.ChunkBytes); room <= maxLineBytes; room *= 2 {
		data := make([]byte, min(room, rest.Size()))
		if n, err := rest.ReadAt(data, 0); n < len(data) {
			return 0, err
		}
		end := text.lastLineEnd(data)
		if int64(len(data)) == rest.Size() && isWhole(text.decode(data[end:])) {
			end = len(data)
		}
		switch {
		case end > 0:
			c.Data = text.decode(data[:end])
			return int64(end), nil
		case int64(len(data)) < rest.Size():
		case f.pipeline.Once: // it may be half written, so the next run reads it again
			c.Data = text.decode(data)
			return 0, nil
		default:
			return 0, nil
		}
	}
	for data := make([]byte, feed.ChunkBytes); taken < rest.Size(); {
		n, err := rest.ReadAt(data, taken)
		if end := text.firstLineEnd(data[:n]); end > 0 {
			c.TooLong = true
			return taken + int64(end), nil
		} else if n == 0 {
			return 0, err
		}
		taken += int64(n)
	}
	return 0, fmt.Errorf("its last line has no end, and is longer than %d MiB", maxLineBytes>>20)
}

// isWhole reports whether a last line is complete although nothing ends it.
func isWhole(line []byte) bool {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark))
	return bytes.HasSuffix(line, []byte("}")) && jx.Valid(line)
}

// skipPreamble drops a comment such as a licence from a file's first chunk, and refuses a file that has no lines of text.
func skipPreamble(c *feed.Lines) error {
	begins := func(prefix string) bool { return bytes.HasPrefix(c.Data, []byte(prefix)) }
	switch {
	case begins("\x1f\x8b"), begins("\x28\xb5\x2f\xfd"), begins("PK\x03\x04"):
		return errors.New("it is compressed; unpack it first")
	case indented.Match(c.Data):
		return errors.New("it must have one message on each line; jq -c . makes that of indented JSON, and jq -c '.[]' of an array")
	case bytes.Contains(c.Data, []byte("}\r{")):
		return errors.New("its lines end in CR alone; save it with LF or CRLF")
	}
	text := bytes.TrimPrefix(c.Data, byteOrderMark)
	if comment, rest, ok := bytes.Cut(text, []byte("*/")); ok && bytes.HasPrefix(text, []byte("/*")) {
		c.Data, c.Before = rest, int64(bytes.Count(comment, []byte("\n")))
	}
	return nil
}
