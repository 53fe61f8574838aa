package api

import "github.com/gale-stream/gale/topology/deadletter"

// The kinds of question that nimbus puts to a supervisor.
const (
	AskLogs     = "logs"
	AskWorkers  = "workers"
	AskLogLevel = "log-level"
	// AskLetters is about the node's own folder, and AskArchive about a place that the node can reach.
	AskLetters = "dead-letters"
	AskArchive = "dead-letter-archive"
)

// LogQuestion asks for the last lines of each worker or, with a cursor, for what follows the last answer.
type LogQuestion struct {
	Cursor string `json:"cursor"`
	Lines  int    `json:"lines"`
}

// LogAnswer has the text by the worker's index.
type LogAnswer struct {
	Text   map[int][]byte `json:"text"`
	Cursor string         `json:"cursor"`
}

// The actions on dead letters.
const (
	ListLetters   = "list"
	RemoveLetters = "remove"
	// ReplayLetters queues them where they are. The next three are the steps of [deadletter.Move].
	ReplayLetters = "replay"
	ExportLetters = "export"
	ImportLetters = "import"
	ForgetLetters = "forget"
)

// LettersQuestion is answered with [LettersAnswer].
type LettersQuestion struct {
	Action string `json:"action"`
	// Place goes with AskArchive.
	Place deadletter.Place `json:"place,omitzero"`
	LetterFilter
	Skip  int `json:"skip"`
	Limit int `json:"limit"`
	// Spouts are those to replay or export.
	Spouts []string          `json:"spouts"`
	Parcel deadletter.Parcel `json:"parcel,omitzero"`
}

// LettersAnswer is what one place says.
type LettersAnswer struct {
	Letters
	Parcels []deadletter.Parcel `json:"parcels,omitempty"`
}
