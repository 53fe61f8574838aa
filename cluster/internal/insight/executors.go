package insight

import (
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
)

// executorLoad finds the capacity of the busiest executor. The tasks of one executor run one at a time,
// so together they can leave it no room though each is mostly idle.
type executorLoad struct {
	busy map[executorID]float64
}

type executorID struct {
	component string
	index     int
}

// add counts a task's work in a span of time. It returns the capacity of the task or, if that is more,
// the share of time in which its executor ran the tasks that have been added so far.
func (e *executorLoad) add(c telemetry.Component, task int, growth *telemetry.Totals, span time.Duration) float64 {
	id := executorID{c.Name, task - c.FirstTask}
	if c.Executors > 0 { // the engine deals tasks to executors in turn
		id.index %= c.Executors
	}
	if e.busy == nil {
		e.busy = map[executorID]float64{}
	}
	e.busy[id] += float64(growth.Busy) / float64(max(span, 1))
	return max(capacityOf(growth, span), min(e.busy[id], 1))
}

func componentOf(g *telemetry.Graph, name string) telemetry.Component {
	for _, c := range g.Components {
		if c.Name == name {
			return c
		}
	}
	return telemetry.Component{Name: name}
}
