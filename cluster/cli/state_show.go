package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/cli/internal/command"
	"github.com/gale-stream/gale/cluster/cli/internal/view"
	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/statedisk"
)

// stateEntry is a line of gale state show. Per-task state has a task in place of a key.
type stateEntry struct {
	Component string          `json:"component"`
	State     string          `json:"state"`
	Task      *uint32         `json:"task,omitempty"`
	Key       json.RawMessage `json:"key,omitempty"`
	Value     any             `json:"value"`
	Expires   time.Time       `json:"expires,omitzero"`
}

func stateShowCommand() *cobra.Command {
	var component, key string
	cmd := &cobra.Command{
		Use:   "show PLACE [POINT]",
		Short: "Print the keys and values of a checkpoint, by default the latest, as JSON lines",
		Args:  cobra.RangeArgs(1, 2),
	}
	cmd.Flags().StringVar(&component, "component", "", "only the state of the component with this `ID`")
	cmd.Flags().StringVar(&key, "key", "",
		"only this `KEY`, as it is printed, or the value of one of its fields; a string needs no quotes")
	return onState(cmd, func(s stateSession, args []string) error {
		command.SurviveBrokenPipe() // so that temporary files are deleted when a reader such as head goes away
		point, err := s.store.Point(s.Ctx, pointArg(args))
		if err != nil {
			return err
		}
		parts, err := partsOf(point, component)
		if err != nil {
			return err
		}
		p := &statePrinter{stateSession: s, point: point, buffer: bufio.NewWriter(s.Stdout)}
		if cmd.Flags().Changed("key") {
			p.key = &key
		}
		for _, part := range parts {
			if err == nil {
				err = p.printPart(part)
			}
		}
		if errors.Is(err, checkpoint.ErrAbsent) {
			err = fmt.Errorf("%w; pin it first, with gale state pin", err)
		}
		if err = errors.Join(err, p.buffer.Flush()); errors.Is(err, syscall.EPIPE) {
			return nil
		}
		return err
	})
}

// partsOf returns the parts of a checkpoint that hold a component's state, or for "", every component's.
func partsOf(point *checkpoint.Point, component string) (parts []*wirepb.Part, err error) {
	var known []string
	for _, part := range point.Parts {
		known = append(known, part.Component)
		if !isInternal(part) && (component == "" || component == part.Component) {
			parts = append(parts, part)
		}
	}
	if component != "" && !slices.Contains(known, component) {
		return nil, fmt.Errorf("it has no state of a component %q, only of: %s",
			component, strings.Join(slices.Compact(known), ", "))
	}
	return parts, nil
}

type statePrinter struct {
	stateSession
	point  *checkpoint.Point
	key    *string
	buffer *bufio.Writer
	// printed counts the lines so far.
	printed int
}

// printPart prints all tasks' shares of a state. For one key it first tries the key groups that usually have it, since
// a share on disk must be fetched to be read.
func (p *statePrinter) printPart(part *wirepb.Part) error {
	before := p.printed
	if p.key != nil && !part.Global && !slices.ContainsFunc(part.Shares, isInMemory) {
		for _, group := range likelyGroups(serialization.Shape(part.KeyShape), *p.key) {
			if err := p.printShares(part, statedisk.Groups{First: group, Last: group}); err != nil {
				return err
			}
		}
	}
	if p.printed > before {
		return nil
	}
	return p.printShares(part, statedisk.AllGroups)
}

func isInMemory(share *wirepb.Share) bool { return !statedisk.IsOnDisk(share) }

// printShares prints what the shares on disk have of some key groups, and all of the other shares.
func (p *statePrinter) printShares(part *wirepb.Part, groups statedisk.Groups) (err error) {
	for _, share := range part.Shares {
		if isInMemory(share) {
			err = p.printRecords(part, share)
		} else {
			err = p.printDatabases(part, share, groups)
		}
		if err != nil {
			return fmt.Errorf("component %q, state %q: %w", part.Component, part.Name, err)
		}
	}
	return nil
}

// printRecords prints a share that was in memory. It reads from the newest record to the oldest and skips the keys that
// it has seen, so it keeps only one blob and that task's keys in memory.
func (p *statePrinter) printRecords(part *wirepb.Part, share *wirepb.Share) error {
	seen := map[string]struct{}{}
	for _, b := range slices.Backward(share.Blobs) {
		var records []checkpoint.Record
		data, err := p.point.ReadBlob(p.Ctx, b)
		if err == nil {
			err = checkpoint.EachRecord(data, func(r checkpoint.Record) error {
				records = append(records, r)
				return nil
			})
		}
		if err != nil {
			return err
		}
		for _, r := range slices.Backward(records) {
			_, replaced := seen[string(r.Key)]
			if part.Kind == wirepb.Part_KEYED {
				seen[string(r.Key)] = struct{}{}
			}
			if replaced || r.Deleted {
				continue
			}
			if err := p.print(part, share, r); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *statePrinter) print(part *wirepb.Part, share *wirepb.Share, r checkpoint.Record) (err error) {
	entry := stateEntry{Component: part.Component, State: part.Name, Task: &share.Task}
	if part.Kind == wirepb.Part_KEYED {
		key, err := serialization.Shape(part.KeyShape).Decode(r.Key)
		if err != nil {
			return err
		}
		if entry.Key, err = plainJSON(key); err != nil {
			return err
		}
		entry.Task = nil
	}
	if p.key != nil && !keyMatches(entry.Key, *p.key) {
		return nil
	}
	if r.Expires != 0 {
		entry.Expires = time.UnixMilli(r.Expires).UTC()
	}
	if entry.Value, err = serialization.Shape(part.ValueShape).Decode(r.Value); err != nil {
		return err
	}
	line, err := plainJSON(entry)
	if err == nil {
		p.printed++
		_, err = fmt.Fprintln(p.buffer, view.PrintableJSON(line))
	}
	return err
}

// plainJSON is like json.Marshal, but does not escape <, > and &.
func plainJSON(v any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return bytes.TrimSpace(text.Bytes()), err
}

// keyMatches reports whether --key selects a key: as its JSON, as a bare string, or as the value of any of its fields.
func keyMatches(key json.RawMessage, wanted string) bool {
	var text string
	var fields map[string]json.RawMessage
	switch {
	case len(key) == 0:
		return false
	case string(key) == wanted:
		return true
	case json.Unmarshal(key, &text) == nil:
		return text == wanted || text == strconv.Quote(wanted) // YAML bolts quote a key that is not a word
	case json.Unmarshal(key, &fields) != nil:
		return false
	}
	for _, field := range fields {
		if keyMatches(field, wanted) {
			return true
		}
	}
	return false
}
