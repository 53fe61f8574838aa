package cdc

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// share is those of a source's tables that one coordinator works on.
type share struct {
	*Source
	jobs []*job
	next int
	// looks are those for the tables that its patterns have picked up.
	looks looks
}

// assign follows a new revision. A table whose options are as they were keeps its job.
func (c *coordinator) assign() {
	p := c.current()
	if p == c.revision {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	former, bySource := c.jobs, map[string]*share{}
	c.revision, c.jobs, c.shares = p, map[lake.TableID]*job{}, nil
	c.destinations = p.destinations()
	for i := range p.Sources {
		if s := (&share{Source: &p.Sources[i]}); s.Pool == c.pool {
			c.shares, bySource[s.Name] = append(c.shares, s), s
			for _, t := range s.Tables {
				if !isPattern(t.Name) {
					c.admit(s, t.Name, former)
				}
			}
		}
	}
	for id, j := range former {
		if s := bySource[id.Source]; s != nil {
			c.admit(s, id.Table, former)
		}
		if c.jobs[id] != j {
			j.detach()
		}
	}
}

// admit gives a table a job, if it is this task's and has none. The caller holds the lock.
func (c *coordinator) admit(s *share, name string, former map[lake.TableID]*job) {
	id := lake.TableID{Source: s.Name, Table: name}
	if c.jobs[id] != nil || !c.owns(id) {
		return
	}
	t, listed := s.table(name)
	if !listed {
		return
	}
	j, spec, rule := former[id], c.revision.spec(s.Source, &t), c.revision.completion(&t)
	if j == nil || j.format != s.Format || j.completion != rule || !reflect.DeepEqual(j.Spec, spec) {
		j = c.newJob(spec, rule, s.Format)
	}
	j.NamesATable = s.namesATable
	c.attach(j)
	c.jobs[id], s.jobs = j, append(s.jobs, j)
}

func (c *coordinator) newJob(spec table.Spec, rule completion, format string) *job {
	f, _ := findFormat(format) // Check has seen to it
	j := &job{task: c.task, outcome: &c.outcome, completion: rule, format: format, pending: map[int64]writes{}}
	j.Table = table.Table{Spec: spec, Lake: c.lake, Limits: table.DefaultLimits, Decoder: f.newDecoder()}
	j.Rejected = func(m *event.Message, reason error) {
		j.note(func(shown *progress.Table) { shown.QuarantinedTotal++ })
		c.outcome.note(spec.TableID, tableOutcome{quarantined: true})
		c.noteRejected(spec.TableID, m, reason)
	}
	j.Meanwhile = func() { c.serveOthers(j) }
	return j
}

// admitStrangers may drop a table that only a later revision has, since a new job looks at its inbox.
func (c *coordinator) admitStrangers() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for id := range c.strangers {
		for _, s := range c.shares {
			if s.Name == id.Source {
				c.admit(s, id.Table, nil)
			}
		}
	}
	clear(c.strangers)
}

// discover finds the tables that a source's patterns picked up before this task began.
func (c *coordinator) discover(ctx context.Context, s *share, now bool) error {
	if !now && !s.looks.due(time.Now()) {
		return nil
	}
	if s.looks.took(time.Now()); !s.hasPatterns() {
		return nil
	}
	names, err := c.lake.Tables(ctx, s.Name)
	if err != nil {
		err, s.looks.gap = fmt.Errorf("source %s: %w", s.Name, err), 0
		c.task.Report(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range names {
		c.admit(s, name, nil)
	}
	return err
}
