package cli

import (
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
)

type summaryColumn struct {
	title string
	// optional columns are left out if they have only zeros.
	optional bool
	cell     func(api.ComponentSummary) uint64
}

// printSummary ends a local run.
func printSummary(w io.Writer, m api.Metrics, name string, took time.Duration) {
	s := m.Summary
	fmt.Fprintf(w, "%s: finished in %s: %s\n", name, took.Round(time.Millisecond), s.Text)
	retried := map[string]uint64{}
	for _, c := range m.Components {
		retried[c.Name] = c.Total.Retried
	}
	columns := slices.DeleteFunc([]summaryColumn{
		{"IN", false, func(c api.ComponentSummary) uint64 { return c.In }},
		{"OUT", false, func(c api.ComponentSummary) uint64 { return c.Out }},
		{"FILTERED", true, func(c api.ComponentSummary) uint64 { return c.Filtered }},
		{"LATE", true, func(c api.ComponentSummary) uint64 { return c.Late }},
		{"FAILED", false, func(c api.ComponentSummary) uint64 { return c.Failed }},
		{"RETRIED", true, func(c api.ComponentSummary) uint64 { return retried[c.Name] }},
	}, func(column summaryColumn) bool {
		hasFigure := func(c api.ComponentSummary) bool { return column.cell(c) > 0 }
		return column.optional && !slices.ContainsFunc(s.Components, hasFigure)
	})
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "  COMPONENT")
	for _, column := range columns {
		fmt.Fprint(table, "\t", column.title)
	}
	for _, c := range s.Components {
		fmt.Fprint(table, "\n  ", c.Name)
		for _, column := range columns {
			fmt.Fprint(table, "\t", column.cell(c))
		}
	}
	fmt.Fprintln(table)
	_ = table.Flush() // there is nowhere to report that standard error failed
	printNotes(w, s)
}

func printNotes(w io.Writer, s *api.Summary) {
	for _, note := range s.Notes {
		fmt.Fprintln(w, "note:", oneLine(note))
	}
}

// printFlow is the part of a topology's status that says where its records are.
func printFlow(w io.Writer, t api.Topology) {
	if t.Summary != nil {
		fmt.Fprintln(w, oneLine(t.Summary.Text))
		printNotes(w, t.Summary)
	}
	for _, wait := range t.Waits {
		fmt.Fprintln(w, oneLine(wait.Reason))
	}
	for _, warning := range t.Warnings {
		fmt.Fprintln(w, "warning:", oneLine(warning))
	}
}
