// Package cli is the gale command. A program that registers components of its own
// with package flux and then calls [Main] is a gale whose YAML files may use them.
package cli

import (
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/catalogue"
	"github.com/gale-stream/gale/cluster/internal/container"
	"github.com/gale-stream/gale/cluster/internal/release"
	"github.com/gale-stream/gale/cluster/internal/worker"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/flux"
)

// Main runs the command that the program's arguments name, and exits if it fails.
// Started by a supervisor, it is a worker of a YAML topology.
func Main() {
	container.Init()
	if worker.Summoned() {
		os.Exit(worker.MainOfBundle(loadBundle, catalogue.Follow))
	}
	cobra.EnableCommandSorting = false // the help lists commands in the order of their use
	understood := false
	root := rootCommand()
	root.PersistentPreRun = func(*cobra.Command, []string) { understood = true }
	cmd, err := root.ExecuteC()
	if err == nil {
		return
	}
	if !understood {
		err = marked{fmt.Errorf("%w; see %s --help", err, cmd.CommandPath()), errUsage}
	}
	if _, placed := errors.AsType[flux.Problems](err); !placed { // editors read lines that begin with the file
		fmt.Fprint(os.Stderr, "gale: ")
	}
	fmt.Fprintln(os.Stderr, printable(err.Error()))
	os.Exit(exitCode(err))
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{Use: "gale", Short: "Gale is a stream engine with Apache Storm's model", SilenceUsage: true, SilenceErrors: true}
	root.Version = versionLine(release.This())
	root.SetVersionTemplate("gale {{.Version}}\n")
	root.Flags().Bool("version", false, "print the version and the commit") // or cobra would take -v for it
	root.SetHelpCommandGroupID("itself")
	root.SetCompletionCommandGroupID("itself")
	for _, g := range []struct {
		id, title string
		commands  []*cobra.Command
	}{
		{"writing", "Writing topologies:", []*cobra.Command{runCommand(), validateCommand(), graphCommand(), componentsCommand(), newCommand()}},
		{"topologies", "Topologies:", []*cobra.Command{
			submitCommand(), listCommand(), statusCommand(), logsCommand(), deadLettersCommand(), stateCommand(), activeCommand(true), activeCommand(false),
			rebalanceCommand(), rollbackCommand(), killCommand(),
		}},
		{"cdc", "Change data capture:", []*cobra.Command{cdcCommand()}},
		{"inside", "Inside a running topology:", []*cobra.Command{topCommand(), traceCommand(), errorsCommand(), tapCommand(), uiCommand(), logLevelCommand()}},
		{"cluster", "The cluster:", []*cobra.Command{nodesCommand(), drainCommand(), poolsCommand(), tokenCommand(), keyCommand(), metadataCommand(), certsCommand()}},
		{"daemons", "Daemons:", []*cobra.Command{devCommand(), nimbusCommand(), supervisorCommand()}},
		{"itself", "This gale:", []*cobra.Command{configCommand(), versionCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: g.id, Title: g.title})
		for _, c := range g.commands {
			c.GroupID = g.id
			root.AddCommand(c)
		}
	}
	return root
}

var (
	// errUsage marks a mistake on the command line.
	errUsage = errors.New("usage")
	// errPending marks a change that was accepted and has not taken effect yet.
	errPending = errors.New("pending")
)

// marked is an error that also counts as another, for exitCode.
type marked struct{ err, as error }

func (m marked) Error() string   { return m.err.Error() }
func (m marked) Unwrap() []error { return []error{m.err, m.as} }

func exitCode(err error) int {
	switch {
	case errors.Is(err, errUsage), api.HasStatus(err, http.StatusBadRequest):
		return 2
	case api.HasStatus(err, http.StatusNotFound), errors.Is(err, checkpoint.ErrAbsent):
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
