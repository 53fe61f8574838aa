package engine

import (
	"math"
	"time"

	"github.com/gale-stream/gale/actors/internal/mailbox"
)

// alarm sends a signal to a mailbox after a delay. It stands in for the library's receive timeout, which has data races.
type alarm struct{ timer *time.Timer }

func newAlarm(m *mailbox.Mailbox, s mailbox.Signal) alarm {
	return newFuncAlarm(func() { m.Signal(s) })
}

func newFuncAlarm(ring func()) alarm {
	a := alarm{time.AfterFunc(math.MaxInt64, ring)}
	a.stop()
	return a
}

func (a alarm) set(after time.Duration) { a.timer.Reset(after) }
func (a alarm) stop()                   { a.timer.Stop() }
