package cdc

import (
	"bytes"
	"errors"
	"regexp"

	"github.com/go-faster/jx"

	"github.com/gale-stream/gale/topology/cdc/internal/feed"
)

const maxLineBytes = 8 << 20

var (
	byteOrderMark = []byte("\ufeff")
	indented      = regexp.MustCompile(`\A[\[{]\r?\n[ \t]+["{]`)
)

// isWhole reports whether a last line is complete although nothing ends it.
func isWhole(line []byte) bool {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark))
	return bytes.HasSuffix(line, []byte("}")) && jx.Valid(line)
}

// checkTop refuses a file that does not have a message on each line.
func checkTop(text []byte) error {
	switch {
	case indented.Match(text):
		return errors.New("it must have one message on each line; " +
			"jq -c . makes that of indented JSON, and jq -c '.[]' of an array")
	case bytes.Contains(text, []byte("}\r{")):
		return errors.New("its lines end in CR alone; save it with LF or CRLF")
	}
	return nil
}

// skipComment drops a comment such as a licence from the top of a file.
func skipComment(c *feed.Lines) {
	if c.Before > 0 || !bytes.HasPrefix(c.Data, []byte("/*")) {
		return
	}
	if comment, rest, closed := bytes.Cut(c.Data, []byte("*/")); closed {
		c.Data, c.Before = rest, int64(bytes.Count(comment, []byte("\n")))
	}
}
