package file

import (
	"compress/gzip"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/connectors/internal/records"
)

const gzipMagic = "\x1f\x8b"

// isPackedCopy reports whether a file is gzipped although the file of the place was not.
func (p *Position) isPackedCopy(file io.ReaderAt) bool {
	top, err := before(file, 2, 2)
	if err != nil || string(top) != gzipMagic || p.isGzip() {
		return false
	}
	same, _ := p.Read.fits(file, false) // unpacking it meets the same error
	return !same
}

// content returns a file's bytes from an offset on, unpacked if it is a gzipped copy.
func (p *Position) content(file *os.File, offset int64) (io.Reader, error) {
	if !p.isPackedCopy(file) {
		return io.NewSectionReader(file, offset, math.MaxInt64), nil
	}
	unpacked, err := gzip.NewReader(io.NewSectionReader(file, 0, math.MaxInt64))
	if err == nil {
		_, err = io.CopyN(io.Discard, unpacked, offset)
	}
	return unpacked, err
}

// isHeldBy reports whether a file begins with what was read, going by the first and the last of those bytes.
func (p *Position) isHeldBy(m match) (bool, error) {
	if p.Read.Size == 0 {
		return true, nil
	}
	file, err := os.Open(m.path)
	if err != nil {
		return false, err
	}
	defer file.Close()
	var edges [2][]byte
	for i, offset := range []int64{0, max(p.Read.Size-edgeBytes, 0)} {
		edges[i] = make([]byte, min(p.Read.Size, edgeBytes))
		content, err := p.content(file, offset)
		if err == nil {
			_, err = io.ReadFull(content, edges[i])
		}
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return false, nil
		}
		if err != nil || p.Digest == "" && crc32.Checksum(edges[0], castagnoli) != p.Read.Head {
			return false, err
		}
	}
	if p.Digest != "" {
		return fmt.Sprintf("%016x", xxh3.Hash(slices.Concat(edges[:]...))) == p.Digest, nil
	}
	return crc32.Checksum(edges[1], castagnoli) == p.Read.Tail, nil
}

// carryOver returns the place as it is in a file that was found for it, and whether the file has what was read.
func (p Position) carryOver(file *os.File, m match) (_ Position, fits bool, err error) {
	if p.Digest == "" && !p.isPackedCopy(file) {
		fits, err = p.fits(file, m)
		return p, fits, err
	}
	if fits, err = p.isHeldBy(m); err != nil || !fits {
		return p, false, err
	}
	if p.Digest != "" {
		err = p.replaceDigest(file)
	}
	if err != nil || !p.isPackedCopy(file) {
		return p, true, err
	}
	content, err := p.content(file, p.Hole)
	if err == nil {
		p.Mark, err = p.Mark.Gzipped(content)
	}
	p.Mark.Skip += p.Hole
	p.Hole, p.Read, p.Whole = 0, fingerprint{}, false
	return p, true, err
}

// replaceDigest gives a place from [PositionOf] the fingerprint and the encoding that all others have.
func (p *Position) replaceDigest(file *os.File) error {
	content, err := p.content(file, 0)
	if err != nil {
		return err
	}
	var read printer
	if _, err := io.CopyN(&read, content, p.Read.Size); err != nil {
		return err
	}
	if content, err = p.content(file, 0); err != nil {
		return err
	}
	p.Mark, err = records.MarkAt(content, p.Mark.Offset, p.Mark.Line)
	p.Read, p.Digest = read.fingerprint, ""
	return err
}

// bytesInPackedCopy returns how many a file's gzipped copy has after those that were read.
func (k *known) bytesInPackedCopy() int64 {
	file, err := os.Open(k.home.path)
	if err != nil {
		return 0
	}
	defer file.Close()
	content, err := k.content(file, k.Read.Size)
	if err != nil {
		return 0
	}
	after, _ := io.Copy(io.Discard, content) // reading the file reports the error
	return after
}
