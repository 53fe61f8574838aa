package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	passageBytes = 16 << 10
	// maxWordBytes keeps a passage within the size of a tuple.
	maxWordBytes = 15 << 20
)

type place struct {
	file string
	line int
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.file, p.line) }

func (p place) after(text string) place {
	p.line += strings.Count(text, "\n") + strings.Count(text, "\r") - strings.Count(text, "\r\n")
	return p
}

// readPassages cuts a file into passages, however long its lines are. Bytes that
// are not UTF-8 separate words, and flaw names the first of them.
func readPassages(name string, file io.Reader, yield func(located) error) (flaw, err error) {
	text, err := decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	at := place{name, 1}
	var cut cutter
	scanner := bufio.NewScanner(text)
	scanner.Buffer(make([]byte, passageBytes), maxWordBytes)
	scanner.Split(cut.atLastSeparator)
	for scanner.Scan() {
		passage := scanner.Text()
		if flaw == nil && !utf8.ValidString(passage) {
			flaw = describeBadByte(passage, at)
		}
		if err := yield(located{Passage{passage}, at}); err != nil {
			return flaw, err
		}
		at = at.after(passage)
	}
	switch err := scanner.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return flaw, fmt.Errorf("%v: a word is longer than %d bytes", at, maxWordBytes)
	case err != nil:
		return flaw, fmt.Errorf("%v: %w", at, err)
	}
	return flaw, nil
}

// cutter remembers how much of a long word it has seen, so that it reads each byte once.
type cutter struct{ wordBytes int }

func (c *cutter) atLastSeparator(data []byte, atEOF bool) (advance int, token []byte, err error) {
	if atEOF && len(data) > 0 {
		return len(data), data, nil
	}
	whole := len(data)
	for i := max(whole-utf8.UTFMax, 0); i < len(data); i++ {
		if !utf8.FullRune(data[i:]) {
			whole = i
			break
		}
	}
	if whole > 0 && data[whole-1] == '\r' { // its '\n' may be in the next read
		whole--
	}
	for end := whole; end > c.wordBytes; {
		r, size := utf8.DecodeLastRune(data[:end])
		if separates(r) {
			c.wordBytes = whole - end
			return end, data[:end], nil
		}
		end -= size
	}
	c.wordBytes = whole
	return 0, nil, nil
}

func describeBadByte(passage string, at place) error {
	i := 0
	for {
		r, size := utf8.DecodeRuneInString(passage[i:])
		if r == utf8.RuneError && size <= 1 {
			return fmt.Errorf("%v: byte 0x%02X is not UTF-8, so words around such bytes are counted in pieces; "+
				"convert the file first, for example with iconv -f WINDOWS-1252 -t UTF-8", at.after(passage[:i]), passage[i])
		}
		i += size
	}
}

// decode returns a file's text as UTF-8. A UTF-8 byte order mark stays, since it separates words anyway.
func decode(file io.Reader) (io.Reader, error) {
	start, err := readStart(file)
	var r io.Reader = bytes.NewReader(start)
	if err == nil {
		r = io.MultiReader(r, file)
	} else if !errors.Is(err, io.EOF) { // a terminal says EOF only once, so it is not read again
		return nil, err
	}
	switch has := func(mark string) bool { return bytes.HasPrefix(start, []byte(mark)) }; {
	case has("\xff\xfe\x00\x00"), has("\x00\x00\xfe\xff"):
		return nil, errors.New("the text is UTF-32; convert it with iconv -f UTF-32 -t UTF-8")
	case has("\xff\xfe"), has("\xfe\xff"):
		return transform.NewReader(r, unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM).NewDecoder()), nil
	case looksLikeUTF16(start):
		return nil, errors.New("the text looks like UTF-16 with no byte order mark; convert it with iconv -f UTF-16LE (or UTF-16BE) -t UTF-8")
	}
	return r, nil
}

// readStart reads enough to tell the encoding. It waits for more than two bytes
// only when they hint at a wide one, so that a short typed line is not held up.
func readStart(file io.Reader) ([]byte, error) {
	const wideSampleBytes = 64
	start := make([]byte, 0, 4096)
	for {
		n, err := file.Read(start[len(start):cap(start)])
		start = start[:len(start)+n]
		wide := bytes.IndexByte(start, 0) >= 0 || bytes.HasPrefix(start, []byte("\xff\xfe"))
		if err != nil || len(start) >= wideSampleBytes || len(start) >= 2 && !wide {
			return start, err
		}
	}
}

// looksLikeUTF16 finds the zero that UTF-16 puts on one side of every space and Latin letter.
func looksLikeUTF16(start []byte) bool {
	var zeros [2]int
	for i, b := range start {
		if b == 0 {
			zeros[i%2]++
		}
	}
	most, least := max(zeros[0], zeros[1]), min(zeros[0], zeros[1])
	return most >= 3 && most*20 > len(start) && least*10 < most
}
