package event

import "github.com/gale-stream/gale/topology/cdc/internal/value"

// Columns is what a message's schema says of its table's columns. Messages with equal schemas share one.
type Columns struct {
	Types map[string]value.Type
	// SourceTypes has those that say more than the lake's type does. See [value.SourceType].
	SourceTypes map[string]value.SourceType
}
