// Package pagecache keeps bulk output out of the operating system's cache.
//
// A backlog writes hundreds of megabytes a second that Gale does not read again. If they stay cached, every write needs
// new pages, which evict other files and are slow to get in a virtual machine. Pages that were just released are not.
package pagecache

import "os"

// minBytes is the smallest write whose pages are released. Output that trickles stays cached for those who follow it.
const minBytes = 512 << 10

// Release drops a range of a file from the cache, unless the range is small. It must have been synced. This is only
// advice to the system, so it cannot fail.
func Release(file *os.File, offset int64, length int) {
	if length >= minBytes {
		release(file, offset, int64(length))
	}
}

// ReleaseFile is [Release] for a whole file of the given size. It does nothing if the path is empty.
func ReleaseFile(path string, size int) {
	if path == "" || size < minBytes {
		return
	}
	file, err := os.Open(path)
	if err != nil {
		return
	}
	defer file.Close()
	release(file, 0, int64(size))
}
