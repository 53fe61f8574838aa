package statedisk

import (
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
)

const (
	// format is part of the checkpoints' format, so a later Pebble must still open it. The writer of Pebble's older
	// tables has a global pool of channels, which crashes tests that each have their own fake clock.
	format = pebble.FormatColumnarBlocks
	// tableBytes is the size of Pebble's tables. Each is one blob, and so is in memory while it is copied.
	tableBytes = 8 << 20
	// maxOpenTables bounds the file descriptors of a folder's stores together.
	maxOpenTables = 4096
)

// blockCache is shared by all stores. Pebble takes their memtables' memory from it too.
var blockCache = sync.OnceValue(func() *pebble.Cache { return pebble.NewCache(min(BudgetBytes()*2/5, 1<<30)) })

// memtableBytes divides a part of the budget among the open stores. The upper bound also bounds the log that a restore
// replays.
func memtableBytes(stores int) uint64 {
	return uint64(min(max(BudgetBytes()/int64(10*max(stores, 2)), 1<<20), 16<<20))
}

// options returns the settings of one of the store's databases.
func (s *Store) options() *pebble.Options {
	o := &pebble.Options{
		FS:                 s.files,
		FormatMajorVersion: format,
		Cache:              blockCache(),
		FileCache:          s.folder.openTables,
		Logger:             silentLogger{},
		EventListener: &pebble.EventListener{
			BackgroundError: s.fail,
			DataCorruption:  func(info pebble.DataCorruptionInfo) { s.fail(info.Details) },
		},
		MemTableSize:                s.memtableBytes,
		MemTableStopWritesThreshold: 3,
		// Keys are hashed, so every flush overlaps the whole level below. Merging many flushes at once rewrites that
		// level less often, and the Bloom filters keep their reads cheap.
		L0CompactionThreshold: 12,
		L0StopWritesThreshold: 40,
		LBaseMaxBytes:         256 << 20,
		FlushSplitBytes:       64 << 20,
		// Each checkpoint copies the manifest.
		MaxManifestFileSize: 256 << 10,
	}
	o.Experimental.ReadSamplingMultiplier = -1 // Reads start no compactions, whose output a checkpoint would upload.
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	for level := range o.Levels {
		o.TargetFileSizes[level] = tableBytes
		o.Levels[level].FilterPolicy = bloom.FilterPolicy(10)
	}
	// The last level has most of the keys. Its filters would not fit in the cache.
	o.Levels[len(o.Levels)-1].FilterPolicy = pebble.NoFilterPolicy
	o.EnsureDefaults()
	return o
}

// silentLogger drops Pebble's log. Errors reach the store through the event listener.
type silentLogger struct{}

func (silentLogger) Infof(string, ...any)  {}
func (silentLogger) Errorf(string, ...any) {}

func (silentLogger) Fatalf(message string, args ...any) { panic(fmt.Sprintf(message, args...)) }
