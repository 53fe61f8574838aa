package worker

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/pause"
)

const (
	// supervisorSilence is longer than nimbus holds a poll, and shorter than it waits before it fences a node.
	supervisorSilence = 1500 * time.Millisecond
	heartbeatEvery    = 500 * time.Millisecond
	// heartbeatWithin bounds one heartbeat, and decisiveWithin the first and the last, which may try several nimbuses.
	heartbeatWithin, decisiveWithin = 2 * time.Second, 5 * time.Second
	// refusalsToEnd outlasts a change of the cluster's key.
	refusalsToEnd = 6
)

var (
	errDismissed = errors.New("nimbus says that this worker was replaced or killed")
	errRefused   = errors.New("nimbus refuses this worker's credential, so it would start another in its place")
)

// heartbeats makes a worker answer to nimbus itself while its supervisor is dead, hung, cut off or out of disk.
// While no nimbus answers, the worker goes on with the orders that it has.
type heartbeats struct {
	launch   *pb.Launch
	nimbuses *nimbusClient
	log      *slog.Logger
	// dismissed yields why the worker must end.
	dismissed chan error

	mu     sync.Mutex
	status *pb.WorkerStatus
	offset uint64
	// orders are those from nimbus. They count until the supervisor is back and has written the same.
	orders *pb.Orders
}

func newHeartbeats(l *pb.Launch, secure *tls.Config, log *slog.Logger) *heartbeats {
	return &heartbeats{
		launch: l, nimbuses: &nimbusClient{client: api.NewClient(secure, l.Token), file: l.NimbusFile},
		log: log, dismissed: make(chan error, 1), offset: l.Offset,
	}
}

// supervised reports whether the supervisor has lately said that it speaks for this worker.
func (h *heartbeats) supervised() bool {
	info, err := os.Stat(h.launch.NimbusFile)
	return err == nil && time.Since(info.ModTime()).Abs() < supervisorSilence
}

func (h *heartbeats) needed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.launch.Token != "" && (h.orders != nil || !h.supervised())
}

// start asks nimbus before any task opens, since a supervisor that is out of touch starts workers from its cache.
func (h *heartbeats) start(ctx context.Context, status *pb.WorkerStatus) error {
	h.setStatus(status)
	if h.needed() {
		if err := h.send(ctx, decisiveWithin, false); errors.Is(err, errDismissed) || errors.Is(err, errRefused) {
			return err
		}
	}
	go h.keepSending(ctx)
	return nil
}

func (h *heartbeats) keepSending(ctx context.Context) {
	refusals := 0
	for ctx.Err() == nil {
		if !h.needed() {
			pause.For(ctx, beatEvery)
			continue
		}
		err := h.send(ctx, heartbeatWithin, false)
		if errors.Is(err, errRefused) {
			refusals++
		} else {
			refusals = 0
		}
		if errors.Is(err, errDismissed) || refusals >= refusalsToEnd {
			h.dismissed <- err
			return
		}
		pause.For(ctx, heartbeatEvery)
	}
}

// sendLast tells nimbus that the tasks have stopped, if no supervisor will.
func (h *heartbeats) sendLast() {
	if h.needed() {
		_ = h.send(context.Background(), decisiveWithin, true) // if it is lost, nimbus shows the worker as unconfirmed
	}
}

func (h *heartbeats) send(ctx context.Context, within time.Duration, ended bool) error {
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	l, answer := h.launch, &pb.HeartbeatAnswer{}
	h.mu.Lock()
	report := &pb.WorkerReport{Deployment: l.Deployment, Index: l.Index, Epoch: l.Epoch, Status: h.status}
	heartbeat := &pb.Heartbeat{Report: report, Offset: h.offset, Ended: ended}
	h.mu.Unlock()
	err := h.nimbuses.get().Call(ctx, http.MethodPost, "/heartbeat", heartbeat, answer)
	switch {
	case api.HasStatus(err, http.StatusUnauthorized):
		return errRefused
	case err != nil:
		return err
	case answer.Dismissed:
		return errDismissed
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.orders == nil && !ended {
		h.log.Warn("the supervisor is out of touch, so this worker answers to nimbus", "worker", l.Index)
	}
	h.orders, h.offset = answer.Orders, answer.Offset
	return nil
}

func (h *heartbeats) setStatus(status *pb.WorkerStatus) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !proto.Equal(h.status, status) {
		h.status = proto.CloneOf(status)
	}
}

// latest chooses between the orders that the supervisor has written, which may be nil, and those from nimbus.
func (h *heartbeats) latest(written *pb.Orders) *pb.Orders {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.orders != nil && proto.Equal(h.orders, written) && h.supervised() {
		h.orders = nil
		h.log.Info("the supervisor is back in touch", "worker", h.launch.Index)
	}
	if h.orders != nil {
		return h.orders
	}
	return written
}
