// Package yield lets a busy goroutine give way to requests from the network.
//
// While all its threads have work, Go polls the network only every 10 ms, and lets a goroutine run as long.
// runtime.Gosched does not help, because a goroutine that has yielded still counts as work. So the goroutines here wait
// for a pipe that is already readable, which only a poll can tell them.
package yield

import (
	"errors"
	"os"
	"sync"
	"time"
)

// maxWait bounds a wait, since goroutines that never yield can keep Go from polling.
const maxWait = time.Millisecond

var (
	mu sync.Mutex
	// polled is closed after the next poll. It is nil while nobody waits.
	polled chan struct{}
)

// ToNetwork waits until Go has polled the network, or stop has a value, but at most a millisecond.
func ToNetwork(stop <-chan struct{}) {
	limit := time.NewTimer(maxWait)
	defer limit.Stop()
	select {
	case <-nextPoll():
	case <-stop:
	case <-limit.C:
	}
}

func nextPoll() <-chan struct{} {
	mu.Lock()
	defer mu.Unlock()
	if polled == nil {
		polled = make(chan struct{})
		go func() {
			_ = awaitPoll() // Without a pipe that can be polled, the wait only lets other goroutines run.
			mu.Lock()
			defer mu.Unlock()
			close(polled)
			polled = nil
		}()
	}
	return polled
}

// pipe stays open for the life of the process.
var pipe = sync.OnceValues(func() (ends [2]*os.File, err error) {
	ends[0], ends[1], err = os.Pipe()
	return ends, err
})

// awaitPoll is called by one goroutine at a time.
func awaitPoll() error {
	ends, err := pipe()
	if err != nil {
		return err
	}
	reader, err := ends[0].SyscallConn()
	if err != nil {
		return err
	}

	// Read waits for the poller whenever its function returns false. The byte must be written in that function, since
	// Read first forgets earlier events.
	var b [1]byte
	var writeErr error
	isWritten := false
	waitErr := reader.Read(func(uintptr) (done bool) {
		if isWritten {
			return true
		}
		_, writeErr = ends[1].Write(b[:])
		isWritten = writeErr == nil
		return !isWritten
	})
	if isWritten {
		_, err = ends[0].Read(b[:])
	}
	return errors.Join(writeErr, waitErr, err)
}
