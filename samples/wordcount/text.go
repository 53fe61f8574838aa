package main

import (
	"bufio"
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
	text := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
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
