// Package deadletter keeps the records that sources have given up and no bolt takes, and queues them for replay.
//
// A topology's folder has a file of JSON lines for each spout, SPOUT.jsonl, and
// one for each batch that waits for replay, SPOUT@ID.jsonl. Any number of processes may use it at once.
package deadletter

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/zeebo/xxh3"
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

// Encode gives each letter a new id and the version, and returns them as lines of JSON.
func Encode(letters []Letter) ([]byte, error) {
	var lines bytes.Buffer
	encoder := json.NewEncoder(&lines)
	encoder.SetEscapeHTML(false)
	for _, l := range letters {
		l.Version, l.ID, l.Queued = version, rand.Text()[:16], false
		if err := encoder.Encode(l); err != nil {
			return nil, err
		}
	}
	return lines.Bytes(), nil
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
		l.ID = fmt.Sprintf("%016x", xxh3.Hash(line))
	}
	return l
}
