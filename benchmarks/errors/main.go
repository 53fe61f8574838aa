// Command errors measures what failing calls, bad records, outages and slow spells cost an exactly-once job.
//
//	errors [--rows NAME,...] [--seconds S] [--json]
//
// The job is a file spout, a bolt, count and a file sink, with default settings and its state in a folder. Each row
// runs it in a process of its own, beside a clean run on the same input. The command exits with 1 if any output or dead
// letter is wrong. A target that is missed is only reported.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"
)

// grace is how much longer than its own length a run may go on after the end of its input.
const grace = 20 * time.Second

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "errors:", err)
		os.Exit(1)
	}
}

func run() error {
	names := flag.String("rows", "", "the rows to run, with commas between (default all)")
	seconds := flag.Float64("seconds", 12, "how long paced input lasts; backlogs, outages and slow spells follow it")
	asJSON := flag.Bool("json", false, "print JSON, one line for each row")
	served := flag.String("job", "", "be the job of one run, as its JSON says")
	flag.Parse()
	if *served != "" {
		return serve(*served)
	}
	if flag.NArg() > 0 || !(*seconds >= 1 && *seconds <= 3600) {
		return errors.New("it takes only flags, and --seconds is from 1 to 3600")
	}
	lasts := time.Duration(*seconds * float64(time.Second))
	rows, err := pickRows(allRows(sizesFor(lasts)), *names)
	if err != nil {
		return err
	}
	results, err := measureAll(rows, lasts+grace, os.Stderr)
	if *asJSON {
		return errors.Join(err, printJSON(os.Stdout, results))
	}
	return errors.Join(err, printTable(os.Stdout, results))
}

// measureAll goes on after a row that is wrong, and leaves that row out of the results.
func measureAll(rows []row, patience time.Duration, log io.Writer) (results []result, wrong error) {
	b := newBench(patience)
	for _, r := range rows {
		fmt.Fprintf(log, "%s: %s\n", r.name, r.what)
		measured, err := b.measure(r)
		if err != nil {
			wrong = errors.Join(wrong, fmt.Errorf("%s: %w", r.name, err))
			continue
		}
		results = append(results, measured)
	}
	return results, wrong
}

func printJSON(w io.Writer, results []result) error {
	encoder := json.NewEncoder(w)
	for _, r := range results {
		if err := encoder.Encode(r); err != nil {
			return err
		}
	}
	return nil
}
