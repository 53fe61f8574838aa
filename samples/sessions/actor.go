package main

import (
	"errors"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/scheduler"

	"github.com/gale-stream/gale/actors"
	"github.com/gale-stream/gale/topology"
)

// Click is one page view.
type Click struct{ User, Page string }

// Session is a user's clicks with no long gap between them.
type Session struct {
	User  string
	Pages []string
}

// sessionizer keeps each click unacked until its session is emitted, so a crash loses none.
type sessionizer struct {
	gap  time.Duration
	open map[string]*openSession
}

type openSession struct {
	Session
	anchors []topology.Anchor
	cancel  scheduler.CancelFunc
}

// quiet is a timer's message. The number of clicks tells whether the user has been back since it was set.
type quiet struct {
	session *openSession
	clicks  int
}

func newSessionizer(gap time.Duration) *sessionizer {
	return &sessionizer{gap: gap, open: map[string]*openSession{}}
}

func (a *sessionizer) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case actors.Tuple[Click]:
		a.add(ctx, m)
	case quiet:
		if a.open[m.session.User] == m.session && len(m.session.Pages) == m.clicks {
			a.end(ctx, m.session)
		}
	case actors.Flush: // the input has ended, or cannot go on until clicks are acked
		for _, s := range a.open {
			a.end(ctx, s)
		}
	}
}

func (a *sessionizer) add(ctx actor.Context, click actors.Tuple[Click]) {
	if click.Value.Page == "" {
		ctx.Respond(actors.Fail{Anchor: click.Anchor, Err: topology.Permanent(errors.New(`the line is not "user page"`))})
		return
	}
	s := a.open[click.Value.User]
	if s == nil {
		s = &openSession{Session: Session{User: click.Value.User}}
		a.open[s.User] = s
	} else {
		s.cancel()
	}
	s.Pages, s.anchors = append(s.Pages, click.Value.Page), append(s.anchors, click.Anchor)
	ctx.Respond(actors.AwaitDurable{Anchor: click.Anchor}) // a session may outlast the message timeout
	s.cancel = scheduler.NewTimerScheduler(ctx).SendOnce(a.gap, ctx.Self(), quiet{s, len(s.Pages)})
}

func (a *sessionizer) end(ctx actor.Context, s *openSession) {
	s.cancel()
	delete(a.open, s.User)
	ctx.Send(ctx.Self(), actors.Emit[Session]{Value: s.Session, Anchors: s.anchors})
	for _, anchor := range s.anchors {
		ctx.Send(ctx.Self(), actors.Ack{Anchor: anchor})
	}
}
