package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
)

func cdcWarehouseCommands() []*cobra.Command {
	return []*cobra.Command{cdcVerifyCommand(), cdcRestoreCommand()}
}

func cdcRestoreCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "restore FILE.yaml [SOURCE.]TABLE", Short: "Rebuild a table in the warehouses from the lake, in one transaction", Args: cobra.ExactArgs(2)}
	boundary := cmd.Flags().String("at", "", "the rows at this boundary of an interval, a `TIME` such as 2026-01-31T08:00:00Z (default the latest)")
	warehouse := cmd.Flags().String("warehouse", "", "only in the warehouse with this `NAME`")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var at time.Time
		if cmd.Flags().Changed("at") {
			if at, err = parseBoundary(*boundary); err != nil {
				return err
			}
		}
		_, p, err := loadPipeline(cmd, args[0])
		if err != nil {
			return err
		}
		done, err := p.Restore(cmd.Context(), args[1], *warehouse, at)
		for _, r := range done {
			fmt.Fprintln(cmd.OutOrStdout(), printable(fmt.Sprintf("restored %s in %s; rows: %d", r.Table, r.Warehouse, r.Rows)))
		}
		if len(done) > 0 && !at.IsZero() {
			fmt.Fprintf(cmd.ErrOrStderr(), "warning: it stays at %s only while the pipeline is stopped, or the warehouse's tables leave it out\n", at.UTC().Format(time.RFC3339))
		}
		return err
	}
	return withVariables(cmd)
}
