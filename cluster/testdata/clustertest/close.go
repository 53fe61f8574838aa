package clustertest

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/gale-stream/gale/cluster/internal/disk"
)

// Close kills the daemons and their workers, and removes their data. The daemons' logs stay, and nothing writes to Dir any more.
func (c *Cluster) Close() (err error) {
	for _, d := range c.daemons {
		d.Signal(syscall.SIGKILL)
	}
	for _, d := range c.daemons {
		for _, pattern := range []string{"workers/*/lock", "node/workers/*/lock"} { // of a supervisor, and of gale dev
			locks, _ := filepath.Glob(filepath.Join(d.Data, pattern))
			for _, lock := range locks {
				err = errors.Join(err, endWorker(filepath.Dir(lock)))
			}
		}
		err = errors.Join(err, Await(func() error { return os.RemoveAll(d.Data) }))
	}
	return err
}

// endWorker goes by the lock that a worker holds on its folder, since a pid alone might have been reused.
func endWorker(dir string) error {
	digits, _ := os.ReadFile(filepath.Join(dir, "pid"))
	pid, _ := strconv.Atoi(string(digits))
	if pid <= 1 {
		return nil // it has only just started, and ends when its folder goes
	}
	return Await(func() error {
		lock, err := disk.Lock(dir, false)
		if errors.Is(err, disk.ErrLocked) {
			_ = syscall.Kill(-pid, syscall.SIGKILL) // it may have just ended
		}
		if err != nil {
			return err
		}
		return lock.Close()
	})
}
