package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology/driver"
)

// This file passes queries on live state to the tasks that own their keys.

const (
	// QueryTimeout is how long a query waits for its task.
	QueryTimeout = 2 * time.Second
	// maxWaitingQueries bounds the queries that wait for one task.
	maxWaitingQueries = 256
)

var (
	// ErrNoComponent is in the error for a query that names an unknown component.
	ErrNoComponent = errors.New("there is no component")
	// ErrBadAnswer is in the error for a query that reached its task, and that would fail again.
	ErrBadAnswer = errors.New("cannot answer for this key")
)

// queryQueue has the queries that wait for a task. They are not in its mailbox, which a blocked task does not read.
type queryQueue struct {
	// arrived receives a value after a query is added.
	arrived chan struct{}

	mu      sync.Mutex
	waiting []*waitingQuery
}

type waitingQuery struct {
	driver.Query
	// result and err are set before done is closed.
	result driver.QueryResult
	err    error
	done   chan struct{}
}

func (q *queryQueue) add(query *waitingQuery) (ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == maxWaitingQueries {
		return false
	}
	q.waiting = append(q.waiting, query)
	select {
	case q.arrived <- struct{}{}:
	default:
	}
	return true
}

func (q *queryQueue) remove(query *waitingQuery) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if i := slices.Index(q.waiting, query); i >= 0 {
		q.waiting = slices.Delete(q.waiting, i, i+1)
	}
}

func (q *queryQueue) all() []*waitingQuery {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.waiting)
}

// Queried implements driver.Host.
func (t *task) Queried() <-chan struct{} { return t.queries.arrived }

// AnswerQueries implements driver.Host. A query that it leaves is answered when the task next reads its mailbox, or
// once an instance has opened.
func (t *task) AnswerQueries() {
	b, ok := t.role.(*bolt)
	if !ok || t.phase != open {
		return
	}
	for _, query := range t.queries.all() {
		query.result, query.err = b.user.Query(query.Query)
		if !errors.Is(query.err, driver.ErrKeyInUse) {
			t.queries.remove(query)
			close(query.done)
		}
	}
}

// ParseQuery reads the key of a query, and returns the index of the worker that must answer it. More queries
// are likely to follow, so this worker's tasks begin to yield.
func (w *Worker) ParseQuery(component, key string) (q driver.Query, worker int, err error) {
	w.yieldsUntil.Store(int64(w.now() + yieldPeriod))
	var answering []string
	var c *driver.Component
	for _, other := range w.plan.Components {
		if other.ParseQuery != nil {
			answering = append(answering, other.Name)
		}
		if other.Name == component {
			c = other
		}
	}
	switch {
	case c == nil:
		return q, 0, fmt.Errorf("%w %q; those that answer queries are %q", ErrNoComponent, component, answering)
	case c.ParseQuery == nil:
		err = fmt.Errorf("it answers no queries; those that do are %q", answering)
	default:
		q, err = c.ParseQuery(key)
	}
	if err != nil {
		return q, 0, fmt.Errorf("component %q: %w", component, err)
	}
	return q, w.workerOf[uint32(q.Task)], nil
}

// Query has one of this worker's tasks answer a query from ParseQuery. It is safe to call from any goroutine.
func (w *Worker) Query(ctx context.Context, q driver.Query) (result driver.QueryResult, err error) {
	b := w.bolts[uint32(q.Task)]
	query := &waitingQuery{Query: q, done: make(chan struct{})}
	if !b.queries.add(query) {
		return result, fmt.Errorf("%s has %d queries waiting", b, maxWaitingQueries)
	}
	b.mailbox.Wake(wakeQuery)

	timeout := time.NewTimer(QueryTimeout)
	defer timeout.Stop()
	select {
	case <-query.done:
		if query.err != nil {
			return result, fmt.Errorf("%s %w: %s", b, ErrBadAnswer, w.plan.Redact(query.err.Error()))
		}
		return query.result, nil
	case <-timeout.C:
		err = fmt.Errorf("%s has not answered in %v; it is restoring its state, restarting, or in one long call",
			b, QueryTimeout)
	case <-w.ctx.Done():
		err = errors.New("the topology has stopped; gale state show prints its last checkpoint")
	case <-ctx.Done():
		err = ctx.Err()
	}
	b.queries.remove(query)
	return result, err
}

// HidesTuples reports whether topology.show.tuples is off for the topology or for any of its components.
func (w *Worker) HidesTuples() bool {
	return !w.plan.Config.ShowTuples ||
		slices.ContainsFunc(w.plan.Components, func(c *driver.Component) bool { return !c.Config.ShowTuples })
}
