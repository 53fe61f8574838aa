package cli

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/topology/cdc"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

func cdcStatusCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "status FILE.yaml", Short: "Show each table's lag, folders by stage, quarantined events, errors and warehouses", Args: cobra.ExactArgs(1)}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, leftOut, err := loadForLake(cmd, args[0])
		if err != nil {
			return err
		} else if leftOut > 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "warning: warehouses that are not asked, because their secrets are not in the environment: %d\n", leftOut)
		}
		tables, err := p.Status(cmd.Context())
		if err != nil {
			return err
		}
		asJSON, _ := cmd.Flags().GetBool("json")
		return printTables(&session{out: cmd.OutOrStdout(), asJSON: asJSON}, tables)
	}
	return withJSON(withVariables(cmd))
}

func printTables(s *session, tables []cdc.TableStatus) error {
	withDue := func(count, due int) string {
		if due > 0 {
			return fmt.Sprintf("%d (%d due)", count, due)
		}
		return fmt.Sprint(count)
	}
	err := list(s, tables, "TABLE STATE LAG LATEST-EVENT RAW OPEN READY DELTAS SNAPSHOTS QUARANTINED VERIFIED", func(t cdc.TableStatus) []any {
		latest, lag := "", time.Duration(t.LagSeconds*float64(time.Second)).Round(time.Second)
		if !t.LatestEvent.IsZero() {
			latest = t.LatestEvent.Format(time.RFC3339)
		}
		verified := "never"
		if !t.Verified.IsZero() {
			verified = t.Verified.Format(time.RFC3339)
		}
		return []any{
			t.Source + "." + t.Table, t.State, lag, latest, t.Raw, t.Open, t.Ready,
			withDue(t.Deltas, t.DeltasDue), withDue(t.Snapshots, t.SnapshotsDue), t.Quarantined, verified,
		}
	})
	if err == nil && !s.asJSON {
		printTableNotes(s.out, tables)
		printLoads(s.out, tables)
	}
	return err
}

func printTableNotes(w io.Writer, tables []cdc.TableStatus) {
	var printed []string
	for i, t := range tables {
		if i == 0 || tables[i-1].Source != t.Source {
			if t.UnreadBytes > 0 {
				fmt.Fprintf(w, "%s: %d bytes of its files are not in the lake\n", t.Source, t.UnreadBytes)
			}
			printed = slices.Concat(t.SourceErrors, t.SourceWarnings)
			for _, note := range printed {
				fmt.Fprintln(w, printable(t.Source+": "+note))
			}
		}
		for _, note := range t.SourceErrors { // the source's warnings are bounded, and may lack it
			if !slices.Contains(printed, note) {
				fmt.Fprintln(w, printable(t.Source+": "+note))
			}
		}
		notes := t.Errors
		if t.LastQuarantined != "" {
			notes = append(slices.Clip(notes), "last quarantined: "+t.LastQuarantined)
		}
		if n := len(t.Breaks); n > 0 && t.Breaks[n-1].Outcome != progress.Paused { // the reason of a pause is among the errors
			last := t.Breaks[n-1]
			notes = append(slices.Clip(notes), fmt.Sprintf("last break, at %s, %s: %s", last.Found.Format(time.RFC3339), last.Outcome, last.Reason))
		}
		for _, note := range notes {
			fmt.Fprintln(w, printable(fmt.Sprintf("%s.%s: %s", t.Source, t.Table, note)))
		}
	}
}

// printLoads has a line for each warehouse, and one for each of its tables that is not current.
func printLoads(w io.Writer, tables []cdc.TableStatus) {
	type summary struct {
		tables, current int
		down            string
		notes           []string
	}
	byName := map[string]summary{}
	for _, t := range tables {
		for _, l := range t.Warehouses {
			s, note := byName[l.Warehouse], fmt.Sprintf("  %s.%s: %s", t.Source, t.Table, l.State)
			switch s.tables++; {
			case l.State == progress.Current:
				s.current++
			case l.State == "unreachable":
				s.down = l.Error
			case l.Error != "":
				s.notes = append(s.notes, note+": "+l.Error)
			default:
				s.notes = append(s.notes, fmt.Sprintf("%s; deltas due: %d", note, l.DeltasDue))
			}
			byName[l.Warehouse] = s
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		s := byName[name]
		head := fmt.Sprintf("warehouse %s: %s", name, cmp.Or(s.down, fmt.Sprintf("%d of %d tables current", s.current, s.tables)))
		fmt.Fprintln(w, printable(strings.Join(append([]string{head}, s.notes...), "\n")))
	}
}
