package rest

import (
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
)

// CheckSubmitted refuses a command that was meant for an earlier topology of the same name.
func CheckSubmitted(change api.Change, name string, submitted time.Time) error {
	if change.Submitted.IsZero() || change.Submitted.Equal(submitted) {
		return nil
	}
	return Conflict("topology %q has been submitted anew, at %s, and the command was meant for the one before",
		name, submitted.UTC().Format(time.RFC3339))
}
