package flink

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// DefaultHeapMiB is large enough that garbage collection costs the job next to nothing.
const DefaultHeapMiB = 2048

func (s Spec) jvmOptions() []string {
	heap := cmp.Or(s.HeapMiB, DefaultHeapMiB)
	return []string{
		fmt.Sprintf("-Xms%dm", heap), fmt.Sprintf("-Xmx%dm", heap), fmt.Sprintf("-Xmn%dm", youngMiB(heap)),
		"-XX:+UseParallelGC",
		// Flink's network buffers are direct memory, whose limit would otherwise shrink with the heap.
		fmt.Sprintf("-XX:MaxDirectMemorySize=%dm", DefaultHeapMiB),
		// Standard output is for the job's replies.
		"-XX:+ExitOnOutOfMemoryError", "-XX:+DisplayVMOutputToStderr",
		"-Djava.net.preferIPv4Stack=true",
		"--add-opens=java.base/java.lang=ALL-UNNAMED", "--add-opens=java.base/java.util=ALL-UNNAMED",
	}
}

// youngMiB gives the young generation nearly three quarters of a heap, since almost all that the job allocates dies
// at once. In a small heap it leaves room for the input and for Flink's own objects, down to the JVM's usual third.
func youngMiB(heapMiB int) int {
	const oldMiB = 64
	return max(heapMiB/3, min(heapMiB*1500/DefaultHeapMiB, heapMiB-oldMiB))
}

// settings returns Flink's configuration as key=value. If a key occurs twice, the later value applies.
func (s Spec) settings(dir string) ([]string, error) {
	settings := []string{
		fmt.Sprint("parallelism.default=", runtime.GOMAXPROCS(0)),
		"pipeline.object-reuse=true",
		"pipeline.generic-types=false", // Falling back to Kryo is an error.
		"state.backend.type=hashmap",
		"restart-strategy.type=none",
		"io.tmp.dirs=" + dir,
		"rest.bind-port=0",
		// The process is suspended between runs.
		"heartbeat.timeout=1d", "pekko.ask.timeout=1h",
	}
	addressKeys := []string{
		"rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
		"taskmanager.host", "taskmanager.bind-host",
	}
	for _, key := range addressKeys {
		settings = append(settings, key+"=127.0.0.1")
	}
	if s.Graph == SQL {
		settings = append(settings, "table.local-time-zone=UTC",
			"pipeline.generic-types=true",           // The file sink needs Kryo for its notices of commits.
			"taskmanager.memory.managed.size=512mb") // Windows aggregate in this memory before they touch state.
	}
	if s.Graph == LargeState {
		settings = append(settings, "state.backend.type=rocksdb", "execution.checkpointing.incremental=true",
			"state.backend.rocksdb.use-bloom-filter=true",
			fmt.Sprintf("taskmanager.memory.managed.size=%dmb", s.ManagedMiB))
	}
	if s.Graph == StatefulWordCount || s.Graph == SQL || s.Graph == LargeState {
		settings = append(settings, "execution.checkpointing.interval=1s", "execution.checkpointing.mode=EXACTLY_ONCE",
			"execution.checkpointing.storage=filesystem",
			"execution.checkpointing.dir=file://"+filepath.Join(dir, "checkpoints"))
	}
	if s.LowLatency {
		settings = append(settings, "execution.buffer-timeout.interval=1ms")
	}
	// Flink's container images read the same variable.
	for line := range strings.Lines(os.Getenv("FLINK_PROPERTIES")) {
		if key, value, ok := strings.Cut(line, ":"); ok {
			settings = append(settings, strings.TrimSpace(key)+"="+strings.TrimSpace(value))
		} else if strings.TrimSpace(line) != "" {
			return nil, fmt.Errorf("FLINK_PROPERTIES has the line %q, which is not key: value", strings.TrimSpace(line))
		}
	}
	return settings, nil
}
