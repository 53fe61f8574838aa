package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/catalogue"
	"github.com/gale-stream/gale/topology/cdc"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
)

func cdcCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "cdc", Short: "Mirror database tables into a lake of Parquet deltas and snapshots", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(cdcRunCommand(), cdcExportCommand(), cdcStatusCommand(), cdcQuarantineCommand(), cdcReplayCommand(), cdcResumeCommand())
	cmd.AddCommand(slices.Concat(cdcWarehouseCommands(), cdcPostgresCommands(), cdcClusterCommands())...)
	return cmd
}

func loadPipeline(cmd *cobra.Command, path string) (*flux.File, *cdc.Pipeline, error) {
	properties, err := propertiesOf(cmd)
	if err != nil {
		return nil, nil, err
	}
	f, p, err := pipelineIn(flux.Loader{Properties: properties}, path)
	if err == nil {
		showWarnings(cmd.ErrOrStderr(), f)
	}
	return f, p, err
}

// loadForLake is for commands that reach no source, so it needs only the secrets of the lake.
// It leaves out the warehouses that lack one, and returns how many those are.
func loadForLake(cmd *cobra.Command, path string) (_ *cdc.Pipeline, leftOut int, _ error) {
	properties, err := propertiesOf(cmd)
	if err != nil {
		return nil, 0, err
	}
	f, p, err := pipelineIn(flux.Loader{Properties: properties, SecretsOptional: true}, path)
	if err != nil {
		return nil, 0, err
	}
	if names := catalogue.References(fmt.Sprint(p.Lake, p.S3)); len(names) > 0 {
		return nil, 0, fmt.Errorf("%s: the lake needs the secret %s; set %s", path, names[0], config.SecretVariable(names[0]))
	}
	showWarnings(cmd.ErrOrStderr(), f)
	all := len(p.Warehouse)
	p.Warehouse = slices.DeleteFunc(p.Warehouse, func(w cdc.Warehouse) bool { return len(catalogue.References(w.URL+w.Password+w.PasswordFile)) > 0 })
	return p, all - len(p.Warehouse), nil
}

func pipelineIn(loader flux.Loader, path string) (*flux.File, *cdc.Pipeline, error) {
	f, err := loader.Load(path)
	if err != nil {
		return nil, nil, err
	}
	p, ok := f.Section().(*cdc.Pipeline)
	if !ok {
		return nil, nil, fmt.Errorf("%s has no cdc section; gale run runs other topologies", path)
	}
	return f, p, nil
}

// boundaryLayouts are RFC 3339, the form in the lake's folder names, and shorter ones, which are in UTC.
var boundaryLayouts = []string{time.RFC3339, "2006-01-02T15-04-05Z", "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateTime, "2006-01-02 15:04", time.DateOnly}

func parseBoundary(text string) (time.Time, error) {
	for _, layout := range boundaryLayouts {
		if at, err := time.Parse(layout, text); err == nil && !at.IsZero() {
			return at, nil
		}
	}
	return time.Time{}, marked{fmt.Errorf("--at %q is not a time such as 2026-01-31T08:00:00Z", text), errUsage}
}

func cdcExportCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "export FILE.yaml [SOURCE.]TABLE", Short: "Print a table's rows as JSON lines, in the order of their keys", Args: cobra.ExactArgs(2)}
	boundary := cmd.Flags().String("at", "", "the rows at this boundary of an interval, a `TIME` such as 2026-01-31T08:00:00Z (default the latest)")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		var at time.Time
		if cmd.Flags().Changed("at") {
			if at, err = parseBoundary(*boundary); err != nil {
				return err
			}
		}
		p, _, err := loadForLake(cmd, args[0])
		if err != nil {
			return err
		}
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		warnings, err := p.Export(cmd.Context(), args[1], at, cmd.OutOrStdout())
		for _, warning := range warnings {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", printable(warning))
		}
		if errors.Is(err, syscall.EPIPE) { // the reader, such as head, has all that it wants
			return nil
		}
		return err
	}
	return withVariables(cmd)
}
