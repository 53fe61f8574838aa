package shell

import (
	"testing"
	"time"
)

func TestTheWindowHoldsAQuarterOfATickPeriodsWork(t *testing.T) {
	w := newWindow(time.Second)
	for _, step := range []struct {
		perTuple time.Duration
		want     int64
	}{{10 * time.Millisecond, 25}, {time.Microsecond, maxWindow}, {time.Minute, 1}, {50 * time.Millisecond, 5}} {
		for range 10 {
			w.adapt(w.size, time.Duration(w.size)*step.perTuple)
		}
		if w.size != step.want {
			t.Errorf("at %v a tuple the window is %d, want %d", step.perTuple, w.size, step.want)
		}
	}
	w = newWindow(0)
	w.adapt(maxWindow, time.Hour)
	if w.size != maxWindow {
		t.Errorf("with no ticks the window is %d", w.size)
	}
}
