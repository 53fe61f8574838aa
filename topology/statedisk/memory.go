package statedisk

import (
	"math"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// The live heap may take these shares of GOMEMLIMIT, or without it of the machine's memory. The rest is room for
// garbage, and for other processes.
const (
	shareOfLimit   = 0.45
	shareOfMachine = 0.25
)

// machineBytes returns the memory of the container, or else of the machine.
var machineBytes = sync.OnceValue(func() uint64 {
	machine, err := memlimit.FromSystem()
	if err != nil {
		return math.MaxInt64
	}
	if container, err := memlimit.FromCgroup(); err == nil {
		return min(container, machine)
	}
	return machine
})

// BudgetBytes returns the size of the process's live heap beyond which state moves to disk.
func BudgetBytes() int64 {
	if limit := debug.SetMemoryLimit(-1); limit != math.MaxInt64 {
		return int64(float64(limit) * shareOfLimit)
	}
	return int64(float64(machineBytes()) * shareOfMachine)
}

// Pressure is what one garbage collection found. Only the collector knows the true size of Go values.
type Pressure struct {
	// Ratio is the live heap divided by the budget.
	Ratio float64
}

var (
	latestPressure atomic.Pointer[Pressure]
	startMeasuring sync.Once
)

// WatchPressure returns the variable that receives a new Pressure after each garbage collection.
func WatchPressure() *atomic.Pointer[Pressure] {
	startMeasuring.Do(func() { measurePressure(struct{}{}) })
	return &latestPressure
}

func measurePressure(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	latestPressure.Store(&Pressure{Ratio: float64(live[0].Value.Uint64()) / float64(BudgetBytes())})
	runtime.AddCleanup(new(*int), measurePressure, struct{}{}) // This runs after the next collection.
}
