package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/local"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/cluster/internal/worker"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/flux"
)

func cdcRunCommand() *cobra.Command {
	var once, quiet, insecure bool
	var ui, pool string
	cmd := &cobra.Command{Use: "run FILE.yaml", Short: "Run a pipeline in this process until Ctrl-C, and follow changes of its file", Args: cobra.ExactArgs(1)}
	cmd.Flags().BoolVar(&once, "once", false, "take the input that there is, finish every stage and exit")
	cmd.Flags().StringVar(&pool, "pool", "", "run only the sources of the pool with this `NAME` (default all)")
	cmd.Flags().BoolVarP(&quiet, "quiet", "q", false, "do not end with the tables' status")
	cmd.Flags().StringVar(&ui, "ui", "", "serve the UI, the API and /metrics at `HOST:PORT`, or :PORT for this machine alone")
	cmd.Flags().BoolVar(&insecure, "insecure", false, "allow the UI beyond loopback without TLS")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		settings, err := assignments(cmd, "config")
		if err != nil {
			return err
		}
		if _, err := overlay(config.Defaults(), settings); err != nil {
			return err
		}
		w := &fileWatch{cmd: cmd, path: args[0], text: contentOf(args[0])}
		if err := w.begin(once, pool); err != nil {
			return err
		}
		plan, err := local.Build(w.file.Name, func(b *topology.Builder) {
			w.live.Define(b)
			b.Configure(slices.Concat(w.file.Settings(), worker.Flags(settings))...)
		})
		if err != nil {
			return err
		}
		plan.Config.UIAddress, plan.Config.UIInsecure = cmp.Or(ui, plan.Config.UIAddress), insecure || plan.Config.UIInsecure
		run, err := local.Start(plan, cmd.ErrOrStderr())
		if err != nil {
			return err
		}
		if !once {
			w.follow(run.Done())
		}
		err = run.Wait()
		run.Close()
		if once && run.Finished() {
			err = errors.Join(err, w.live.Conclude(cmd.Context()))
		}
		if quiet || !run.Finished() && err != nil {
			return err
		}
		tables, statusErr := w.pipeline.Status(cmd.Context())
		if statusErr == nil {
			statusErr = printTables(&session{out: cmd.ErrOrStderr()}, tables)
		}
		return cmp.Or(err, statusErr)
	}
	return withSettings(withVariables(cmd))
}

// fileEvery is how often a running pipeline's file is read. A change counts once it has lasted as long, so half a file does not.
const fileEvery = 400 * time.Millisecond

// fileWatch keeps a running pipeline in step with its file.
type fileWatch struct {
	cmd  *cobra.Command
	path string
	// text is what was last loaded, file what the run began with, and pipeline what it has now.
	text     []byte
	file     *flux.File
	pipeline *cdc.Pipeline
	live     *cdc.Live
}

// contentOf returns nil for a pipe, which only the loader may read, and for a file that cannot be read.
func contentOf(path string) []byte {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Size() > flux.MaxDocumentBytes {
		return nil
	}
	text, _ := os.ReadFile(path)
	return text
}

func (w *fileWatch) begin(once bool, pool string) (err error) {
	if w.file, w.pipeline, err = loadPipeline(w.cmd, w.path); err != nil {
		return err
	}
	var pools []string
	for _, used := range w.pipeline.UsedPools() {
		pools = append(pools, used.Name)
	}
	if pool != "" && !slices.Contains(pools, pool) {
		return marked{fmt.Errorf("--pool: no source is in a pool %q; they are in %s", pool, strings.Join(pools, ", ")), errUsage}
	}
	w.pipeline.Once, w.pipeline.OnlyPool = once, pool
	w.live, err = cdc.NewLive(*w.pipeline)
	return err
}

func (w *fileWatch) follow(done <-chan struct{}) {
	ctx, cancel := context.WithCancel(w.cmd.Context())
	go func() {
		<-done
		cancel()
	}()
	for before := w.text; ctx.Err() == nil; pause.For(ctx, fileEvery) {
		now := contentOf(w.path)
		if !bytes.Equal(now, w.text) && bytes.Equal(now, before) {
			w.text = now
			w.report(w.cmd.ErrOrStderr(), w.reload())
		}
		before = now
	}
}

func (w *fileWatch) report(to io.Writer, err error) {
	switch {
	case err == nil:
		fmt.Fprintf(to, "%s: the change of the file is in effect\n", w.file.Name)
	case errors.Is(err, cdc.ErrNeedsRestart):
		fmt.Fprintf(to, "%s: the run goes on as it was, because %s\n", w.file.Name, printable(err.Error()))
	default:
		fmt.Fprintf(to, "%s\n%s: the file is not valid, so the run goes on as it was\n", printable(err.Error()), w.file.Name)
	}
}

func (w *fileWatch) reload() error {
	f, p, err := loadPipeline(w.cmd, w.path)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(settingsOf(f), settingsOf(w.file)) {
		return fmt.Errorf("%w: it is of the config", cdc.ErrNeedsRestart)
	}
	for _, s := range slices.Concat(w.pipeline.Sources, w.pipeline.Removed) {
		same := func(other cdc.Source) bool { return other.Name == s.Name }
		if s.Postgres.URL != "" && !slices.ContainsFunc(p.Sources, same) && !slices.ContainsFunc(p.Removed, same) {
			p.Removed = append(p.Removed, s) // so that its slot is dropped
		}
	}
	if err = w.live.Update(*p); err == nil {
		w.pipeline = p
	}
	return err
}

// settingsOf leaves out where each was written, and the names of the secrets, which come and go with the sources.
func settingsOf(f *flux.File) map[string]string {
	c, _ := config.Defaults().With(config.TopologyScope, "", f.Settings()...) // they have been loaded
	c.Secrets = nil
	values := map[string]string{}
	for _, s := range c.Settings() {
		values[s.Key] = s.Value
	}
	return values
}
