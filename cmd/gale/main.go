// Command gale is Gale's command line.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/cli"
)

func main() {
	understood := false
	root := &cobra.Command{
		Use:              "gale",
		Short:            "Gale is a stream engine with Apache Storm's model",
		SilenceUsage:     true,
		SilenceErrors:    true,
		PersistentPreRun: func(*cobra.Command, []string) { understood = true },
	}
	root.AddCommand(configCommand(), versionCommand())
	cli.AddCommands(root)
	if cmd, err := root.ExecuteC(); err != nil {
		if !understood {
			err = cli.Marked{Err: fmt.Errorf("%w; see %s --help", err, cmd.CommandPath()), As: cli.ErrUsage}
		}
		fmt.Fprintln(os.Stderr, "gale:", cli.Printable(err.Error()))
		os.Exit(cli.ExitCode(err))
	}
}
