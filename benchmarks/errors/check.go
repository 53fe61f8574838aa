package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/gale-stream/gale/topology/deadletter"
)

// check compares a run's dead letters and output with what follows from its input, and counts the letters.
// A run that is not complete may lack some of each, but may have nothing else.
func check(j job, dir string, complete bool) (badLetters, goodLetters int, _ error) {
	lettered, err := readLetters(j, filepath.Join(dir, lettersDir))
	if err != nil {
		return 0, 0, err
	}
	for id := range lettered {
		if j.isBad(id) {
			badLetters++
		} else {
			goodLetters++
		}
	}
	if complete && badLetters != j.badRecords() {
		return 0, 0, fmt.Errorf("%d of %d bad records are dead letters", badLetters, j.badRecords())
	}
	output, err := os.ReadFile(filepath.Join(dir, outputFile))
	if err != nil {
		return 0, 0, err
	}
	return badLetters, goodLetters, checkOutput(j, output, lettered, complete)
}

// readLetters returns the ids of the records that are dead letters. None may be so twice.
func readLetters(j job, root string) (map[int]bool, error) {
	store, err := deadletter.Open(root, topologyName)
	if err != nil {
		return nil, err
	}
	ids := map[int]bool{}
	var wrong error
	err = store.List(func(letter deadletter.Letter) bool {
		var record struct {
			ID  int
			Key string
		}
		unreadable := json.Unmarshal(letter.Record, &record)
		switch {
		case unreadable != nil || record.ID < 0 || record.ID >= j.end() || record.Key != j.keyOf(record.ID):
			wrong = fmt.Errorf("the dead letter of %s has %q, which is not in the input", letter.Position, letter.Record)
		case ids[record.ID]:
			wrong = fmt.Errorf("record %d has two dead letters", record.ID)
		}
		ids[record.ID] = true
		return wrong == nil
	})
	return ids, errors.Join(err, wrong)
}

// checkOutput counts the keys itself. Every component has one task, so the output has the order of the input.
func checkOutput(j job, output []byte, lettered map[int]bool, complete bool) error {
	end := j.end()
	if j.hasProbe() {
		end++
	}
	counts := make(map[string]int64, j.Keys)
	var want []byte
	for id := range end {
		if j.isBad(id) || lettered[id] {
			continue
		}
		line, rest, found := bytes.Cut(output, []byte("\n"))
		if !found && complete {
			return fmt.Errorf("the output ends before record %d", id)
		}
		if !found {
			return nil
		}
		key := j.keyOf(id)
		counts[key]++
		want = append(want[:0], `{"key":"`+key+`","count":`...)
		want = append(strconv.AppendInt(want, counts[key], 10), '}')
		if !bytes.Equal(line, want) {
			return fmt.Errorf("the output has %s for record %d, and should have %s", line, id, want)
		}
		output = rest
	}
	if len(output) > 0 {
		return fmt.Errorf("the output goes on after the last record, with %.40q", output)
	}
	return nil
}
