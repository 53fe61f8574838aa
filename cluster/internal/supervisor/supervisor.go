// Package supervisor is the daemon that runs a node's workers. It pulls the
// metadata log, and makes the processes on this machine match it.
package supervisor

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/blob"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/confine"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/metadata"
	"github.com/gale-stream/gale/cluster/internal/release"
	"github.com/gale-stream/gale/cluster/internal/security"
	"github.com/gale-stream/gale/cluster/internal/store"
	"github.com/gale-stream/gale/topology/config"
)

// Options configures a supervisor.
type Options struct {
	Store store.Store
	Data  string
	// Name defaults to the host's name and a suffix that the data folder keeps.
	Name, Pool            string
	Slots, CPUs, MemoryMB uint32
	// Workers listen on Bind, at one of Ports, or at any port if there are none.
	Bind, Advertise string
	Ports           []uint32
	Insecure        bool
	// Secrets is a folder with a file for each secret.
	Secrets string
	// DaemonData is the data folder of the whole process, and StateDir its user's. Workers may read neither.
	DaemonData, StateDir string
	// The node enrols with the join token in JoinTokenFile, or else with JoinToken, or with Token, which is an admin's.
	JoinTokenFile, JoinToken, Token string
	// StopWorkers makes the workers end with the supervisor. Otherwise they run on, and the next one adopts them.
	StopWorkers bool
	Config      config.Config
	Log         *slog.Logger
	// Level is that of Log.
	Level *slog.LevelVar
	// Health is an address for the health endpoints, or empty.
	Health string
	// DrainWithin is how long the supervisor waits for its workers to move before it exits. With zero it does not ask.
	DrainWithin time.Duration
}

type supervisor struct {
	Options
	ctx     context.Context
	node    *pb.Node
	client  *api.Client
	workers *http.Client
	polling atomic.Bool
	code    *blob.Folder
	tls     *tls.Config
	means   confine.Means
	// credential and accepted, which says that nimbus has taken it since this start, belong to the polling goroutine.
	credential credential
	accepted   bool
	// fetching makes workers that need one binary wait for one download.
	fetching sync.Mutex
	// news is nudged when there is something to tell the leader.
	news      chan struct{}
	running   sync.WaitGroup
	questions questions
	space     space
	// cached is the state that is on the disk, as of cachedAt.
	cached   *pb.State
	cachedAt time.Time
	// finding gets the outcome of a search for the leader that is under way. knowsNimbus says that one has succeeded.
	finding     chan error
	knowsNimbus bool
	// notedNimbuses is what the file of their addresses has.
	notedNimbuses string
	// stopping asks nimbus to drain this node, and stoppingHeard says that the metadata has that request.
	stopping, stoppingHeard atomic.Bool

	mu      sync.Mutex
	keepers map[string]*keeper
}

// Run supervises until lifetime ends, and then drains the node if the options say so.
func Run(lifetime context.Context, o Options) (err error) {
	if o.Data, err = filepath.Abs(o.Data); err != nil {
		return err
	}
	lock, err := disk.Lock(o.Data, false)
	if err != nil {
		return err
	}
	defer lock.Close()
	ctx, stop := context.WithCancel(context.WithoutCancel(lifetime))
	s := &supervisor{Options: o, ctx: ctx, news: make(chan struct{}, 1), keepers: map[string]*keeper{}}
	s.questions.open = map[uint64]*pb.Answer{}
	defer s.running.Wait()
	defer stop()
	if err := s.prepare(); err != nil {
		return err
	}
	defer s.client.Close()
	defer s.workers.CloseIdleConnections()
	if err := s.serveHealth(); err != nil {
		return err
	}
	o.Log.Info("the supervisor has started", "node", s.node.Name, "pool", o.Pool, "slots", o.Slots)

	s.checkSpace(nil)
	s.running.Go(s.watchSpace)
	s.adopt()
	s.running.Go(func() {
		o.Store.Join(ctx, store.Member{Role: store.Supervisor, Name: s.node.Name, Instance: s.node.Instance, Release: s.node.Release})
	})
	s.running.Go(s.pruneLogs)
	drained := make(chan error, 1)
	go func() {
		drained <- s.drainAfter(lifetime)
		stop()
	}()
	if err := s.follow(s.cachedState()); err != nil {
		return err
	}
	return <-drained
}

