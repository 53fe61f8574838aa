package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/api"
)

func onTopology(use, short string, run func(s *session, name string) error) *cobra.Command {
	cmd := &cobra.Command{Use: use + " NAME", Short: short, Args: cobra.ExactArgs(1), ValidArgsFunction: namesAt("/topologies")}
	return clientCommand(cmd, func(s *session, args []string) error { return run(s, args[0]) })
}

func (s *session) command(name, command string, change api.Change) error {
	return s.call(http.MethodPost, topologyPath(name)+"/"+command, change, nil)
}

func activeCommand(active bool) *cobra.Command {
	use, short, lagging := "activate", "Let a topology's spouts emit again", "inactive"
	if !active {
		use, short, lagging = "deactivate", "Pause a topology's spouts; what is in flight goes on", "running"
	}
	return withTimeout(onTopology(use, short, func(s *session, name string) error {
		if err := s.command(name, use, api.Change{}); err != nil {
			return err
		}
		return s.await(func() (bool, error) {
			t, err := s.status(name)
			done := !slices.ContainsFunc(t.Workers, func(w api.Worker) bool { return w.State == lagging })
			if done && err == nil {
				fmt.Fprintf(s.out, "%s is %s\n", name, t.State)
			}
			return done, err
		})
	}))
}

func rebalanceCommand() *cobra.Command {
	var workers uint32
	var executors, tasks map[string]int
	cmd := onTopology("rebalance", "Change a topology's workers, executors or tasks, or just place it again", func(s *session, name string) error {
		change := api.Change{Deployment: rand.Text(), Workers: workers, Executors: map[string]uint32{}, Tasks: map[string]uint32{}}
		if err := errors.Join(copyCounts(change.Executors, executors, "--executors"), copyCounts(change.Tasks, tasks, "--tasks")); err != nil {
			return marked{err, errUsage}
		}
		if err := s.command(name, "rebalance", change); err != nil {
			return err
		}
		return s.awaitDeployment(name, change.Deployment)
	})
	cmd.Flags().Uint32Var(&workers, "workers", 0, "the number of worker processes")
	cmd.Flags().StringToIntVar(&executors, "executors", nil, "a component's executors, as `COMPONENT=N`; may be repeated")
	cmd.Flags().StringToIntVar(&tasks, "tasks", nil, "a component's tasks, as `COMPONENT=N`; may be repeated")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("workers") && workers == 0 {
			return marked{errors.New("--workers must be at least 1"), errUsage}
		}
		return nil
	}
	return withTimeout(cmd)
}

func copyCounts(to map[string]uint32, from map[string]int, flag string) error {
	for component, n := range from {
		if n < 1 || n > 1<<20 {
			return fmt.Errorf("%s %s=%d is not a number of them that a component can have", flag, component, n)
		}
		to[component] = uint32(n)
	}
	return nil
}

func rollbackCommand() *cobra.Command {
	return withTimeout(onTopology("rollback", "Go back to a topology's previous version", func(s *session, name string) error {
		change := api.Change{Deployment: rand.Text()}
		if err := s.command(name, "rollback", change); err != nil {
			return err
		}
		return s.awaitDeployment(name, change.Deployment)
	}))
}

func killCommand() *cobra.Command {
	var wait string
	var forget bool
	cmd := onTopology("kill", "Drain a topology and remove it", func(s *session, name string) error {
		var change api.Change
		if wait != "" {
			d, err := time.ParseDuration(wait)
			if err != nil { // Storm's is in seconds
				d, err = time.ParseDuration(wait + "s")
			}
			if err != nil || d < 0 {
				return marked{fmt.Errorf("--wait %s is not a duration such as 30s", wait), errUsage}
			}
			change.WaitMillis, s.timeout = new(d.Milliseconds()), s.timeout+d
		}
		t, _ := s.status(name) // the command meets the same error
		letters, _ := s.countLetters(name)
		if err := s.command(name, "kill", change); err != nil {
			return err
		}
		err := s.awaitRemoval(name, forget)
		if err == nil && t.Checkpoints != nil {
			fmt.Fprintf(s.progress, "its state stays in %s, and a new submit goes on from it\n", printable(whereIs(t.Checkpoints)))
		}
		if err == nil || errors.Is(err, errPending) {
			s.tellOfLettersLeft(name, letters)
		}
		return err
	})
	cmd.Flags().StringVar(&wait, "wait", "", "the longest `DURATION` of the drain (default the topology's message timeout)")
	cmd.Flags().BoolVar(&forget, "forget", false, "remove it even if some workers are not known to have ended")
	return withTimeout(cmd)
}
