package cli

import (
	"fmt"

	"github.com/spf13/cobra"
)

func cdcResumeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume FILE.yaml SOURCE|[SOURCE.]TABLE",
		Short: "Let a table that is paused at a gap go on, although it may lack changes",
		Args:  cobra.ExactArgs(2),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		p, _, err := loadForLake(cmd, args[0])
		if err != nil {
			return err
		}
		resumed, err := p.Resume(cmd.Context(), args[1])
		for _, r := range resumed {
			fmt.Fprintln(cmd.OutOrStdout(), printable(fmt.Sprintf("%s goes on with the rows that it has; %s", r.Table, r.Reason)))
		}
		if err == nil && len(resumed) == 0 {
			return fmt.Errorf("%s is not paused at a gap; gale cdc status says what any other pause needs", args[1])
		}
		return err
	}
	return withVariables(cmd)
}

func awaitSnapshot(cmd *cobra.Command, file, name string) error {
	p, _, err := loadForLake(cmd, file)
	if err != nil {
		return err
	}
	paused, err := p.AwaitSnapshot(cmd.Context(), name)
	for _, table := range paused {
		fmt.Fprintln(cmd.OutOrStdout(), printable(table+" is paused; now have its connector send a snapshot of the whole table"))
	}
	return err
}
