package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// The two topologies, and what they have in common. The input is a function of the clock, so no process can lose it.
const (
	atLeastOnce, exactlyOnce = "at-least-once", "exactly-once"
	partitions, keys         = 3, 500
	cachedKeys               = 20
)

var topologies = []string{atLeastOnce, exactlyOnce}

// load configures a topology. It is passed as JSON in --topology.
type load struct {
	Name, Dir string
	StartedAt time.Time
	Rate      int
	// Planted gives each topology a bug. One acks a tuple in place of a panic, and the other checkpoints a position
	// that is one record behind.
	Planted bool
	// Paced gives the relay a fixed capacity.
	Paced bool
	// BackgroundErrors gives both topologies failing calls, bad records and slowdowns.
	BackgroundErrors bool
	// OnDisk keeps all but cachedKeys of each task's state on disk.
	OnDisk bool
}

func (l load) argument(name string) string {
	l.Name = name
	data, _ := json.Marshal(l) // it is plain data
	return string(data)
}

// dueBy returns how many records each partition has by a time.
func (l load) dueBy(at time.Time) int64 {
	return int64(at.Sub(l.StartedAt).Seconds() * float64(l.Rate))
}

func (l load) path(name ...any) string { return filepath.Join(l.Dir, fmt.Sprint(name...)) }

// The campaign controls the topologies through these files in its folder.
const (
	panicSwitch, slowSwitch = "switch-panic", "switch-slow"
	// endFile has the offset at which the partitions end.
	endFile = "end"
)

// The files that the topologies write.
const (
	ackedPrefix, sinkFilePrefix = "acked-", "sunk-"
	countedFile                 = "counted.csv"
	// These have the dead letters of the at-least-once and of the exactly-once topology.
	sinkLettersPrefix, countedLettersFile = "letters-", "letters.csv"
)

// lastNumber returns the number on a file's last whole line.
func lastNumber(path string) (n int64, found bool) {
	file, err := os.Open(path)
	if err != nil {
		return 0, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return 0, false
	}
	tail := make([]byte, min(info.Size(), 64))
	size, _ := file.ReadAt(tail, info.Size()-int64(len(tail)))
	lines := strings.Split(string(tail[:size]), "\n")
	if len(lines) < 2 {
		return 0, false
	}
	n, err = strconv.ParseInt(lines[len(lines)-2], 10, 64)
	return n, err == nil
}
