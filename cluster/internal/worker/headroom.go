package worker

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// headroomBytes is the headroom of a worker with links. Everything that it receives soon becomes garbage.
	headroomBytes = 24 << 20
	// maxGrowth bounds the garbage as a multiple of the live heap. A percentage applies to the next collection's live
	// heap too, which at the start of a run is several times larger.
	maxGrowth = 6
)

// KeepHeadroom lets up to this many bytes of garbage accumulate between two collections if the live heap is small.
// With a small heap Go would collect hundreds of times a second. GOGC and GOMEMLIMIT take precedence.
func KeepHeadroom(bytes uint64) {
	if os.Getenv("GOGC") == "" {
		headroom(bytes).adjust(100)
	}
}

type headroom uint64

func (h headroom) adjust(percent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	if wanted := h.percentFor(live[0].Value.Uint64()); wanted != percent {
		before := debug.SetGCPercent(wanted)
		if before != percent { // The program has changed the setting itself, so leave it alone from now on.
			debug.SetGCPercent(before)
			return
		}
		percent = wanted
	}
	runtime.AddCleanup(new(*int), h.adjust, percent) // runs after the next collection
}

// percentFor returns the GC percentage for a live heap. It is a multiple of 25, since each change stops the world.
func (h headroom) percentFor(liveBytes uint64) int {
	percent := int(100 * uint64(h) / max(liveBytes, uint64(h)/maxGrowth))
	return max(percent-percent%25, 100)
}
