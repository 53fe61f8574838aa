package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/topology/cdc"
)

func cdcPostgresCommands() []*cobra.Command {
	return []*cobra.Command{cdcCheckCommand(), cdcSnapshotCommand()}
}

func cdcCheckCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check FILE.yaml", Short: "Test whether the PostgreSQL sources can be read, and print the SQL that mends them", Args: cobra.ExactArgs(1)}
	asJSON := cmd.Flags().Bool("json", false, "print each finding as a line of JSON")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		_, p, err := loadPipeline(cmd, args[0])
		if err != nil {
			return err
		}
		findings, err := p.CheckSources(cmd.Context())
		if err != nil {
			return err
		} else if len(findings) == 0 {
			fmt.Fprintln(cmd.ErrOrStderr(), "the file is valid, and has no postgres source to check")
		}
		problems := 0
		for _, f := range findings {
			if f.Level == "problem" {
				problems++
			}
			if *asJSON {
				_ = json.NewEncoder(cmd.OutOrStdout()).Encode(f) // as with any other line, the reader has gone
			} else {
				fmt.Fprintln(cmd.OutOrStdout(), printable(fmt.Sprintf("%-7s  %s: %s: %s", f.Level, f.Source, f.Subject, f.Text)))
			}
		}
		if !*asJSON {
			printFixes(cmd.OutOrStdout(), findings)
		}
		if problems > 0 {
			return fmt.Errorf("problems found: %d", problems)
		}
		return nil
	}
	return withVariables(cmd)
}

// printFixes comments out what only mends a warning, such as a new key for a table that a pattern skips.
func printFixes(out io.Writer, findings []cdc.Finding) {
	var source string
	var printed []string
	for _, f := range findings {
		if f.Fix != "" && f.Source != source {
			fmt.Fprintf(out, "\n-- In the database of the source %s, as a superuser:\n", f.Source)
			source, printed = f.Source, nil
		}
		for line := range strings.Lines(f.Fix) {
			if line = printable(strings.TrimSpace(line)); f.Level != "problem" {
				line = "-- optional: " + line
			}
			if !slices.Contains(printed, line) {
				printed = append(printed, line)
				fmt.Fprintln(out, line)
			}
		}
	}
}

func cdcSnapshotCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "snapshot FILE.yaml SOURCE|[SOURCE.]TABLE", Short: "Read a table of a PostgreSQL source again, or all of them", Args: cobra.ExactArgs(2)}
	fromConnector := cmd.Flags().Bool("from-connector", false, "pause a table of Debezium's until its connector has sent a snapshot, which replaces its rows")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *fromConnector {
			return awaitSnapshot(cmd, args[0], args[1])
		}
		_, p, err := loadPipeline(cmd, args[0])
		if err != nil {
			return err
		}
		what, err := p.RequestSnapshot(cmd.Context(), args[1])
		if err == nil {
			fmt.Fprintf(cmd.OutOrStdout(), "requested a snapshot of %s; the running pipeline takes it, or else its next run\n", printable(what))
		}
		return err
	}
	return withVariables(cmd)
}
