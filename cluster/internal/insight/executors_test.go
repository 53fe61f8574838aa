package insight_test

import (
	"strings"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
)

func TestTasksThatShareAnExecutorShareItsCapacity(t *testing.T) {
	half := bolt(50, 50, telemetry.Levels{Queued: 5})
	for executors, want := range map[int]float64{1: 1, 2: 0.5} {
		r, w := newRig(), newWorker("w", 1)
		w.Graph.Components[1].Executors = executors
		r.run(w, 10, second{spout(100, 1, 0), half, half, bolt(100, 1, empty)})
		m := r.Metrics(r.now)
		charted := r.History(time.Minute, r.now)[5].Components["a"].Capacity
		if a := m.Components[1]; a.Capacity != want || charted != want || a.Tasks[1].Capacity != 0.5 {
			t.Errorf("on %d executors the chart has %v, and the component %+v", executors, charted, a)
		}
		named := m.Bottleneck != nil && strings.Contains(m.Bottleneck.Advice, "Raise its executors from 1")
		if named != (executors == 1) {
			t.Errorf("on %d executors the bottleneck is %+v", executors, m.Bottleneck)
		}
	}
}
