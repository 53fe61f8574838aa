package scratch

import (
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// These are Linux's numbers for the file systems that keep their files in memory.
const tmpfs, ramfs = 0x01021994, 0x858458f6

// TemporaryParent returns TMPDIR if that is set. Otherwise it prefers a folder on a disk, since /tmp may be memory.
func TemporaryParent() string {
	if os.Getenv("TMPDIR") != "" {
		return os.TempDir()
	}
	cache, _ := os.UserCacheDir() // A user with no home has none.
	for _, dir := range []string{os.TempDir(), "/var/tmp", cache} {
		if unix.Access(dir, unix.W_OK) == nil && !isInMemory(dir) {
			return dir
		}
	}
	return os.TempDir()
}

func isInMemory(dir string) bool {
	var stat unix.Statfs_t
	if runtime.GOOS != "linux" || unix.Statfs(dir, &stat) != nil {
		return false
	}
	kind := int64(stat.Type) //nolint:unconvert // Its type differs between systems.
	return kind == tmpfs || kind == ramfs
}
