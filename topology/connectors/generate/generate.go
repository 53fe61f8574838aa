// Package generate has a spout that generates tuples from expressions, for trying out and load-testing a topology.
package generate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/expression"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

func init() {
	flux.RegisterSpout("generate", "Makes up tuples from expressions, at a set rate.", AddSpout, flux.NeverDirect)
}

// SpoutOptions are the options of [AddSpout].
type SpoutOptions struct {
	Count  int64      `yaml:"count" min:"0" help:"How many tuples all tasks make together. With 0 there is no end."`
	Rate   float64    `yaml:"rate" min:"0.00001" help:"The most tuples a second, over all tasks. With 0 there is no limit."`
	Fields flux.Pairs `yaml:"fields" shown:"" help:"The fields, each with its expression. It may use n, the tuple's number from 0, the fields before it, and pick(list), randInt(low, high), random() and uuid(). By default the one field is n."`
	Seed   int64      `yaml:"seed" help:"A number other than 0 makes the random functions give the same values on every run, however many tasks there are."`
}

// sequence is the variable that holds a tuple's number.
const sequence = "n"

// AddSpout adds a spout that makes a tuple for each number from 0. Its tasks take the numbers in turn.
func AddSpout(b *topology.Builder, name string, options SpoutOptions) *topology.Component[tuple.Tuple] {
	flux.Complete(b, name, &options)
	if len(options.Fields) == 0 {
		options.Fields = flux.Pairs{{Name: sequence, Value: sequence}}
	}
	c := topology.AddSource(b, name, func() *generator { return &generator{options: options} })
	reject := func(option string, err error) { b.Reject(name, option, err) }
	c.Declare(new(generator).compile(options.Fields, reject)...)
	return c
}

type generator struct {
	options    SpoutOptions
	task       *topology.Task
	randomizer randomizer
	values     []*expression.Expression
	progress   state.PerTask[progress]
	ranges     []numberRange
	// interval is the time between this task's tuples, and due is when the next is to be emitted.
	interval time.Duration
	due      time.Time
}

// position is a tuple's number.
type position int64

func (p position) String() string { return fmt.Sprintf("%s=%d", sequence, int64(p)) }

func (g *generator) compile(fields flux.Pairs, reject func(option string, err error)) (names []string) {
	for _, field := range fields {
		known := append([]string{sequence}, names...)
		options := expression.Options{Fields: known, Functions: g.randomizer.functions()}
		value, err := expression.Compile(field.Value, options)
		if slices.Contains(names, field.Name) {
			err = fmt.Errorf("there are two fields named %q", field.Name)
		}
		reject("fields."+field.Name, err)
		g.values = append(g.values, value)
		names = append(names, field.Name)
	}
	return names
}

func (g *generator) Open(task *topology.Task) error {
	g.task = task
	if err := g.restore(); err != nil {
		return err
	}
	g.compile(g.options.Fields, func(string, error) {}) // AddSpout has reported any errors
	if g.options.Seed == 0 {
		g.options.Seed = rand.Int64()
	}
	if g.options.Rate > 0 {
		g.interval = time.Duration(float64(task.Count()) / g.options.Rate * float64(time.Second))
	}
	return nil
}

// Activate staggers the tasks, so that their tuples are evenly spaced. Time spent paused is not made up for.
func (g *generator) Activate() {
	stagger := g.interval / time.Duration(g.task.Count()) * time.Duration(g.task.Index())
	if start := time.Now().Add(stagger); start.After(g.due) {
		g.due = start
	}
}

func (g *generator) Read() (tuple.Tuple, position, error) {
	r := g.nextRange()
	if r == nil {
		return nil, 0, topology.ErrFinished
	}
	if g.interval > 0 && !g.reserveSlot() {
		return nil, 0, topology.ErrIdle
	}
	n := r.Next
	r.Next += r.Step
	t, err := g.makeTuple(n)
	return t, position(n), err
}

// maxCatchUp bounds the lost time that is made up for. Without any, timers that fire late would lower the rate.
const maxCatchUp = 20 * time.Millisecond

// minPause makes a high rate come in small batches. A wakeup for each tuple would keep the cores busy with scheduling.
const minPause = time.Millisecond

// reserveSlot reports whether the next tuple is due. If it is not, the task is woken when it is.
func (g *generator) reserveSlot() bool {
	now := time.Now()
	late := now.Sub(g.due)
	if late < 0 {
		g.task.WakeAfter(max(-late, minPause))
		return false
	}
	if late > maxCatchUp {
		g.due = now
	}
	g.due = g.due.Add(g.interval)
	return true
}

// makeTuple evaluates the fields. An error stops the topology, since there is no input record to dead-letter.
func (g *generator) makeTuple(n int64) (tuple.Tuple, error) {
	g.randomizer.reset(g.options.Seed, n)
	scope := append(make(tuple.Tuple, 0, 1+len(g.values)), tuple.Field{Name: sequence, Value: n})
	for i, field := range g.options.Fields {
		value, err := g.values[i].Eval(scope)
		if err != nil {
			return nil, fmt.Errorf("field %q for %v: %w", field.Name, position(n), err)
		}
		scope = append(scope, tuple.Field{Name: field.Name, Value: value})
	}
	return scope[1:], nil
}
