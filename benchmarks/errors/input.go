package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"
)

// The files and folders of a run.
const inputFile, outputFile, stateDir, lettersDir, logFile = "in.jsonl", "out.jsonl", "state", "letters", "job.log"

// badKey is the key of bad records when the bolt comes after count, which passes on nothing else of a record.
const badKey = "blocked"

// boltKind says which bolt fails, and where it is.
type boltKind int

const (
	beforeCount boltKind = iota
	afterCount
	// httpBolt comes before count, and its server has the trouble.
	httpBolt
)

// workload is what a run shares with its clean run.
type workload struct {
	// Filling is how many good records are committed before the measured Records, to build up the state.
	Filling, Records int
	// Rate is the records a second that are appended to the input. With zero, all are there from the start.
	Rate int
	Keys int
	Bolt boltKind
}

// job is one run. A clean one has the zero trouble.
type job struct {
	workload
	Trouble trouble
}

// end is the id after that of the last measured record.
func (w workload) end() int { return w.Filling + w.Records }

// isBad reports whether a record can never succeed.
func (j job) isBad(id int) bool {
	t := j.Trouble
	return t.hasBadRecords() && id >= j.Filling && id < j.end() && (id-j.Filling)%t.OneIn == t.OneIn/3
}

func (j job) badRecords() (count int) {
	for id := j.Filling; id < j.end(); id++ {
		if j.isBad(id) {
			count++
		}
	}
	return count
}

// hasProbe reports whether one more record follows the measured ones. It has badKey and is let through, so its count
// shows whether the bad records have left a trace in the state.
func (j job) hasProbe() bool { return j.Bolt == afterCount && j.Trouble.hasBadRecords() }

// keyOf goes through all keys in a scattered order.
func (j job) keyOf(id int) string {
	if j.hasProbe() && (j.isBad(id) || id == j.end()) {
		return badKey
	}
	const prime = 1_000_000_007
	return "user-" + strconv.Itoa(id%j.Keys*prime%j.Keys)
}

// appendRecords adds the records from one id to below another.
func (j job) appendRecords(path string, from, to int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(file, 64<<10)
	for id := from; id < to; id++ {
		fmt.Fprintf(w, `{"id":%d,"key":%q,"bad":%t}`+"\n", id, j.keyOf(id), j.isBad(id))
	}
	return errors.Join(w.Flush(), file.Close())
}

// dueAfter returns the id below which paced input has been offered at a time since it began.
func (w workload) dueAfter(passed time.Duration) int {
	return w.Filling + min(int(passed.Seconds()*float64(w.Rate)), w.Records)
}
