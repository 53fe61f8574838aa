// Command state measures keyed state that is larger than the worker's memory, beside Flink with RocksDB.
//
//	state [--keys N] [--memory-mb N] [--seconds N] [--rows A,B] [--json]
//
// With the defaults it needs 30 GB of disk. docs/design/benchmarks.md has the method.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"text/tabwriter"
	"time"

	"github.com/gale-stream/gale/benchmarks/internal/command"
)

// childCommand is the first argument of the topology's processes, which run this same binary.
const childCommand = "child"

// benchmark has the options.
type benchmark struct {
	Keys, MemoryMB int
	// Phase is how long each distribution of keys is measured.
	Phase time.Duration
	// Dir has the checkpoints and the reports.
	Dir string
	// Profile is where the topology writes a CPU profile, if anywhere.
	Profile string
}

// figure is one line of the results.
type figure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
}

type row struct {
	name    string
	measure func(benchmark) ([]figure, error)
}

func (r row) RowName() string { return r.name }

// The row cluster continues from the state that the row gale has left, or else fills its own.
var allRows = []row{
	{"gale", benchmark.measureGale},
	{"cluster", benchmark.measureCluster},
	{"flink", benchmark.measureFlink},
	{"dedupe", benchmark.measureDedupe},
}

func main() { command.Main("state", func() error { return run(os.Args[1:]) }) }

func run(args []string) (err error) {
	if len(args) == 2 && args[0] == childCommand {
		return runJob(args[1])
	}

	var b benchmark
	flags := flag.NewFlagSet("state", flag.ExitOnError)
	flags.IntVar(&b.Keys, "keys", 50_000_000, "the number of keys, of which dedupe has two fifths")
	flags.IntVar(&b.MemoryMB, "memory-mb", 512, "each worker's memory, of which dedupe has half")
	seconds := flags.Float64("seconds", 30, "how long each distribution of keys is measured")
	names := flags.String("rows", "", "the rows to run, among "+command.RowNames(allRows))
	parent := flags.String("dir", "", "where the files are written (default the temporary folder)")
	flags.StringVar(&b.Profile, "profile", "", "write a CPU profile of the row gale to this `file`")
	asJSON := flags.Bool("json", false, "print JSON lines")
	_ = flags.Parse(args) // It exits on an error.
	b.Phase = time.Duration(*seconds * float64(time.Second))
	rows, err := command.ChooseRows(allRows, *names)
	if err != nil {
		return err
	}
	if b.Dir, err = os.MkdirTemp(*parent, "gale-state-benchmark-"); err != nil {
		return err
	}
	defer os.RemoveAll(b.Dir)

	figures, err := b.measureAll(rows)
	if *asJSON {
		return errors.Join(err, command.PrintJSON(figures...))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, f := range figures {
		fmt.Fprintf(table, "%s\t%.2f\n", f.Name, f.Value)
	}
	return errors.Join(err, table.Flush())
}

// measureAll returns the figures of the rows, and the ratios between the engines. With an error, it returns those that
// it has so far.
func (b benchmark) measureAll(rows []row) (figures []figure, err error) {
	values := map[string]float64{}
	for _, r := range rows {
		measured, err := r.measure(b)
		if err != nil {
			return figures, fmt.Errorf("%s: %w", r.name, err)
		}
		for _, f := range measured {
			f.Name = r.name + "." + f.Name
			figures = append(figures, f)
			values[f.Name] = f.Value
		}
	}
	for _, name := range []string{"uniform_per_sec", "zipf_per_sec"} {
		if gale, flink := values["gale."+name], values["flink."+name]; gale > 0 && flink > 0 {
			figures = append(figures, figure{"ratio." + name, gale / flink})
		}
	}
	return figures, nil
}
