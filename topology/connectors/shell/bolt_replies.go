package shell

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/gale-stream/gale/topology"
)

func (b *bolt) childEnded(why error, _ bool) { b.task.Crash(why) }

func (b *bolt) hear(m *message) error {
	switch m.command {
	case "emit":
		return b.emit(m)
	case "sync":
		b.hearSync()
	default:
		b.settle(m)
	}
	return nil
}

func (b *bolt) emit(m *message) error {
	t, flaw := b.outputs.tupleOf(m)
	anchors := b.anchorsOf(m, flaw)
	var receivers []int
	switch out := b.emitters[m.stream]; {
	case flaw != nil && len(anchors) == 0:
		return flaw // only a crash can fail the tuple that led to it
	case flaw != nil:
	case m.task != 0:
		out.To(m.task).EmitAnchored(t, anchors...)
	case m.needTaskIDs:
		receivers = out.EmitListed(t, anchors...)
	default:
		out.EmitAnchored(t, anchors...)
	}
	if m.wantsTaskIDs() {
		b.child.sendTaskIDs(receivers)
	}
	return nil
}

// anchorsOf finds the tuples that an emit is anchored to. If it has a flaw, they will fail with that.
func (b *bolt) anchorsOf(m *message, flaw error) []topology.Anchor {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.anchors = b.anchors[:0]
	for _, raw := range m.anchors {
		id := idOf(raw)
		if h, ok := b.held[id]; ok {
			if b.anchors = append(b.anchors, h.anchor); flaw != nil {
				b.held[id] = heldTuple{h.anchor, topology.Permanent(flaw)}
			}
		} else if id >= 0 {
			b.task.Warn("the child anchored to a tuple that it does not hold, so that anchor is ignored; ack after emitting", "id", excerpt(raw))
		}
	}
	return b.anchors
}

func (b *bolt) settle(m *message) {
	id := idOf(m.id)
	if id < 0 {
		b.answerHeartbeat(id) // a library from before heartbeats takes them for tuples
		return
	}
	b.settling.Lock()
	defer b.settling.Unlock()
	b.mu.Lock()
	h, ok := b.held[id]
	if delete(b.held, id); ok {
		b.reach(id)
	}
	b.mu.Unlock()
	switch {
	case !ok:
		b.task.Warn("the child acked or failed a tuple that it does not hold, which is ignored", "id", excerpt(m.id))
	case h.badEmit != nil:
		b.settler.Fail(h.badEmit, h.anchor)
	case m.command == "ack":
		b.settler.Ack(h.anchor)
	default:
		b.settler.Fail(b.reasonForFail(), h.anchor)
	}
}

// reasonForFail takes an error that came just before a fail to be the reason for it.
func (b *bolt) reasonForFail() error {
	if reported := b.child.recentError(); reported != "" && !b.child.errorClaimed {
		b.child.errorClaimed = true
		if strings.HasPrefix(reported, "Traceback") { // Python gives the exception last, and listings show the first line
			trimmed := strings.TrimSpace(reported)
			reported = trimmed[strings.LastIndexByte(trimmed, '\n')+1:] + "\n" + trimmed
		}
		return errors.New(reported)
	}
	return fmt.Errorf("%s failed the tuple", b.options.title())
}

// idOf reads an id that comes back as a string or a number. What is neither gives 0, which no tuple has.
func idOf(raw []byte) int64 {
	id, _ := strconv.ParseInt(string(bytes.Trim(raw, `"`)), 10, 64)
	return id
}
