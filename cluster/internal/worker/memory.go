package worker

// GoMemoryLimit returns the soft limit in bytes for a process with this topology.worker.max.memory.mb. It makes the
// collector work harder, and state move to disk, well before the process would outgrow that.
func GoMemoryLimit(memoryMB int) int64 {
	// The resident size also has the program's own pages, which Go's limit does not count.
	const programBytes = 48 << 20
	limit := int64(memoryMB) << 20
	return max(min(limit*3/4, limit-programBytes), limit/2)
}
