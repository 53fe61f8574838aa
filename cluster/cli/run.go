package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"runtime"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/cli/internal/command"
	"github.com/gale-stream/gale/cluster/cli/internal/view"
	"github.com/gale-stream/gale/cluster/internal/local"
	"github.com/gale-stream/gale/cluster/internal/worker"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/stdio"
	"github.com/gale-stream/gale/topology/flux"
)

// runHeadroomBytes is how much garbage gale run may accumulate. Decoding records makes hundreds of megabytes a second.
const runHeadroomBytes = 40 << 20

type runOptions struct {
	quiet, stay, insecure bool
	ui                    string
	// replaying is the topology's name if the run is to process only its queued dead letters.
	replaying string
}

func runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run FILE.yaml|BINARY|GO-PACKAGE [-- ARGS]",
		Short: "Run a topology in this process, until its input ends or Ctrl-C",
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) == 0 || len(args) > 1 && cmd.ArgsLenAtDash() != 1:
				return errors.New("name one YAML file, binary or Go package; a program's own arguments go after --")
			case len(args) > 1 && !isProgram(args[0]):
				return errors.New("only a binary or a Go package takes arguments; give a YAML file properties with -p")
			case isProgram(args[0]) && command.AnyFlagChanged(cmd, "property", "property-file", "stay"):
				return errors.New("-p, --property-file and --stay are for YAML files")
			}
			return nil
		},
	}
	cmd.Flags().BoolVarP(&o.quiet, "quiet", "q", false, "show neither progress nor the summary")
	cmd.Flags().StringVar(&o.ui, "ui", "",
		"serve the UI, the API and /metrics at `HOST:PORT`, or at :PORT on loopback only")
	cmd.Flags().BoolVar(&o.stay, "stay", false, "keep the UI up after the run has ended, until Ctrl-C")
	cmd.Flags().BoolVar(&o.insecure, "insecure", false, "allow the UI beyond loopback without TLS")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		in, err := parseInvocation(cmd)
		if err != nil {
			return err
		}
		in.File = args[0]
		if isProgram(in.File) {
			return runProgram(cmd, in.File, args[1:], in.Settings, o)
		}
		return in.run(cmd.ErrOrStderr(), o)
	}
	return withState(command.WithSettings(command.WithProperties(cmd)))
}

// run runs a YAML topology in this process, and prints its progress and its summary.
func (in invocation) run(stderr io.Writer, o runOptions) error {
	f, err := flux.Loader{Properties: in.Properties}.Load(in.File)
	if err != nil {
		return err
	}
	if o.replaying != "" && f.Name != o.replaying {
		return fmt.Errorf("%s is now the topology %s, so the dead letters of %s stay queued for its next run",
			in.File, f.Name, o.replaying)
	}
	command.PrintWarnings(stderr, f)
	f.UseCores(runtime.GOMAXPROCS(0))
	flags := local.Flags{Settings: in.Settings, UI: o.ui, Insecure: o.insecure}
	plan, err := flags.Build(f.Name, func(b *topology.Builder) {
		f.Define(b)
		if o.replaying != "" {
			b.Configure(config.DeadLettersOnly(true))
		}
	})
	if err != nil {
		return err
	}

	command.SurviveBrokenPipe() // so that the other components are closed properly when the reader of stdout goes away
	worker.KeepHeadroom(runHeadroomBytes)
	progress := &progressWriter{w: stderr}
	start := time.Now()
	run, err := local.Start(plan, progress)
	if err != nil {
		return err
	}
	defer run.Close()
	if !o.quiet && canShowProgress(slices.Collect(maps.Values(f.Types()))) {
		progress.showProgress(run, start)
	}
	err = run.Wait()
	progress.endProgress()

	m := run.Measure()
	total := m.Spouts.Total
	if errors.Is(err, stdio.ErrClosed) && total.DeadLettered == 0 {
		return nil // a reader such as head has closed the pipe, which is no failure
	}
	if !o.quiet && (err == nil || total.Emitted+total.DeadLettered > 0) {
		view.PrintSummary(stderr, m, f.Name, time.Since(start))
	}
	if err != nil && total.DeadLettered > 0 {
		// A replay does not save its invocation, so that its overrides do not affect later replays.
		canReplay := o.replaying != "" || in.save(plan.Config.DeadLetterDir, f.Name)
		if canReplay {
			err = fmt.Errorf("%w\ngale dead-letters %s lists the dead letters, and with --replay runs them again",
				err, f.Name)
		}
	}
	if o.stay && plan.Config.UIAddress != "" {
		fmt.Fprintf(stderr, "%s: the UI stays up until Ctrl-C\n", f.Name)
		<-run.Interrupted()
	}
	return err
}
