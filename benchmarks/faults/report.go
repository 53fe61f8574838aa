package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"
)

// report is what a campaign prints.
type report struct {
	Seed   uint64 `json:"seed"`
	Rounds int    `json:"rounds"`
	// Namespaces says that it had three hosts, and faults of the network.
	Namespaces bool `json:"namespaces"`
	// Goodput is nil under overload.
	Goodput *goodputReport `json:"goodput,omitempty"`
	verdict
	Commands          int      `json:"commands"`
	RefusedCommands   int      `json:"refused_commands"`
	ForgottenCommands []string `json:"forgotten_commands"`
	Leaks             []string `json:"leaks"`
	// Most has the most of each measure that was watched for leaks.
	Most     map[string]float64   `json:"most"`
	Recovery map[string]*recovery `json:"recovery"`
	Overload *overloadReport      `json:"overload,omitempty"`
}

// recovery has the times from the end of one kind of fault: until both outputs have all that was due then,
// and until every daemon is up and every worker runs.
type recovery struct {
	Rounds        int       `json:"rounds"`
	MedianSeconds float64   `json:"median_seconds"`
	MostSeconds   float64   `json:"max_seconds"`
	Seconds       []float64 `json:"seconds"`
	RestSeconds   []float64 `json:"rest_seconds"`
}

func newReport(o options) *report {
	return &report{Seed: o.seed, Namespaces: o.isolated, ForgottenCommands: []string{}, Leaks: []string{}, Recovery: map[string]*recovery{}}
}

func (r *report) add(fault string, caughtUp, atRest time.Duration) {
	if r.Recovery[fault] == nil {
		r.Recovery[fault] = &recovery{}
	}
	f := r.Recovery[fault]
	r.Rounds, f.Rounds = r.Rounds+1, f.Rounds+1
	f.Seconds, f.RestSeconds = append(f.Seconds, caughtUp.Round(time.Millisecond).Seconds()), append(f.RestSeconds, atRest.Round(time.Millisecond).Seconds())
	f.MedianSeconds, f.MostSeconds = median(f.Seconds), slices.Max(f.Seconds)
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

// blame notes the kind of an error, and returns it.
func (r *report) blame(err error) error {
	if _, ok := errors.AsType[forgotten](err); ok {
		r.ForgottenCommands = append(r.ForgottenCommands, err.Error())
	} else if _, ok := errors.AsType[leaked](err); ok {
		r.Leaks = append(r.Leaks, err.Error())
	}
	return err
}

func (r *report) clean() bool {
	return r.verdict.clean() && len(r.ForgottenCommands)+len(r.Leaks) == 0 &&
		(r.Goodput == nil || r.Goodput.clean()) && (r.Overload == nil || r.Overload.clean())
}

func (r *report) print(w io.Writer) error {
	if r.Overload != nil {
		return r.Overload.print(w)
	}
	if r.Goodput != nil {
		r.Goodput.print(w)
		if !r.Goodput.clean() {
			_, err := fmt.Fprintln(w, "no fault was injected, since goodput is below the floor")
			return err
		}
		fmt.Fprintln(w)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "fault\trounds\tcaught_up_median_s\tmost_s\tat_rest_median_s\tmost_s")
	for _, name := range slices.Sorted(maps.Keys(r.Recovery)) {
		f := r.Recovery[name]
		fmt.Fprintf(table, "%s\t%d\t%.1f\t%.1f\t%.1f\t%.1f\n", name, f.Rounds, f.MedianSeconds, f.MostSeconds, median(f.RestSeconds), slices.Max(f.RestSeconds))
	}
	fmt.Fprintf(table, "\nseed %d, %d rounds, %d records: lost %d, duplicated under exactly-once %d, under at-least-once %d\n",
		r.Seed, r.Rounds, r.Records, r.Lost, r.DuplicatedExactlyOnce, r.DuplicatedAtLeastOnce)
	fmt.Fprintf(table, "%d dead letters of bad records and %d of good ones; bad records in the output %d\n",
		r.BadLetters, r.GoodLetters, r.BadInOutput)
	fmt.Fprintf(table, "%d commands acknowledged and %d refused: forgotten %d; leaks %d\n", r.Commands, r.RefusedCommands, len(r.ForgottenCommands), len(r.Leaks))
	for _, finding := range slices.Concat(r.ForgottenCommands, r.Leaks) {
		fmt.Fprintln(table, finding)
	}
	return table.Flush()
}
