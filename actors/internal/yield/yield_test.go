package yield

import (
	"sync"
	"testing"
)

func TestEveryWaiterSeesAPoll(t *testing.T) {
	if err := awaitPoll(); err != nil {
		t.Fatal(err)
	}
	var waiters sync.WaitGroup
	for range 4 {
		waiters.Go(func() {
			for range 200 {
				<-nextPoll() // A missed event would block here, which ToNetwork would hide behind maxWait.
			}
		})
	}
	waiters.Wait()
	if err := awaitPoll(); err != nil {
		t.Error(err)
	}
}