func (s *supervisor) path(parts ...string) string {
	return filepath.Join(s.Data, filepath.Join(parts...))
}

func (s *supervisor) prepare() error {
	tls, err := security.NodeTLS(s.Config.Security)
	if err != nil {
		return err
	}
	if err := security.CheckExposure(s.Bind, tls != nil, s.Insecure); err != nil {
		return err
	}
	if s.Advertise, err = security.Advertised(s.Bind, s.Advertise); err != nil {
		return err
	}
	if s.code, err = blob.OpenCache(s.path("code")); err != nil {
		return err
	}
	instance, err := store.InstanceOf(s.Data)
	if err != nil {
		return err
	}
	host, _ := os.Hostname()
	loopback, _ := api.NewTransport(nil)
	s.tls, s.client, s.workers = tls, api.NewVerifyingClient(tls, ""), &http.Client{Transport: loopback}
	s.node = &pb.Node{
		Name: cmp.Or(s.Name, fmt.Sprintf("%s-%.4s", cmp.Or(host, "node"), instance)), Instance: instance,
		Pool: s.Pool, Slots: s.Slots, Cpus: s.CPUs, MemoryMb: s.MemoryMB, Host: s.Advertise,
		Platform: release.Platform, Release: release.This().Version,
	}
	return cmp.Or(s.prepareConfinement(), s.loadCredential())
}

// cachedState lets a supervisor restart its workers while nimbus is down. With no cache, it changes nothing until it hears.
func (s *supervisor) cachedState() *pb.State {
	data, err := os.ReadFile(s.path("metadata"))
	if err != nil {
		return nil
	}
	state, err := metadata.ParseState(data)
	if err != nil {
		s.Log.Warn("the cached metadata is ignored", "error", err)
		return nil
	}
	s.reconcile(state)
	return state
}

// adopt takes charge of the workers that an earlier supervisor left.
func (s *supervisor) adopt() {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries, _ := os.ReadDir(s.path("workers"))
	for _, e := range entries {
		launch := &pb.Launch{}
		if err := disk.ReadMessage(s.trustedLaunchFile(e.Name()), launch); err != nil || launch.Spec == nil {
			_ = os.RemoveAll(s.path("workers", e.Name())) // a worker whose folder is gone ends by itself
			continue
		}
		s.keep(launch)
	}
}

func folderOf(l *pb.Launch) string {
	return fmt.Sprintf("%s.%s.%d.%d", l.Topology, l.Deployment, l.Index, l.Epoch)
}

// reconcile gives every keeper its orders, and dismisses those whose workers are no longer assigned here.
func (s *supervisor) reconcile(state *pb.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	orders, used := map[string]*pb.Orders{}, map[string]bool{}
	for _, a := range metadata.AssignedTo(state, s.node.Name) {
		t, d := a.Topology, a.Deployment
		launch := &pb.Launch{Topology: t.Name, Deployment: d.Id, Index: uint32(a.Index), Epoch: a.Epoch, Spec: d.Spec}
		if s.keepers[folderOf(launch)] == nil {
			launch.Offset = state.Offset
			s.keep(launch)
		}
		if credentials := state.Credentials[metadata.CredentialsName(t, d)]; len(credentials.GetLinkSecret()) > 0 {
			s.keepers[folderOf(launch)].credentials.Store(credentials)
		}
		s.keepers[folderOf(launch)].entrust(state.Pipelines[d.Spec.Share.GetPipeline()])
		orders[folderOf(launch)] = metadata.Orders(t, d)
		used[d.Spec.Code], used[d.Spec.Bundle] = true, true
	}
	for folder, k := range s.keepers {
		k.instruct(orders[folder])
	}
	s.code.Sweep(used)
	s.stoppingHeard.Store(state.Nodes[s.node.Name].GetStopping())
}

func (s *supervisor) reports() (reports []*pb.WorkerReport) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range s.keepers {
		reports = append(reports, k.published.Load())
	}
	return reports
}
