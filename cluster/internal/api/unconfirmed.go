package api

import (
	"fmt"
	"strings"
	"time"
)

// UnconfirmedWorker is a former worker that may still run.
type UnconfirmedWorker struct {
	Index int    `json:"index"`
	Node  string `json:"node"`
	// Since is when it lost its assignment.
	Since time.Time `json:"since"`
}

// NameWorkers lists workers with their nodes, for a message.
func NameWorkers(workers []UnconfirmedWorker) string {
	var names []string
	for _, w := range workers {
		names = append(names, fmt.Sprintf("worker %d on %s", w.Index, w.Node))
	}
	return strings.Join(names, ", ")
}
