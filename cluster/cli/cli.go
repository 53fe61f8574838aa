// Package cli holds the commands of gale that run or call a cluster. It serves cmd/gale; programs have no use for it.
package cli

import (
	"errors"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/api"
)

// AddCommands adds the commands to the root, in groups.
func AddCommands(root *cobra.Command) {
	for _, g := range []struct {
		id, title string
		commands  []*cobra.Command
	}{
		{"topologies", "Topologies:", []*cobra.Command{
			submitCommand(), listCommand(), statusCommand(), logsCommand(), activeCommand(true), activeCommand(false),
			rebalanceCommand(), rollbackCommand(), killCommand(),
		}},
		{"cluster", "The cluster:", []*cobra.Command{nodesCommand(), drainCommand(), poolsCommand(), tokenCommand(), metadataCommand(), certsCommand()}},
		{"daemons", "Daemons:", []*cobra.Command{devCommand(), nimbusCommand(), supervisorCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: g.id, Title: g.title})
		for _, c := range g.commands {
			c.GroupID = g.id
			root.AddCommand(c)
		}
	}
}

var (
	// ErrUsage marks a mistake on the command line.
	ErrUsage = errors.New("usage")
	// errPending marks a change that was accepted and has not taken effect yet.
	errPending = errors.New("pending")
)

// Marked is an error that also counts as another, for ExitCode.
type Marked struct{ Err, As error }

func (m Marked) Error() string   { return m.Err.Error() }
func (m Marked) Unwrap() []error { return []error{m.Err, m.As} }

// ExitCode returns the status for a command's error.
func ExitCode(err error) int {
	switch {
	case errors.Is(err, ErrUsage), api.HasStatus(err, http.StatusBadRequest):
		return 2
	case api.HasStatus(err, http.StatusNotFound):
		return 3
	case api.HasStatus(err, http.StatusUnauthorized), api.HasStatus(err, http.StatusForbidden):
		return 4
	case errors.Is(err, api.ErrUnreachable):
		return 5
	case errors.Is(err, errPending):
		return 6
	}
	return 1
}
