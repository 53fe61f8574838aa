package deadletter

import (
	"context"
	"errors"
	"slices"
)

// Ticket stands for the letters of one batch that wait for replay.
//
// Nothing in an archive is locked, so only one task may replay a spout's letters.
type Ticket struct{ standing standing }

// Batch names the ticket's batch.
func (t Ticket) Batch() string { return t.standing.name() }

// Replay is letters that a task has fetched to emit. They stay queued until [Archive.Done].
type Replay struct {
	Ticket
	// Letters have the ids in their lines, which stay the same when they are moved.
	Letters []Letter
	lines   set
}

// Tickets returns what waits for a spout, oldest first. It takes one listing.
func (a *Archive) Tickets(ctx context.Context, spout string) (tickets []Ticket, err error) {
	all := standings{}
	if err := a.noteQueued(ctx, all, queuedPrefix+spout+"/"); err != nil {
		return nil, err
	}
	for _, s := range all.sorted() {
		tickets = append(tickets, Ticket{*s})
	}
	return tickets, nil
}

// Fetch reads the letters of some tickets, leaving out those that are gone by now, however old the tickets are.
// It returns what it could read even if there is an error.
func (a *Archive) Fetch(ctx context.Context, tickets []Ticket) ([]*Replay, error) {
	replays, problems := make([]*Replay, len(tickets)), make([]error, len(tickets))
	err := forEach(ctx, tickets, func(ctx context.Context, i int, t Ticket) error {
		replays[i], problems[i] = a.fetch(ctx, t)
		return nil
	})
	return slices.DeleteFunc(replays, func(r *Replay) bool { return r == nil }), errors.Join(err, errors.Join(problems...))
}

func (a *Archive) fetch(ctx context.Context, t Ticket) (*Replay, error) {
	s := &t.standing
	letters, err := a.read(ctx, s.batch)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return nil, err
	}
	s.stored = err == nil
	if s.gone, err = a.goneOf(ctx, s.batch); err != nil {
		return nil, err
	}
	r := &Replay{Ticket: t, lines: s.queued.intersect(s.present())}
	for line, l := range letters {
		if r.lines.has(line) {
			r.Letters = append(r.Letters, l)
		}
	}
	return r, nil
}

// Done removes the letters of some replays, once each is processed or stored anew.
func (a *Archive) Done(ctx context.Context, replays []*Replay) error {
	return forEach(ctx, replays, func(ctx context.Context, _ int, r *Replay) error {
		s := r.standing // a copy, since the task may be reading the replay
		return a.retire(ctx, &s, r.lines)
	})
}
