package shell

import (
	"fmt"
	"strconv"
	"time"

	"github.com/gale-stream/gale/topology"
)

// pulse tracks how far a bolt's child has come. A child takes its input in order, so a
// heartbeat's answer shows that it has dealt with all before it, and holds what it has not acked.
type pulse struct {
	// These are ids of tuples: the last that was sent, that the child has reached, and that is known to rest.
	sent, reached, rested int64
	// signals counts ticks and heartbeats, and the others are such counts.
	signals, lastTick, tickBeforeLast, answered int64
	// heartbeat is the one that awaits its answer, or 0, and behind the last tuple sent before it.
	heartbeat, behind int64
	// doubt counts the beats since a sync that may not have been meant as an answer, from 1.
	doubt     int
	finishing bool

	window window
	// askedAt is when the heartbeat was sent, and ahead how many tuples the child had yet to reach then.
	askedAt time.Time
	ahead   int64
}

func (b *bolt) hasRoom() bool { return b.sent-b.reached <= b.window.size/2 }

func (b *bolt) reach(id int64) {
	if b.reached = max(b.reached, id); b.hasRoom() {
		nudge(b.progress)
	}
}

// waitUntil checks the condition under the lock.
func (b *bolt) waitUntil(condition func() bool) error {
	for {
		b.mu.Lock()
		met := condition()
		b.mu.Unlock()
		if met {
			return nil
		}
		if err := b.child.await(b.progress); err != nil {
			return err
		}
	}
}

// catchUp returns once the child has dealt with everything sent so far.
func (b *bolt) catchUp() error {
	b.mu.Lock()
	before := b.signals
	b.mu.Unlock()
	return b.waitUntil(func() bool {
		if b.answered <= before {
			b.sendHeartbeat()
		}
		return b.answered > before
	})
}

func (b *bolt) awaitsAnswer() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.heartbeat != 0
}

func (b *bolt) sendSignal(stream, values string) int64 {
	b.signals++
	b.child.outbox.send(fmt.Appendf(nil, `{"comp":"__system","stream":%q,"task":-1,"tuple":[%s],"id":"-%d"}`, stream, values, b.signals))
	return b.signals
}

// sendHeartbeat keeps to one at a time, since a sync does not say which it answers.
func (b *bolt) sendHeartbeat() {
	if b.heartbeat == 0 {
		b.heartbeat, b.behind = b.sendSignal("__heartbeat", ""), b.sent
		b.askedAt, b.ahead = time.Now(), b.sent-b.reached
	}
}

func (b *bolt) sendTick() {
	b.tickBeforeLast = b.lastTick
	b.lastTick = b.sendSignal("__tick", strconv.FormatFloat(b.task.Config().TickEvery.Seconds(), 'f', -1, 64))
	b.sendHeartbeat()
}

func (b *bolt) hearSync() {
	b.mu.Lock()
	heartbeat := b.heartbeat
	// pystorm adds a sync to each error. It counts only if no other follows.
	if b.child.lastError != "" && b.child.sinceError == 1 && heartbeat != 0 {
		b.doubt, heartbeat = 1, 0
	}
	b.mu.Unlock()
	b.answerHeartbeat(-heartbeat)
}

// answerHeartbeat does nothing unless the id is that of the heartbeat that awaits its answer.
func (b *bolt) answerHeartbeat(id int64) {
	b.settling.Lock()
	defer b.settling.Unlock()
	b.mu.Lock()
	if id == 0 || -id != b.heartbeat {
		b.mu.Unlock()
		return
	}
	b.window.adapt(b.ahead, time.Since(b.askedAt))
	resting := b.anchorsBetween(b.rested, b.behind)
	b.answered, b.heartbeat, b.doubt, b.rested = b.heartbeat, 0, 0, b.behind
	if b.reach(b.behind); b.sent > b.rested || b.lastTick > b.answered {
		b.sendHeartbeat()
	}
	nudge(b.progress)
	b.mu.Unlock()
	if len(resting) > 0 {
		b.settler.AwaitInput(resting...)
	}
}

func (b *bolt) anchorsBetween(after, last int64) (anchors []topology.Anchor) {
	for id := after + 1; id <= last; id++ {
		if h, ok := b.held[id]; ok {
			anchors = append(anchors, h.anchor)
		}
	}
	return anchors
}

// keepPulse sends heartbeats to an idle child, and keeps the tuples that queue for a busy one
// from timing out. Whether it is too slow is for the watchdog to say.
func (b *bolt) keepPulse() {
	settings := b.task.Config()
	b.every(min(time.Second, settings.SubprocessTimeout/4, settings.MessageTimeout/16), func() {
		b.mu.Lock()
		b.sendHeartbeat()
		var overdue int64
		if b.doubt > 0 {
			if b.doubt++; b.doubt > 2 {
				overdue = b.heartbeat
			}
		}
		b.mu.Unlock()
		b.answerHeartbeat(-overdue)
		b.extendQueued()
	})
}

func (b *bolt) extendQueued() {
	b.settling.Lock()
	defer b.settling.Unlock()
	b.mu.Lock()
	queued := b.anchorsBetween(b.reached, b.sent)
	b.mu.Unlock()
	if len(queued) > 0 {
		b.settler.Extend(queued...)
	}
}

// keepTicking drops a tick if two are on their way. The child may have had the first, since only the answer to a
// later heartbeat shows that.
func (b *bolt) keepTicking() {
	b.every(b.task.Config().TickEvery, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.tickBeforeLast <= b.answered && !b.finishing {
			b.sendTick()
		}
	})
}

// every calls f until the child ends. With a period of zero it never does.
func (b *bolt) every(period time.Duration, f func()) {
	for ticks := time.Tick(period); ; f() {
		select {
		case <-b.child.done:
			return
		case <-ticks:
		}
	}
}
