package api

import (
	"time"

	"github.com/gale-stream/gale/topology/deadletter"
)

// Letter is a dead letter and where it is: in the folder of a Node, or in a Place, which is a URL or "nimbus".
type Letter struct {
	deadletter.Letter
	Node  string `json:"node,omitempty"`
	Place string `json:"place,omitempty"`
}

// LetterFilter picks dead letters. The zero filter picks all.
type LetterFilter struct {
	Spout string   `json:"spout,omitempty"`
	IDs   []string `json:"ids,omitempty"`
}

// Letters is the result of a command on dead letters.
type Letters struct {
	Letters []Letter `json:"letters,omitempty"`
	// Total counts all that match or, after a replay, all that it left. Replayable counts those of them that have a record.
	Total      int `json:"total"`
	Replayable int `json:"replayable"`
	Queued     int `json:"queued"`
	Removed    int `json:"removed"`
	// A listing has about when the first that matches was made, and the URLs that it searched.
	Oldest time.Time `json:"oldest,omitzero"`
	Places []string  `json:"places,omitempty"`
	// Cursor asks for the next page of a listing, and is empty after the last.
	Cursor string `json:"cursor,omitempty"`
	// Problems says which nodes or places could not be asked.
	Problems []string `json:"problems,omitempty"`
}

// Add sums up two results.
func (l *Letters) Add(other Letters) {
	l.Letters, l.Problems = append(l.Letters, other.Letters...), append(l.Problems, other.Problems...)
	l.Places = append(l.Places, other.Places...)
	if l.Oldest.IsZero() || !other.Oldest.IsZero() && other.Oldest.Before(l.Oldest) {
		l.Oldest = other.Oldest
	}
	l.Total += other.Total
	l.Replayable += other.Replayable
	l.Queued += other.Queued
	l.Removed += other.Removed
}
