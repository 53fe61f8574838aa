package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/topology/flux"
)

// waitingGrace lets nodes that are just starting turn up before a command reports that there is no room.
const waitingGrace = 5 * time.Second

// artifacts are the files that a topology runs from. Either may be absent.
type artifacts struct{ binary, bundle string }

func submitCommand() *cobra.Command {
	var name, gale string
	var workers uint32
	var replace bool
	cmd := &cobra.Command{
		Use: "submit FILE.yaml|BINARY|GO-PACKAGE [-- ARGS]", Short: "Run a topology on the cluster, and return once it runs",
		Args: func(cmd *cobra.Command, args []string) error {
			switch dash, flags := cmd.ArgsLenAtDash(), cmd.Flags(); {
			case dash != 1 && (dash >= 0 || len(args) != 1):
				return errors.New("name one YAML file, binary or Go package; a program's own arguments go after --")
			case isYAML(args[0]) && len(args) > 1:
				return errors.New("a YAML topology takes no arguments; give it properties with -p")
			case !isYAML(args[0]) && (flags.Changed("property") || flags.Changed("property-file") || flags.Changed("gale")):
				return errors.New("-p, --property-file and --gale are for YAML files")
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	cmd.Flags().StringVar(&name, "name", "", "the topology's `NAME` (default its own)")
	cmd.Flags().Uint32Var(&workers, "workers", 0, "the number of worker processes (default topology.workers)")
	cmd.Flags().BoolVar(&replace, "replace", false, "upgrade a running topology, keeping the old version if the new one fails to start")
	cmd.Flags().StringVar(&gale, "gale", "", "the `BINARY` that runs a YAML file on the nodes (default this one)")

	return withSettings(withVariables(withTimeout(clientCommand(cmd, func(s *session, args []string) error {
		settings, err := assignments(cmd, "config")
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("workers") {
			settings["topology.workers"] = fmt.Sprint(workers)
		}
		var file *flux.File
		if isYAML(args[0]) {
			if applied, err := s.submitPools(cmd, args[0], gale); applied {
				return err
			}
			if file, err = inspect(cmd, args[0]); err != nil {
				return err
			}
			showWarnings(s.progress, file)
		}
		if _, err := s.cluster(); err != nil { // before a long build
			return err
		}
		p := program{session: s, source: args[0], launch: &pb.Launch{Protocol: pb.Protocol, Topology: name, Spec: &pb.Spec{Args: args[1:], Config: settings}}}
		if p.scratch, err = os.MkdirTemp("", "gale-submit-"); err != nil {
			return err
		}
		defer os.RemoveAll(p.scratch)
		var a artifacts
		var d *pb.Description
		if file != nil {
			a, d, err = p.prepareYAML(file, gale)
		} else {
			a.binary, d, err = p.prepare()
		}
		if err != nil {
			return err
		}
		return s.submit(cmp.Or(name, d.Name), a, api.Submit{
			Deployment: rand.Text(), Replace: replace, Args: args[1:], Config: settings, Workers: d.Spec.Workers, Pool: d.Spec.Pool,
			CPUs: d.Spec.Cpus, MemoryMB: d.Spec.MemoryMb, Secrets: d.Spec.Secrets, DrainMillis: d.Spec.DrainMillis,
		})
	}))))
}

func (s *session) submit(name string, a artifacts, request api.Submit) (err error) {
	var inherited api.Letters
	old, err := s.status(name)
	hasEnded := old.State == "finished" || old.State == "failed" || old.State == "unconfirmed"
	if api.HasStatus(err, http.StatusNotFound) || hasEnded {
		inherited, _ = s.countLetters(name) // gale status counts them again
	}
	// The leader may die with the only copy of the code, between the upload and the request.
	for tries := 0; tries == 0 || tries < 3 && api.HasStatus(err, http.StatusFailedDependency); tries++ {
		if request.Code, err = s.upload(a.binary); err == nil {
			request.Bundle, err = s.upload(a.bundle)
		}
		if err == nil {
			err = s.call(http.MethodPut, topologyPath(name), request, nil)
		}
	}
	if err != nil {
		return err
	}
	s.tellOfLettersInherited(name, inherited)
	return s.awaitDeployment(name, request.Deployment)
}

// awaitDeployment follows a rollout to its end. After a failure it also waits for the old version to be back.
func (s *session) awaitDeployment(name, deployment string) error {
	fitAt := time.Now()
	return s.await(func() (bool, error) {
		t, err := s.status(name)
		if !t.NextWaits {
			fitAt = time.Now()
		}
		switch {
		case err != nil:
			return false, err
		case t.Deployment == deployment:
			fmt.Fprintf(s.out, "%s: version %d is %s, workers: %d\n", name, t.Version, t.State, len(t.Workers))
			return true, nil
		case t.Failed == deployment && t.State == "finished" && t.Failure == "":
			fmt.Fprintf(s.out, "%s finished before the change took effect\n", name)
			return true, nil
		case t.Failed == deployment && t.State == "failed":
			return false, fmt.Errorf("%s failed to start: %s", name, t.Failure)
		case t.Failed == deployment && (t.Next == "" || time.Since(fitAt) > waitingGrace):
			return false, fmt.Errorf("%s stays at version %d, because the change failed: %s", name, t.Version, t.Failure)
		case t.Failed != deployment && t.Next != deployment:
			return false, fmt.Errorf("%s: a later command took this one's place", name)
		case time.Since(fitAt) > waitingGrace:
			return false, marked{fmt.Errorf("%s is accepted, and is %s", name, t.Reason), errPending}
		}
		return false, nil
	})
}
