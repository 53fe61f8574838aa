package pagecache

import (
	"os"

	"golang.org/x/sys/unix"
)

// maxFolioBytes is the largest unit in which Linux caches a file. It keeps a unit that is only partly in the range.
const maxFolioBytes = 2 << 20

func release(file *os.File, offset, length int64) {
	start := offset - offset%maxFolioBytes
	_ = unix.Fadvise(int(file.Fd()), start, offset+length-start, unix.FADV_DONTNEED)
}
