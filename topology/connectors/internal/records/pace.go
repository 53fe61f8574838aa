package records

import (
	"sync"
	"time"
)

// A pipe does not say whether it will end. One that has kept its reader waiting
// for nine tenths of the time, after liveAfter, is taken for a live stream.
const liveAfter = 3 * time.Second

// pace adds up the time that a producer has spent in reads.
type pace struct {
	// live is the source's own.
	live bool

	mu                  sync.Mutex
	began, readingSince time.Time
	waited              time.Duration
}

func (p *pace) beginRead() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.readingSince = time.Now()
	if p.began.IsZero() {
		p.began = p.readingSince
	}
}

func (p *pace) endRead() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waited += time.Since(p.readingSince)
	p.readingSince = time.Time{}
}

// review is called whenever the source finds nothing to read.
func (p *pace) review() {
	p.mu.Lock()
	defer p.mu.Unlock()
	waited, open := p.waited, time.Since(p.began)
	if !p.readingSince.IsZero() {
		waited += time.Since(p.readingSince)
	}
	if !p.began.IsZero() && open >= liveAfter && waited >= open/10*9 {
		p.live = true
	}
}

// IsLive reports whether the input has turned out to be a live stream. It is for the source.
func (f *Feed) IsLive() bool { return f.pace.live }
