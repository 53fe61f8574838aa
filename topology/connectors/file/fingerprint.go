package file

import (
	"bytes"
	"hash/crc32"
	"io"
)

// edgeBytes is the length of a fingerprint's head and tail.
const edgeBytes = 4096

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// fingerprint has checksums of a file's first Size bytes: of all of them, of the first few and of the last few.
type fingerprint struct {
	Size            int64
	All, Head, Tail uint32
}

// fits reports whether a file still begins with those bytes. Unless it is thorough, it reads only their head and tail.
func (p fingerprint) fits(file io.ReaderAt, thorough bool) (bool, error) {
	edge, same := min(p.Size, edgeBytes), true
	check := func(from, size int64, want uint32) error {
		sum := crc32.New(castagnoli)
		n, err := io.Copy(sum, io.NewSectionReader(file, from, size))
		same = n == size && sum.Sum32() == want
		return err
	}
	err := check(0, edge, p.Head)
	if err == nil && same && p.Size > edge {
		err = check(p.Size-edge, edge, p.Tail)
	}
	if err == nil && same && p.Size > 2*edge && thorough {
		err = check(0, p.Size, p.All)
	}
	return same, err
}

// edgesOf returns a fingerprint with no checksum of the whole. After an error it fits no file.
func edgesOf(file io.ReaderAt, size int64) fingerprint {
	head, _ := before(file, min(size, edgeBytes), edgeBytes)
	tail, _ := before(file, size, edgeBytes)
	return fingerprint{Size: size, Head: crc32.Checksum(head, castagnoli), Tail: crc32.Checksum(tail, castagnoli)}
}

// printer keeps the fingerprint of a file that is being read.
type printer struct {
	fingerprint
	tail []byte
}

// add takes bytes that were read at an offset, of which it may have had some before.
func (p *printer) add(data []byte, offset int64) {
	if data = data[min(p.Size-offset, int64(len(data))):]; len(data) == 0 {
		return
	}
	if p.Size < edgeBytes {
		p.Head = crc32.Update(p.Head, castagnoli, data[:min(int64(len(data)), edgeBytes-p.Size)])
	}
	p.tail = keepLast(p.tail, data, edgeBytes)
	p.Size, p.All, p.Tail = p.Size+int64(len(data)), crc32.Update(p.All, castagnoli, data), crc32.Checksum(p.tail, castagnoli)
}

// Write takes the bytes that follow those so far.
func (p *printer) Write(data []byte) (int, error) {
	p.add(data, p.Size)
	return len(data), nil
}

// peek takes the top of a file that has not been read yet, so that the file can be recognized if it is rotated first.
func (p *printer) peek(file io.ReaderAt, size int64) {
	if p.Size > 0 {
		return
	}
	if top, err := before(file, min(size, edgeBytes), edgeBytes); err == nil { // or reading it reports the error
		p.add(bytes.TrimRight(top, "\x00"), 0) // zeros may be padding, which will change
	}
}

// keepLast returns the last n bytes of kept and more, in the memory of kept.
func keepLast(kept, more []byte, n int) []byte {
	more = more[max(0, len(more)-n):]
	return append(append(kept[:0], kept[max(0, len(kept)+len(more)-n):]...), more...)
}

// before returns up to n bytes that end at an offset.
func before(file io.ReaderAt, offset, n int64) ([]byte, error) {
	data := make([]byte, min(offset, n))
	_, err := file.ReadAt(data, offset-int64(len(data)))
	return data, err
}
