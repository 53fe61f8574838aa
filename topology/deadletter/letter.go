// Package deadletter keeps the records that sources have given up and no bolt takes, and queues them for replay.
//
// A [Store] is a folder on one machine, with a file of JSON lines for each spout, SPOUT.jsonl, and one for each batch
// that waits for replay, SPOUT@ID.jsonl. An [Archive] is in a place that machines share, such as S3, where nothing
// can be appended to or locked. Any number of processes may use either at once.
package deadletter

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/internal/spelling"
)

const version = 1

// causeUnreadable marks a line that is torn or of a later version. It is listed and kept as it is.
const causeUnreadable = "unreadable"

// Letter is one line of a dead-letter file.
type Letter struct {
	Version int       `json:"version"`
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Spout   string    `json:"spout"`
	// Position is where the source found the record, such as a file and a line.
	Position string `json:"position"`

	Cause string `json:"cause"`
	// Component is where the last try failed.
	Component string `json:"component,omitempty"`
	Error     string `json:"error"`
	Tries     int    `json:"tries"`

	// Record is what a replay emits, unless JSON cannot hold it exactly, Wire has it too and nobody has edited it.
	Record json.RawMessage `json:"record,omitempty"`
	Wire   []byte          `json:"wire,omitempty"`
	// Raw is the text that could not be made a record, and RawBytes the same if it is not UTF-8.
	Raw      string `json:"raw,omitempty"`
	RawBytes []byte `json:"raw_bytes,omitempty"`
	// Stream and Task say where the record was sent, unless that was the default stream.
	Stream string `json:"stream,omitempty"`
	Task   int    `json:"task,omitempty"`

	// Queued says that the letter waits for its spout to replay it.
	Queued bool `json:"queued,omitempty"`
}

// Replayable reports whether there is a record to emit. A malformed one has only its text.
func (l *Letter) Replayable() bool { return len(l.Record)+len(l.Wire) > 0 }

func (l *Letter) size() int {
	return len(l.Record) + len(l.Wire) + len(l.Raw) + len(l.RawBytes) + len(l.Error) + len(l.Position)
}

// Encode gives each letter a new id and the version, and returns them as lines of JSON.
func Encode(letters []Letter) ([]byte, error) {
	letters = withQueued(letters, false)
	for i := range letters {
		letters[i].Version, letters[i].ID = version, rand.Text()[:16]
	}
	return toLines(letters)
}

// withQueued returns a copy of letters that are all queued, or all not.
func withQueued(letters []Letter, queued bool) []Letter {
	letters = slices.Clone(letters)
	for i := range letters {
		letters[i].Queued = queued
	}
	return letters
}

func toLines(letters []Letter) ([]byte, error) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, l := range letters {
		if err := encoder.Encode(l); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
}

func fromLines(lines []byte, spout string) (letters []Letter) {
	_ = scan(bytes.NewReader(lines), spout, func(l Letter, _ []byte) bool { // memory can always be read
		letters = append(letters, l)
		return true
	})
	return letters
}

// digest names some text, in 16 hexadecimal digits.
func digest(text []byte) string { return fmt.Sprintf("%016x", xxh3.Hash(text)) }

func checkSpout(spout string) error {
	if !spelling.IsPlain(spout) {
		return fmt.Errorf("%q is not the name of a spout", spout)
	}
	return nil
}

// scan calls visit with each letter and its line, until visit returns false.
func scan(r io.Reader, spout string, visit func(l Letter, line []byte) bool) error {
	lines := bufio.NewReader(r)
	for number := 1; ; number++ {
		line, err := lines.ReadBytes('\n')
		last := errors.Is(err, io.EOF)
		if err != nil && !last {
			return err
		}
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		if len(line) > 0 && !visit(decode(line, spout, number), line) || last {
			return nil
		}
	}
}

func decode(line []byte, spout string, number int) (l Letter) {
	err := json.Unmarshal(line, &l)
	if err == nil && l.Version != version {
		err = fmt.Errorf("it has version %d and this program reads version %d", l.Version, version)
	}
	if err != nil {
		l = Letter{Version: version, Cause: causeUnreadable, Raw: string(line), Error: fmt.Sprintf("line %d of the dead-letter file: %v", number, err)}
	}
	if l.Spout = spout; l.ID == "" {
		l.ID = digest(line)
	}
	return l
}
