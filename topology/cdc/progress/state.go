package progress

import "slices"

// worstFirst orders the states of sources, tables and loads.
var worstFirst = []string{
	Paused, Failing, Unknown, Inactive, Snapshotting, Behind, Gone, Quarantined, Unloaded, Unlisted,
	Reading, Current, Finished, Removed, "",
}

// Gravity is greater for a worse state.
func Gravity(state string) int { return -slices.Index(worstFirst, state) }

// Worst returns the state that is shown when several hold. An empty one is ignored.
func Worst(states ...string) string {
	return slices.MaxFunc(states, func(a, b string) int { return Gravity(a) - Gravity(b) })
}

// Effect is what the condition of a source means for its tables. The task that reads the source reports it,
// since the tables' own tasks may be in other processes.
type Effect struct {
	Place
	// Table is empty if it concerns all of them.
	Table string `json:"table,omitempty"`
	// State is the best that such a table can be in. One that is Removed is no longer shown.
	State    string   `json:"state"`
	Problems []string `json:"problems,omitempty"`
}
