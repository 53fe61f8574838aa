package engine

import (
	"context"
	"fmt"
	"log/slog"

	"go.opentelemetry.io/otel/trace"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// This file has the methods of driver.Host that spouts and bolts share. The interface documents them.

func (t *task) Plan() *driver.Plan           { return t.worker.plan }
func (t *task) Component() *driver.Component { return t.component }
func (t *task) TaskID() int                  { return t.id }
func (t *task) Logger() *slog.Logger         { return t.log }
func (t *task) Counters() *driver.Counters   { return &t.counters }
func (t *task) Tracer() trace.Tracer         { return t.worker.recorder.Tracer }
func (t *task) Wake()                        { t.mailbox.Wake(wakeWork) }
func (t *task) StateFolder() any             { return t.worker.checkpoints.folder }
func (t *task) HasDurableState() bool        { return t.worker.checkpoints.durable }
func (t *task) WorksInBackground() bool      { return !t.actorHost.childless.Load() }

func (t *task) LeaveExecutor() {
	t.busy.set(false, t.worker.now())
	t.executor.Leave()
}

func (t *task) RejoinExecutor() {
	t.executor.Rejoin()
	t.busy.set(true, t.worker.now())
}

func (t *task) RecordIncident(incident driver.Incident) {
	if !t.component.Config.ShowTuples {
		incident.Tuple = nil
	}
	incident.Error = t.worker.plan.Redact(incident.Error)
	incident.Position = t.worker.plan.Redact(incident.Position)
	t.worker.recorder.Failures.Record(t.component.Name, t.id, incident)
}

func (t *task) HasAcker(shard int) bool { return t.worker.ackers[shard] != nil }

func (t *task) SendReport(shard int, r *ledger.Report) *ledger.Report {
	stamp := driver.Stamp{Sender: uint32(t.id), Attempt: t.worker.assignment.Attempt}
	if a := t.worker.ackers[shard]; a != nil {
		m := reportPool.Get().(*reportMessage)
		m.stamp = stamp
		m.report, r = r, m.report // The caller gets the pooled report in exchange, which avoids a copy.
		a.mailbox.Post(m)
	} else {
		t.worker.peers[shard%len(t.worker.peers)].send(encodeReport(shard, stamp, r))
	}
	r.Reset()
	return r
}

// reportTrees sends trees to their ackers, in the list of the report that field selects.
func (t *task) reportTrees(all []ledger.Trees, field func(*ledger.Report) *[]ledger.Trees) {
	reports := make([]ledger.Report, t.worker.plan.Ackers)
	for _, trees := range all {
		list := field(&reports[ledger.Shard(trees.Family, len(reports))])
		*list = append(*list, trees)
	}
	for shard := range reports {
		if reports[shard].Len() > 0 {
			t.SendReport(shard, &reports[shard])
		}
	}
}

func (t *task) Crash(instance context.Context, err error) {
	if err == nil {
		err = fmt.Errorf("%s crashed with no reason given", t)
	}
	if instance.Err() == nil {
		t.mailbox.Post(crashRequest{instance, err})
	}
}

func (t *task) Warn(message string, args ...any) { t.logThrottled(slog.LevelWarn, message, args...) }

func (t *task) ReportDefect(err error) {
	t.logThrottled(slog.LevelError, "a permanent failure occurred; the topology continues", "error", err)
	t.worker.addDefect(fmt.Errorf("%s: %w", t, err))
}

func (t *task) logThrottled(level slog.Level, message string, args ...any) {
	skipped, ok := t.logThrottle.allow(message)
	if !ok {
		return
	}
	if skipped > 0 {
		args = append(args, "skipped_before", skipped)
	}
	t.log.Log(context.Background(), level, message, args...)
}
