package s3

import (
	"fmt"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/bucket"
)

const maxUploaders = 4

// upload is a sealed file. Its tuples are still held, so the task's limits on those bound the queue.
type upload struct {
	key     string
	encode  func() ([]byte, error)
	anchors []topology.Anchor
}

// enqueue needs the lock.
func (b *bolt) enqueue(u upload) {
	if b.queue = append(b.queue, u); b.uploaders < maxUploaders {
		b.uploaders++
		b.running.Go(b.uploadQueue)
	}
}

// dequeue counts its caller out if there is nothing to do.
func (b *bolt) dequeue() (u upload, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queue) == 0 || b.closed {
		b.uploaders--
		b.flushIfIdle()
		return u, false
	}
	u, b.queue[0] = b.queue[0], upload{}
	b.queue = b.queue[1:]
	return u, true
}

func (b *bolt) uploadQueue() {
	defer func() {
		if r := recover(); r != nil {
			b.task.Crash(fmt.Errorf("panic while a file was written: %v", r))
		}
	}()
	for u, ok := b.dequeue(); ok; u, ok = b.dequeue() {
		data, err := u.encode()
		if err == nil {
			err = b.commit(u.key, data)
		}
		if err != nil {
			b.task.Crash(err) // does nothing if the instance has ended
			return
		}
		b.committed(data)
		b.out.Ack(u.anchors...)
	}
}

// commit keeps to one name, so a try that went through unheard leaves no second copy.
func (b *bolt) commit(key string, data []byte) error {
	ctx := b.task.Context()
	return b.task.Retry(ctx, func() error {
		err := b.bucket.Put(ctx, key, data)
		switch {
		case err == nil:
			return nil
		case bucket.IsMistake(err) && !b.proven.Load(): // later on it is somebody's change, which they can undo
			return topology.Permanent(err)
		}
		return topology.Outage(err)
	})
}
