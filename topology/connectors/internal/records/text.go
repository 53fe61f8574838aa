package records

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

const (
	gzipMagic = "\x1f\x8b"
	utf8BOM   = "\xef\xbb\xbf"
)

var (
	// utf32Encodings are missing from the library's indexes.
	utf32Encodings = map[string]encoding.Encoding{
		"utf-32le": utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM),
		"utf-32be": utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM),
	}

	notText = []struct{ magic, advice string }{
		{"PK\x03\x04", "a zip archive or an .xlsx workbook; unpack it, or save the sheet as CSV"},
		{"\xd0\xcf\x11\xe0", "an .xls workbook or another Office file; save the sheet as CSV"},
		{"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"},
		{"\xfd7zXZ\x00", "compressed with xz; unpack it, or use gzip"},
		{"BZh91AY&SY", "compressed with bzip2; unpack it, or use gzip"},
		{"PAR1\x15", "a Parquet file; export it as CSV or JSON lines"},
		{gzipMagic, "compressed with gzip twice; unpack it once"},
	}
)

// findEncoding returns nil for UTF-8, which is checked and not converted.
func findEncoding(name string) (encoding.Encoding, error) {
	if e := utf32Encodings[name]; e != nil || name == "" {
		return e, nil
	}
	e, err := htmlindex.Get(name)
	if err != nil {
		e, err = htmlindex.Get(strings.ReplaceAll(name, "-", ""))
	}
	if err != nil {
		e, _ = ianaindex.IANA.Encoding(name)
	}
	switch e {
	case nil, encoding.Replacement:
		return nil, fmt.Errorf("%q is not a known encoding, such as utf-8, utf-16le, windows-1252 or shift_jis", name)
	case unicode.UTF8:
		return nil, nil
	}
	return e, nil
}

// openText returns r as UTF-8, from a mark on and without a byte-order mark.
func openText(r io.Reader, encodingName string, input *Input) (*text, error) {
	from := input.From
	t := &text{dialect: from.Dialect, start: from.Skip, entries: []entry{{raw: from.Offset}}}
	raw := &stickyReader{Reader: r, read: from.Offset}
	packed := bufio.NewReader(raw)
	if from.Dialect == nil {
		t.dialect = &Dialect{Gzip: begins(packed, gzipMagic)}
	}
	in, unpacked := packed, &gzipReader{in: packed, ended: func(int64) {}}
	if t.dialect.Gzip {
		in, input.gzip = bufio.NewReader(&stickyReader{Reader: unpacked}), unpacked
	}
	if from.Dialect == nil {
		if err := t.readTop(in, encodingName); err != nil {
			return nil, err
		}
	}
	e, err := findEncoding(t.dialect.Encoding)
	if err != nil {
		return nil, err
	}
	if e != nil {
		newline, _ := e.NewEncoder().String("\n") // every encoding has one
		input.codeUnit = int64(len(newline))
	}
	switch {
	case e == nil:
		t.Reader, t.verbatim = in, !t.dialect.Gzip
		unpacked.ended = func(size int64) { t.addEntry(raw.read-int64(packed.Buffered()), size) }
	case t.dialect.Gzip, e == japanese.ISO2022JP, e == simplifiedchinese.HZGB2312: // what a byte means depends on those before it
		t.Reader = e.NewDecoder().Reader(in)
	default:
		t.Reader = transform.NewReader(in, &entering{e.NewDecoder(), t, t.entries[0]})
	}
	_, err = io.CopyN(io.Discard, t.Reader, t.start)
	if errors.Is(err, io.EOF) {
		err = errShortOfMark
	}
	return t, err
}

// readTop refuses what is not text, and takes the encoding from a byte-order mark, or else the named one.
func (t *text) readTop(in *bufio.Reader, named string) error {
	for _, kind := range notText {
		if begins(in, kind.magic) {
			return fmt.Errorf("it is not text: it is %s", kind.advice)
		}
	}
	t.dialect.Encoding = named
	// Every mark begins with such a byte. Waiting for more after any other would hold up a short first line.
	if first, _ := in.Peek(1); len(first) == 0 || first[0] < utf8BOM[0] {
		return nil
	}
	top, _ := in.Peek(len(utf8BOM))
	if _, name, marked := charset.DetermineEncoding(top, ""); marked {
		t.start = int64(len(utf8BOM)) // which is what any mark is converted to
		if named != "utf-32le" {      // its mark begins with that of UTF-16
			t.dialect.Encoding = name
		}
	}
	return nil
}

// begins waits for another byte only while those before it match.
func begins(in *bufio.Reader, prefix string) bool {
	for n := 1; n <= len(prefix); n++ {
		if head, _ := in.Peek(n); string(head) != prefix[:n] {
			return false
		}
	}
	return true
}

// stickyReader repeats its first error, which a Peek would otherwise use up.
type stickyReader struct {
	io.Reader
	err  error
	read int64
}

func (s *stickyReader) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.Reader.Read(p)
	}
	s.read += int64(n)
	return n, s.err
}

// gzipReader reads member after member. The library's own way would hold back the end of one until the next began.
type gzipReader struct {
	in     *bufio.Reader
	member gzip.Reader
	inside bool
	// ended is told the size of the text so far, after each member.
	ended func(size int64)
	size  int64
}

func (g *gzipReader) Read(p []byte) (n int, err error) {
	for n == 0 && err == nil {
		if !g.inside {
			for begins(g.in, "\x00") { // padding, as tape tools add
				_, _ = g.in.Discard(1)
			}
			if err = g.member.Reset(g.in); err != nil {
				break
			}
			g.member.Multistream(false)
		}
		n, err = g.member.Read(p)
		g.size += int64(n)
		if g.inside = !errors.Is(err, io.EOF); !g.inside {
			err = nil
			g.ended(g.size)
		}
	}
	switch {
	case err == nil, errors.Is(err, io.EOF):
		return n, err
	case errors.Is(err, io.ErrUnexpectedEOF):
		return n, errors.New("the gzip data is truncated")
	}
	return n, fmt.Errorf("the gzip data cannot be read to its end: %w", err)
}

// printable spells the bytes that are not UTF-8 as \xNN, so that they survive in a dead letter's JSON.
func printable(raw []byte) string {
	var text bytes.Buffer
	for len(raw) > 0 {
		r, size := utf8.DecodeRune(raw)
		if r == utf8.RuneError && size == 1 {
			fmt.Fprintf(&text, `\x%02x`, raw[0])
		} else {
			text.Write(raw[:size])
		}
		raw = raw[size:]
	}
	return text.String()
}
