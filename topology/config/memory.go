package config

import "strings"

const (
	// programBytes is what a worker needs before it buffers anything: its code, the runtime and its clients.
	programBytes = 64 << 20
	// The least bounds keep a worker with very many tasks moving.
	leastBufferBytes, leastCreditBytes = 64 << 10, 4 << 10

	memoryOrigin = "derived from " + keyWorkerMemoryMB
	// MethodOrigin begins the origin of the options that a component's own Config method returns.
	MethodOrigin = "the Config method of "
)

// Sharing says what a component's tasks share a worker's memory with.
type Sharing struct {
	// SpoutTasks and Lanes count those in the worker. A lane joins one task to another.
	SpoutTasks, Lanes int
	// HeldFraction is one task's fraction of all that the worker's bolts may hold.
	HeldFraction float64
}

// WithinMemory returns a component's settings with byte bounds that fit WorkerMemoryMB. It only
// lowers them, and leaves those that the user set in them or in the topology's settings.
func (c Config) WithinMemory(topology Config, s Sharing) Config {
	if c.WorkerMemoryMB == 0 {
		return c
	}
	// Buffers get a quarter: the collector lets the heap grow to twice what is live, and state needs room too.
	limit := int64(c.WorkerMemoryMB) << 20
	buffers := float64(max((limit-programBytes)/4, limit/16))

	var options []Option
	lower := func(key string, value, topologyValue int, share float64, least int) {
		origin, isSet := c.origins[key]
		if isSet && !strings.HasPrefix(origin, MethodOrigin) {
			return
		}
		bound := max(int(min(share, mostBytes)), least)
		if _, isSet := topology.origins[key]; isSet {
			bound = max(bound, topologyValue)
		}
		if bound < value {
			options = append(options, Set(key, bound))
		}
	}
	lower(keyMaxSpoutWaitingBytes, c.MaxSpoutWaitingBytes, topology.MaxSpoutWaitingBytes,
		0.4*buffers/float64(max(s.SpoutTasks, 1)), leastBufferBytes)
	lower(keyMaxHeldBytes, c.MaxHeldBytes, topology.MaxHeldBytes, 0.4*buffers*s.HeldFraction, leastBufferBytes)
	lower(keyCreditBytes, c.CreditBytes, topology.CreditBytes, 0.2*buffers/float64(max(s.Lanes, 1)), leastCreditBytes)
	c, _ = c.With(ComponentScope, memoryOrigin, options...) // each is between 1 and a value that was valid
	return c
}
