package file

import (
	"time"

	"github.com/gale-stream/gale/topology"
)

// The spout's lag is the bytes of its files that it has not read. Nothing is done for it record by record.

const lagEvery = 500 * time.Millisecond

// size is zero for a pipe or a device, whose end is not known.
func (m match) size() int64 {
	if !m.info.Mode().IsRegular() {
		return 0
	}
	return m.info.Size()
}

// unread takes it that a file has not been rewritten.
func (k *known) unread() int64 { return max(k.home.size()-k.Read.Size, 0) }

// countdown reports the lag after each block of a file that is read once.
type countdown struct {
	tail      *tail
	following int64
	task      *topology.Task
}

func (c countdown) Read(p []byte) (int, error) {
	n, err := c.tail.Read(p)
	c.task.SetLag(c.tail.size - c.tail.offset + c.following)
	return n, err
}

// reportLag has a goroutine of its own, since files grow most ahead of a follower while it is held back.
func (f *follower) reportLag() {
	ticker := time.NewTicker(lagEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-f.task.Context().Done():
			return
		}
		var unread int64
		for _, file := range *f.open.Load() {
			if info, err := file.file.Stat(); err == nil { // or it has been let go
				file.shown.size.Store(info.Size())
				unread += max(info.Size()-file.progress.Load(), 0)
			}
		}
		f.task.SetLag(unread)
	}
}
