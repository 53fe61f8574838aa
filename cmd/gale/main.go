// Command gale is Gale's command line.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
)

func main() {
	root := &cobra.Command{
		Use:           "gale",
		Short:         "Gale is a stream engine with Apache Storm's model",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(configCommand(), versionCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "gale:", err)
		os.Exit(1)
	}
}
