package main

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/gale-stream/gale/topology"
)

// This file is the trouble that both topologies have all the time, whatever fault a round adds.

const (
	// One call of the relay in failOdds fails.
	failOdds = 100
	// For the last slowFor of every slowEvery, each call of the relay takes slowCall.
	slowEvery, slowFor, slowCall = 5 * time.Second, 500 * time.Millisecond, 4 * time.Millisecond
	// One record in badEvery is bad, and one more in lateBadEvery. Both are primes, so that bad records have all keys.
	badEvery, lateBadEvery = 499, 4999
)

var errBadRecord = topology.Permanent(errors.New("the record is bad"))

// stage is where in the exactly-once topology a record fails for good. In the other one, all do so in the relay.
type stage int

const (
	nowhere stage = iota
	// inRelay is before any state.
	inRelay
	// inCount is after the bolt has changed its state and emitted, both of which must be taken back.
	inCount
	// afterCount is where only a rollback can remove the record from the state.
	afterCount
)

func (l load) failsAt(offset int64) stage {
	switch {
	case !l.Troubled:
		return nowhere
	case offset%lateBadEvery == lateBadEvery/5:
		return afterCount
	case offset%(2*badEvery) == 100:
		return inRelay
	case offset%badEvery == 100:
		return inCount
	}
	return nowhere
}

func (l load) isBad(offset int64) bool { return l.failsAt(offset) != nowhere }

func (l load) failsByChance() bool { return l.Troubled && rand.IntN(failOdds) == 0 }

func (l load) isSlowNow() bool {
	return l.Troubled && time.Since(l.Began)%slowEvery >= slowEvery-slowFor
}
