package topology

import (
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
)

// bufferingWeight is how many times an ordinary bolt's memory goes to one that is known to buffer.
const bufferingWeight = 8

// shareMemory lowers the components' byte bounds, so that those of a worker's tasks add up to less than its limit.
func (b *Builder) shareMemory(plan *driver.Plan) {
	// Executors are dealt to the workers in turn, so none gets more tasks than this.
	inWorker := func(c *driver.Component) int {
		return min(c.Tasks, divideUp(c.Executors, plan.Config.Workers)*divideUp(c.Tasks, c.Executors))
	}
	weight := func(c *driver.Component) int {
		if b.find(c.Name).commits(plan.Config) || c.Config.MaxHeldBytes > plan.Config.MaxHeldBytes {
			return bufferingWeight
		}
		return 1
	}
	var sharing config.Sharing
	weights := 0
	for _, c := range plan.Components {
		if c.NewSpout != nil {
			sharing.SpoutTasks += inWorker(c)
		} else {
			weights += inWorker(c) * weight(c)
		}
	}
	for _, e := range plan.Edges {
		// A lane's batches wait at the receiver, or at the sender while their link is down.
		sharing.Lanes += e.From.Tasks*inWorker(e.To) + inWorker(e.From)*(e.To.Tasks-inWorker(e.To))
	}
	for _, c := range plan.Components {
		sharing.HeldFraction = float64(weight(c)) / float64(max(weights, 1))
		c.Config = c.Config.WithinMemory(plan.Config, sharing)
	}
}

func divideUp(n, by int) int { return (n + by - 1) / by }
