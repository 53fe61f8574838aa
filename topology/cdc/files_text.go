package cdc

import (
	"bytes"
	"io"

	"golang.org/x/net/html/charset"
	"golang.org/x/text/encoding"
)

// fileText is a file's encoding. Positions count the file's own bytes, so lines are cut before they are decoded.
type fileText struct {
	encoding encoding.Encoding
	newline  []byte
}

// textOf goes by the file's byte-order mark. Without one it is UTF-8.
func textOf(file io.ReaderAt) fileText {
	top := make([]byte, 2)
	n, _ := file.ReadAt(top, 0) // reading the lines reports a failure
	e, name, marked := charset.DetermineEncoding(top[:n], "")
	if !marked || name == "utf-8" {
		return fileText{newline: []byte("\n")}
	}
	newline, _ := e.NewEncoder().Bytes([]byte("\n"))
	return fileText{e, newline}
}

func (t fileText) decode(data []byte) []byte {
	if t.encoding == nil {
		return data
	}
	text, _ := t.encoding.NewDecoder().Bytes(data) // it replaces what it cannot decode
	return text
}

// firstLineEnd returns the offset after the first newline, or 0.
func (t fileText) firstLineEnd(data []byte) int {
	for end := len(t.newline); end <= len(data); end += len(t.newline) {
		if bytes.HasSuffix(data[:end], t.newline) {
			return end
		}
	}
	return 0
}

// lastLineEnd returns the offset after the last newline, or 0.
func (t fileText) lastLineEnd(data []byte) int {
	end := len(data) - len(data)%len(t.newline)
	for end > 0 && !bytes.HasSuffix(data[:end], t.newline) {
		end -= len(t.newline)
	}
	return end
}
