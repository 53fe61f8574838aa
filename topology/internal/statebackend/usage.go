package statebackend

import "github.com/gale-stream/gale/topology/driver"

// Measured is a part that can say what it takes of memory.
type Measured interface {
	// AddUsage adds the part's figures. Its hits and misses then count from zero again.
	AddUsage(*driver.StateUsage)
}

// AddUsage implements [Measured].
func (t *Table[K, V]) AddUsage(usage *driver.StateUsage) {
	usage.MemoryBytes += t.memoryBytes()
	if d := t.disk; d != nil {
		usage.CacheHits += d.hits
		usage.CacheMisses += d.misses
		d.hits, d.misses = 0, 0
	}
}
