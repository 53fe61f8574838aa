// Package supervisor is the daemon that runs a node's workers. It polls nimbus for the metadata log, and makes the
// processes on this machine match it. Each worker has a monitor, which starts or adopts the process, exchanges files
// with it, and restarts it when it ends.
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
	// DaemonData is the data folder of the whole process, and StateDir is Gale's folder in the user's home.
	// Workers may read neither.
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
	// DrainWithin is how long the supervisor waits for its workers to move before it exits. Zero disables the drain.
	DrainWithin time.Duration
}

type supervisor struct {
	Options
	ctx         context.Context
	node        *pb.Node
	client      *api.Client
	workers     *http.Client
	polling     atomic.Bool
	code        *blob.Folder
	tls         *tls.Config
	protections confine.Protections
	// credential and accepted belong to the polling goroutine. accepted is set once a poll has succeeded.
	credential credential
	accepted   bool
	// fetching makes workers that need one binary wait for one download.
	fetching sync.Mutex
	// updates is notified when there is something new to report to nimbus.
	updates chan struct{}
	running sync.WaitGroup
	outbox  outbox
	space   diskSpace
	// cached is the state that is on the disk, as of cachedAt.
	cached   *pb.State
	cachedAt time.Time
	// leaderLookup receives the result of the Consul lookup in progress. knowsNimbus is set once one has succeeded.
	leaderLookup chan error
	knowsNimbus  bool
	// writtenNimbuses is the current content of nimbusFile.
	writtenNimbuses string
	// stopping asks nimbus to drain this node. stoppingRecorded is set once the metadata has that request.
	stopping, stoppingRecorded atomic.Bool

	// mu guards monitors, which are keyed by the name of the worker's folder, and killed.
	mu       sync.Mutex
	monitors map[string]*monitor
	// killed has the topologies that were killed while they ran here, until their local state is deleted.
	killed map[string]bool
}

// Run supervises until lifetime ends, and then drains the node if the options say so.
func Run(lifetime context.Context, o Options) (err error) {
	o.Data, err = filepath.Abs(o.Data)
	if err != nil {
		return err
	}
	lock, err := disk.Lock(o.Data, false)
	if err != nil {
		return err
	}
	defer lock.Close()

	ctx, stop := context.WithCancel(context.WithoutCancel(lifetime))
	s := &supervisor{Options: o, ctx: ctx, updates: make(chan struct{}, 1), monitors: map[string]*monitor{}}
	s.killed = map[string]bool{}
	s.outbox.open = map[uint64]*pb.Answer{}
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
		o.Store.Join(ctx, store.Member{
			Role:     store.Supervisor,
			Name:     s.node.Name,
			Instance: s.node.Instance,
			Release:  s.node.Release,
		})
	})
	s.running.Go(s.pruneLogs)
	s.running.Go(s.pruneLocalState)
	s.running.Go(s.pollQueries)
	drained := make(chan error, 1)
	go func() {
		drained <- s.drainAfter(lifetime)
		stop()
	}()
	if err := s.pollLoop(s.restoreCachedState()); err != nil {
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
	s.Advertise, err = security.Advertised(s.Bind, s.Advertise)
	if err != nil {
		return err
	}
	s.code, err = blob.OpenCache(s.path("code"))
	if err != nil {
		return err
	}
	instance, err := store.InstanceOf(s.Data)
	if err != nil {
		return err
	}

	host, _ := os.Hostname()
	loopback, _ := api.NewTransport(nil)
	s.tls = tls
	s.client = api.NewVerifyingClient(tls, "")
	s.workers = &http.Client{Transport: loopback}
	s.node = &pb.Node{
		Name:     cmp.Or(s.Name, fmt.Sprintf("%s-%.4s", cmp.Or(host, "node"), instance)),
		Instance: instance,
		Pool:     s.Pool,
		Slots:    s.Slots,
		Cpus:     s.CPUs,
		MemoryMb: s.MemoryMB,
		Host:     s.Advertise,
		Platform: release.Platform,
		Release:  release.This().Version,
	}
	return cmp.Or(s.prepareConfinement(), s.loadCredential())
}

// restoreCachedState applies the cached metadata, so that workers restart even while nimbus is down. With no cache it
// returns nil, and the supervisor changes nothing until a poll succeeds.
func (s *supervisor) restoreCachedState() *pb.State {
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

// adopt starts monitors for the workers that an earlier supervisor left.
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
		s.startMonitor(launch)
	}
}

func folderOf(l *pb.Launch) string {
	return fmt.Sprintf("%s.%s.%d.%d", l.Topology, l.Deployment, l.Index, l.Epoch)
}

// reconcile gives every monitor its orders, and dismisses the workers that are no longer assigned to this node.
func (s *supervisor) reconcile(state *pb.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	orders, used := map[string]*pb.Orders{}, map[string]bool{}
	for _, a := range metadata.AssignedTo(state, s.node.Name) {
		t, d := a.Topology, a.Deployment
		launch := &pb.Launch{Topology: t.Name, Deployment: d.Id, Index: uint32(a.Index), Epoch: a.Epoch, Spec: d.Spec}
		folder := folderOf(launch)
		if s.monitors[folder] == nil {
			launch.Offset = state.Offset
			s.startMonitor(launch)
		}
		if credentials := state.Credentials[metadata.CredentialsName(t, d)]; len(credentials.GetLinkSecret()) > 0 {
			s.monitors[folder].credentials.Store(credentials)
		}
		s.monitors[folder].setPipeline(state.Pipelines[d.Spec.PoolSpec.GetPipeline()])
		orders[folder] = metadata.Orders(t, d)
		used[d.Spec.Code], used[d.Spec.Bundle] = true, true
	}
	for folder, k := range s.monitors {
		k.setOrders(orders[folder])
	}
	s.noteKills(state)
	s.code.Sweep(used)
	s.stoppingRecorded.Store(state.Nodes[s.node.Name].GetStopping())
}

func (s *supervisor) reports() (reports []*pb.WorkerReport) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, k := range s.monitors {
		reports = append(reports, k.published.Load())
	}
	return reports
}
