package control

import (
	"testing"
)

func TestAJobThatFinishesDuringARebalanceStaysFinished(t *testing.T) {
	rebalancing := func(t *testing.T) *cluster {
		c := runningCluster(t, "a", "b")
		c.do(Rebalance(c.job(), "d2", 3, nil, nil))
		c.skip()
		return c
	}
	draining := func(t *testing.T, inputEnded ...bool) *cluster {
		c := rebalancing(t)
		c.reach(c.job().Next, prepared)
		c.want(oldDrain)
		for i, ended := range inputEnded {
			c.report(c.job().Current, i).Status.InputEnded = ended
		}
		c.reach(c.job().Current, finished)
		return c
	}
	t.Run("while the new workers start", func(t *testing.T) {
		c := rebalancing(t)
		c.reach(c.job().Current, finished)
		c.complete()
		c.want("finished")
	})
	t.Run("as it is told to drain", func(t *testing.T) {
		c := draining(t, true, true)
		c.complete()
		c.want("finished")
	})
	t.Run("unless one worker has input left", func(t *testing.T) {
		draining(t, true, false).want("drained", newOpen)
	})
}
