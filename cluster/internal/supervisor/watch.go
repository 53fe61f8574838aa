package supervisor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/worker"
)

var errKilled = errors.New("it was killed")

// watch returns why the process ended. If the supervisor stops first, it may leave the process running.
func (k *keeper) watch(p *process) error {
	var (
		verdict          error
		stopBy           time.Time
		beat             time.Time
		silent           time.Duration
		eagerUntil, done = time.Now().Add(eagerFor), k.ctx.Done()
	)
	for {
		look := steadyLook
		if time.Now().Before(eagerUntil) {
			if look = eagerLook; k.hasObeyed() {
				look = obeyedLook
			}
		}
		select {
		case state := <-p.ended:
			return cmp.Or(verdict, k.causeOfDeath(p, state))
		case <-k.instructed:
			eagerUntil = time.Now().Add(eagerFor)
		case <-time.After(look):
			silent += look // not by the clock, or a supervisor that was itself paused would blame its workers
		case <-done:
			if done = nil; !k.StopWorkers {
				return nil
			}
		}
		if at := k.readStatus(p); !at.Equal(beat) {
			beat, silent = at, 0
		}
		_, _ = k.copyFiles() // it is tried again at the next look
		k.warnOfUncoveredFiles()
		_ = k.writeCharter() // it is tried again at the next look, and the pool shows as behind
		if ordered, rotated := k.writeOrders(), k.rotateLog(); (ordered || rotated) && k.report.Status != nil {
			p.signal(syscall.SIGUSR1)
		}
		switch verdict = cmp.Or(verdict, k.judge(p, silent)); {
		case verdict != nil, !stopBy.IsZero() && time.Now().After(stopBy):
			p.signal(syscall.SIGKILL)
		case stopBy.IsZero() && p.pid != 0 && (k.dismissed.Load() || done == nil):
			stopBy = time.Now().Add(stopGrace)
			p.signal(syscall.SIGTERM)
		}
	}
}

func (k *keeper) hasObeyed() bool {
	orders, status := k.orders.Load(), k.report.Status
	return status.GetPhase() >= pb.WorkerStatus_RUNNING && orders.GetStage() != pb.Deployment_DRAINING && status.Inactive == orders.GetInactive()
}

func (p *process) signal(s syscall.Signal) {
	if p.pid <= 1 {
		return
	}
	if s == syscall.SIGKILL {
		_ = syscall.Kill(-p.pid, s) // its children too
	}
	_ = syscall.Kill(p.pid, s) // it may have just ended
}

// readStatus returns the time of the worker's last heartbeat.
func (k *keeper) readStatus(p *process) time.Time {
	path, status := filepath.Join(k.dir, worker.StatusFile), &pb.WorkerStatus{}
	info, err := os.Stat(path)
	if err != nil || disk.ReadMessage(path, status) != nil {
		return time.Time{}
	}
	justFinished := status.Phase == pb.WorkerStatus_FINISHED && k.report.Status.GetPhase() != pb.WorkerStatus_FINISHED
	if p.pid, k.report.Status = cmp.Or(p.pid, int(status.Pid)), status; justFinished {
		k.takeLastWords()
	}
	if status.Phase >= pb.WorkerStatus_RUNNING {
		k.hasRun, k.report.CannotStart = true, false
	}
	k.publish()
	return info.ModTime()
}

func (k *keeper) writeOrders() (changed bool) {
	orders := k.orders.Load()
	if orders == nil || proto.Equal(orders, k.written) || disk.WriteMessage(filepath.Join(k.dir, worker.OrdersFile), orders) != nil {
		return false
	}
	k.written = orders
	return true
}

// judge returns why a process must be killed, if it must.
func (k *keeper) judge(p *process, silent time.Duration) error {
	status, limit := k.report.Status, int64(k.launch.Spec.MemoryMb)
	switch {
	case status.GetPhase() == pb.WorkerStatus_STARTING && silent > startWithin:
		return fmt.Errorf("it did not get through cluster.Main's definition within %v", startWithin)
	case status.GetPhase() > pb.WorkerStatus_STARTING && silent > k.Config.HungWorkerAfter:
		return fmt.Errorf("%w, because it gave no sign of life for %v", errKilled, k.Config.HungWorkerAfter)
	case status != nil && status.Protocol < pb.OldestProtocol:
		return fmt.Errorf("it was built with a Gale that speaks protocol %d, and this supervisor needs %d; rebuild it", status.Protocol, pb.OldestProtocol)
	case k.hasStaleCredentials():
		return fmt.Errorf("%w, because its credentials have been replaced", errKilled)
	case limit > 0 && residentMB(p.pid) > limit:
		return fmt.Errorf("it outgrew its memory limit of %d MB", limit)
	}
	return nil
}

func (k *keeper) causeOfDeath(p *process, state *os.ProcessState) error {
	k.readStatus(p)
	if p.pid > 1 {
		_ = syscall.Kill(-p.pid, syscall.SIGKILL) // whatever it left in its process group
	}
	switch own := k.report.Status.GetError(); {
	case own != "":
		return errors.New(own)
	case state == nil:
		return fmt.Errorf("%w, or ended by itself", errKilled)
	case !state.Exited():
		return fmt.Errorf("%w (%v)", errKilled, state)
	case k.report.Status == nil && state.Success():
		return errors.New("the program ended without calling cluster.Main")
	}
	return fmt.Errorf("%v: %s", state, lastWords(k.logFile(), p.logStart))
}
