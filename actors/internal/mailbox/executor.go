package mailbox

import "math"

// Executor is an actor.Dispatcher whose actors run one at a time.
// The zero value serves a single actor and costs nothing.
type Executor struct {
	// turn is held by the running actor. A channel hands it on in the order of asking.
	turn chan struct{}
}

// NewExecutor returns an executor for the given number of actors.
func NewExecutor(actors int) *Executor {
	if actors <= 1 {
		return &Executor{}
	}
	return &Executor{turn: make(chan struct{}, 1)}
}

// Schedule implements actor.Dispatcher.
func (e *Executor) Schedule(run func()) {
	if e.turn == nil {
		go run()
		return
	}
	go func() {
		e.turn <- struct{}{}
		defer func() { <-e.turn }()
		run()
	}()
}

// Throughput implements actor.Dispatcher: it is the number of messages in one turn.
func (e *Executor) Throughput() int {
	if e.turn == nil {
		return math.MaxInt
	}
	return 1
}

// Yield lets the other actors run during wait. Only the running actor may call it.
func (e *Executor) Yield(wait func()) {
	if e.turn != nil {
		<-e.turn
		defer func() { e.turn <- struct{}{} }()
	}
	wait()
}
