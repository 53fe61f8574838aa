package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/blob"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
)

// waitingGrace lets nodes that are just starting turn up before a command reports that there is no room.
const waitingGrace = 5 * time.Second

func submitCommand() *cobra.Command {
	var name string
	var workers uint32
	var settings []string
	var replace bool
	cmd := &cobra.Command{
		Use: "submit BINARY|GO-PACKAGE [-- ARGS]", Short: "Run a topology on the cluster, and return once it runs",
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash != 1 && (dash >= 0 || len(args) != 1) {
				return errors.New("name one binary or Go package; the program's own arguments go after --")
			}
			return nil
		},
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	cmd.Flags().StringVar(&name, "name", "", "the topology's `NAME` (default the one given to cluster.Main)")
	cmd.Flags().Uint32Var(&workers, "workers", 0, "the number of worker processes (default topology.workers)")
	cmd.Flags().StringArrayVarP(&settings, "config", "c", nil, "a setting, as `KEY=VALUE`; may be repeated")
	cmd.Flags().BoolVar(&replace, "replace", false, "upgrade a running topology, keeping the old version if the new one fails to start")

	return withTimeout(clientCommand(cmd, func(s *session, args []string) error {
		spec := &pb.Spec{Args: args[1:], Config: map[string]string{}}
		for _, setting := range settings {
			key, value, ok := strings.Cut(setting, "=")
			if !ok {
				return Marked{fmt.Errorf("-c %s is not KEY=VALUE", setting), ErrUsage}
			}
			spec.Config[key] = value
		}
		if cmd.Flags().Changed("workers") {
			spec.Config["topology.workers"] = fmt.Sprint(workers)
		}
		if _, err := s.cluster(); err != nil { // before a long build
			return err
		}
		scratch, err := os.MkdirTemp("", "gale-submit-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(scratch)
		binary, d, err := program{s, args[0], scratch, &pb.Launch{Protocol: pb.Protocol, Topology: name, Spec: spec}}.prepare()
		if err != nil {
			return err
		}
		return s.submit(cmp.Or(name, d.Name), binary, api.Submit{
			Deployment: rand.Text(), Replace: replace, Args: spec.Args, Config: spec.Config, Workers: d.Spec.Workers, Pool: d.Spec.Pool,
			CPUs: d.Spec.Cpus, MemoryMB: d.Spec.MemoryMb, Secrets: d.Spec.Secrets, DrainMillis: d.Spec.DrainMillis,
		})
	}))
}

func (s *session) submit(name, binary string, request api.Submit) (err error) {
	// The leader may die with the only copy of the code, between the upload and the request.
	for tries := 0; tries == 0 || tries < 3 && api.HasStatus(err, http.StatusFailedDependency); tries++ {
		if request.Code, err = s.upload(binary); err == nil {
			err = s.call(http.MethodPut, topologyPath(name), request, nil)
		}
	}
	if err != nil {
		return err
	}
	return s.awaitDeployment(name, request.Deployment)
}

func (s *session) upload(path string) (digest string, err error) {
	digest, size, err := blob.DigestFile(path)
	if err != nil {
		return "", err
	}
	if err := s.call(http.MethodHead, "/code/"+digest, nil, nil); !api.HasStatus(err, http.StatusNotFound) {
		return digest, err
	}
	answer, err := s.Do(s.ctx, http.MethodPut, "/code/"+digest, func() (io.Reader, error) {
		f, err := os.Open(path)
		return &meteredFile{file: f, size: size, progress: s.progress, shownAt: time.Now()}, err
	})
	if err != nil {
		return "", err
	}
	fmt.Fprintf(s.progress, "uploaded %.1f MB as %.12s\n", float64(size)/1e6, digest)
	return digest, answer.Close()
}

// meteredFile reports each second how much of it has been read.
type meteredFile struct {
	file       *os.File
	size, read int64
	progress   io.Writer
	shownAt    time.Time
}

func (m *meteredFile) Close() error { return m.file.Close() }

func (m *meteredFile) Read(p []byte) (int, error) {
	n, err := m.file.Read(p)
	if m.read += int64(n); time.Since(m.shownAt) >= time.Second {
		m.shownAt = time.Now()
		fmt.Fprintf(m.progress, "uploading: %d%% of %.1f MB\n", 100*m.read/max(m.size, 1), float64(m.size)/1e6)
	}
	return n, err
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
		case t.Failed == deployment && t.State == "failed":
			return false, fmt.Errorf("%s failed to start: %s", name, t.Failure)
		case t.Failed == deployment && (t.Next == "" || time.Since(fitAt) > waitingGrace):
			return false, fmt.Errorf("%s stays at version %d, because the change failed: %s", name, t.Version, t.Failure)
		case t.Failed != deployment && t.Next != deployment:
			return false, fmt.Errorf("%s: a later command took this one's place", name)
		case time.Since(fitAt) > waitingGrace:
			return false, Marked{fmt.Errorf("%s is accepted, and is %s", name, t.Reason), errPending}
		}
		return false, nil
	})
}
