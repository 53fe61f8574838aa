package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/topology/cdc"
)

func cdcVerifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify FILE.yaml [[SOURCE.]TABLE]",
		Short: "Compare the lake with its sources and its warehouses, and name the keys that differ",
		Args:  cobra.RangeArgs(1, 2),
	}
	var o cdc.VerifyOptions
	flags := cmd.Flags()
	flags.StringVar(&o.Warehouse, "warehouse", "", "of the warehouses, only the one with this `NAME`")
	flags.IntVar(&o.Rate, "rate", cdc.DefaultVerifyRate, "the most `ROWS` to read from a source in a second")
	flags.BoolVar(&o.Repair, "repair", false, "read the rows that differ again, and bring the warehouses in line")
	flags.BoolVar(&o.SkipSources, "skip-sources", false, "compare only the warehouses with the lake")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if o.Rate < 1 {
			return fmt.Errorf("--rate is %d, and must be at least 1", o.Rate)
		}
		_, p, err := loadPipeline(cmd, args[0])
		if err != nil {
			return err
		}
		o.Table = strings.Join(args[1:], "")
		verdicts, err := p.VerifyMirror(cmd.Context(), o)
		if err != nil {
			return err
		}
		if asJSON, _ := flags.GetBool("json"); asJSON {
			err = list(&session{out: cmd.OutOrStdout(), asJSON: true}, verdicts, "", nil)
		} else {
			err = printVerdicts(cmd.OutOrStdout(), verdicts, args[0], o.Repair)
		}
		if err != nil {
			return err
		}
		return unequalTables(verdicts)
	}
	return withJSON(withVariables(cmd))
}

func unequalTables(verdicts []cdc.MirrorVerdict) error {
	var problems []string
	count := func(some []cdc.MirrorVerdict, with string) {
		all := len(some)
		unequal := len(slices.DeleteFunc(some, func(v cdc.MirrorVerdict) bool { return v.State == "equal" }))
		if unequal > 0 {
			problems = append(problems, fmt.Sprintf("%d of %d tables were not found equal to %s", unequal, all, with))
		}
	}
	count(ofSources(verdicts, true), "their source")
	count(ofSources(verdicts, false), "the lake")
	if problems == nil {
		return nil
	}
	return errors.New(strings.Join(problems, ", and "))
}

// ofSources returns a copy of the sources' verdicts, or with false, of the warehouses'.
func ofSources(verdicts []cdc.MirrorVerdict, wanted bool) []cdc.MirrorVerdict {
	isOther := func(v cdc.MirrorVerdict) bool { return (v.Source != "") != wanted }
	return slices.DeleteFunc(slices.Clone(verdicts), isOther)
}

func printVerdicts(w io.Writer, verdicts []cdc.MirrorVerdict, file string, repaired bool) error {
	sources, warehouses := ofSources(verdicts, true), ofSources(verdicts, false)
	row := func(v cdc.MirrorVerdict) []any {
		return []any{v.Source + v.Warehouse, v.Table, v.State, v.Rows, v.Wrong, v.Behind}
	}
	if len(sources) > 0 {
		if err := list(&session{out: w}, sources, "SOURCE TABLE STATE ROWS WRONG BEHIND", row); err != nil {
			return err
		}
	}
	if len(sources) > 0 && len(warehouses) > 0 {
		fmt.Fprintln(w)
	}
	if len(warehouses) > 0 {
		if err := list(&session{out: w}, warehouses, "WAREHOUSE TABLE STATE ROWS WRONG BEHIND", row); err != nil {
			return err
		}
	}
	var remarks []string // those of equal tables, which many have in common
	for _, v := range slices.Concat(sources, warehouses) {
		if v.State != "equal" || v.Repaired > 0 {
			printVerdict(w, v, file, repaired)
			continue
		}
		for _, note := range v.Notes {
			if !slices.Contains(remarks, note) {
				remarks = append(remarks, note)
			}
		}
	}
	if len(remarks) > 0 {
		fmt.Fprintln(w, printable("\n"+strings.Join(remarks, "\n")))
	}
	return nil
}

func printVerdict(w io.Writer, v cdc.MirrorVerdict, file string, repaired bool) {
	place, pending := v.Warehouse, "not loaded yet"
	remedy := fmt.Sprintf("gale cdc restore %s %s mends it", file, v.Table)
	if v.Source != "" {
		place, pending = "the lake", "not read yet"
		remedy = fmt.Sprintf("gale cdc verify %s %s --repair reads them again", file, v.Table)
	}
	lines := append([]string{fmt.Sprintf("\n%s in %s:", v.Table, place)}, v.Notes...)
	for _, d := range v.Repairs {
		lines = append(lines, describeDifference(d)+" (repaired)")
	}
	if more := v.Repaired - int64(len(v.Repairs)); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more were repaired", more))
	}
	for _, d := range v.Differences {
		line := describeDifference(d)
		if d.Behind {
			line += " (" + pending + ")"
		}
		lines = append(lines, line)
	}
	if more := v.Wrong + v.Behind - int64(len(v.Differences)); more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	isRepairable := func(d cdc.Difference) bool { return d.Kind != "unfit" && d.Kind != "duplicate" }
	if v.State == "wrong" && !repaired && (v.Source == "" || slices.ContainsFunc(v.Differences, isRepairable)) {
		lines = append(lines, remedy)
	}
	fmt.Fprintln(w, printable(strings.Join(lines, "\n  ")))
}

func describeDifference(d cdc.Difference) string {
	line := fmt.Sprintf("%-7s %s", d.Kind, d.Key)
	if len(d.Columns) > 0 {
		line += " in " + strings.Join(d.Columns, ", ")
	}
	return line
}
