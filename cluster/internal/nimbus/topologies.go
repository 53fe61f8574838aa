package nimbus

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/blob"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
	"github.com/gale-stream/gale/cluster/internal/rest"
	"github.com/gale-stream/gale/cluster/internal/worker"
	"github.com/gale-stream/gale/topology/config"
)

const (
	maxTopologies = 10_000
	maxDeployment = 32
)

// findTopology serves a caller. One outside the caller's pools does not exist for them.
func findTopology(r *request, s *pb.State, name string) (*pb.Topology, error) {
	if t := s.Topologies[name]; t != nil && reaches(r, t) {
		return t, nil
	}
	return nil, notFound("there is no topology %q", name)
}

func reaches(r *request, t *pb.Topology) bool {
	return r.Caller.Reaches(t.Pool) && (t.Current == nil || r.Caller.Reaches(t.Current.Spec.Pool))
}

func (l *leader) Topologies(r *request) []api.Topology {
	list := []api.Topology{}
	l.look(func(s *pb.State, o control.Observed) {
		for _, name := range slices.Sorted(maps.Keys(s.Topologies)) {
			if t := s.Topologies[name]; reaches(r, t) {
				list = append(list, statusOf(t, o))
			}
		}
	})
	for i := range list {
		l.Monitor(list[i].Name).MarkStalled(&list[i], time.Now())
	}
	return list
}

func (l *leader) Topology(r *request, name string) (status api.Topology, err error) {
	l.look(func(s *pb.State, o control.Observed) {
		var t *pb.Topology
		if t, err = findTopology(r, s, name); err == nil {
			status = statusOf(t, o)
		}
	})
	if err == nil {
		l.Monitor(name).Annotate(&status, time.Now())
		warnOfUnconfirmed(&status)
	}
	return status, err
}

func (l *leader) submit(r *request) (any, error) {
	var in api.Submit
	if err := r.Decode(&in); err != nil {
		return nil, err
	}
	name := r.PathValue("name")
	spec := &pb.Spec{
		Code: in.Code, Bundle: in.Bundle, Args: in.Args, Config: in.Config, Workers: in.Workers, Pool: in.Pool,
		Cpus: in.CPUs, MemoryMb: in.MemoryMB, Secrets: in.Secrets, DrainMillis: in.DrainMillis,
	}
	if err := cmp.Or(checkName("topology", name), checkDeployment(in.Deployment), checkSpec(spec)); err != nil {
		return nil, err
	}
	if !r.Caller.Reaches(spec.Pool) {
		return nil, forbidden("token %q may not use pool %q", r.Caller.Name, spec.Pool)
	}
	if err := l.secureSpec(r.Context(), spec); err != nil {
		return nil, err
	}
	return nil, l.change(r.Caller.Name, func(s *pb.State, o control.Observed) (*pb.Record, error) {
		switch old := s.Topologies[name]; {
		case old != nil && !reaches(r, old):
			return nil, forbidden("the name %q is taken in a pool that token %q may not use", name, r.Caller.Name)
		case old == nil && len(s.Topologies) >= maxTopologies:
			return nil, conflict("the cluster has %d topologies, which is the most it takes", maxTopologies)
		}
		return control.Submit(s, name, in.Deployment, spec, in.Replace, o.Now)
	})
}

// secureSpec makes sure of the files that a spec names, and notes its platform.
func (l *leader) secureSpec(ctx context.Context, spec *pb.Spec) (err error) {
	if spec.Bundle != "" {
		if err := l.secureCode(ctx, spec.Bundle); err != nil || spec.Code == "" {
			return err
		}
	}
	if err := l.secureCode(ctx, spec.Code); err != nil {
		return err
	}
	if spec.Platform, err = blob.Platform(l.code.Path(spec.Code)); err != nil {
		return badRequest("the binary is refused: %v", err)
	}
	return nil
}

func checkDeployment(id string) error {
	if len(id) > maxDeployment {
		return badRequest("a deployment's name may have at most %d characters", maxDeployment)
	}
	return checkName("deployment", id)
}

// checkSpec holds a spec to the same bounds as the settings that it came from.
func checkSpec(spec *pb.Spec) error {
	_, err := config.Defaults().With(config.TopologyScope, "the request", append(worker.Options(spec.Config),
		config.Workers(int(spec.Workers)), config.Pool(spec.Pool), config.WorkerCPUs(int(spec.Cpus)),
		config.WorkerMemoryMB(int(spec.MemoryMb)), config.MessageTimeout(time.Duration(spec.DrainMillis)*time.Millisecond))...)
	if err != nil {
		return badRequest("%v", err)
	}
	for _, name := range spec.Secrets {
		err = cmp.Or(err, checkName("secret", name))
	}
	return err
}

func (l *leader) Command(r *request, name, command string, in api.Change) error {
	in.Deployment = cmp.Or(in.Deployment, rand.Text())
	return l.change(r.Caller.Name, func(s *pb.State, o control.Observed) (*pb.Record, error) {
		t, err := findTopology(r, s, name)
		if err != nil {
			return nil, err
		}
		if err := rest.CheckSubmitted(in, name, time.UnixMilli(t.Submitted)); err != nil {
			return nil, err
		}
		var record *pb.Record
		switch command {
		case "activate", "deactivate":
			return control.SetActive(t, command == "activate"), nil
		case "kill":
			if in.Forget && control.OnlyUnconfirmed(t) {
				return control.ForgetUnconfirmed(t), nil
			}
			err := control.CheckUnowned(t, "apply the pipeline without its sources, use gale cdc delete, or pause it with gale deactivate")
			if err != nil && !t.Killed && s.Pipelines[t.Share.Pipeline] != nil { // a restore that was cut short may leave one without
				return nil, err
			}
			if in.WaitMillis == nil {
				return control.Kill(t, nil, o.Now), nil
			}
			return control.Kill(t, new(time.Duration(max(*in.WaitMillis, 0))*time.Millisecond), o.Now), nil
		case "log-level":
			if _, err := worker.LogLevel(in.LogLevel, l.Config); err != nil {
				return nil, badRequest("%v", err)
			}
			return control.SetLogLevel(t, strings.TrimPrefix(strings.ToLower(in.LogLevel), worker.DefaultLevel)), nil
		case "rebalance":
			if err := checkSizes(in); err != nil {
				return nil, err
			}
			record, err = control.Rebalance(t, in.Deployment, in.Workers, in.Executors, in.Tasks)
		case "reopen":
			record, err = control.Reopen(t, in.Deployment)
		case "rollback":
			record, err = control.Rollback(t, in.Deployment)
		default:
			return nil, notFound("there is no command %q", command)
		}
		if record == nil {
			return nil, err
		}
		spec := record.GetPutTopology().Next.Spec
		if !r.Caller.Reaches(spec.Pool) {
			return nil, forbidden("token %q may not use pool %q", r.Caller.Name, spec.Pool)
		}
		return record, cmp.Or(checkDeployment(in.Deployment), checkSpec(spec))
	})
}
