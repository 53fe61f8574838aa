// Package expression evaluates expr-lang expressions on tuples, whose fields are the variables.
//
// It differs from plain expr-lang where that would silently give a wrong result:
// numbers are computed in decimal and never wrap, and a string is never compared with a number.
package expression

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/expr-lang/expr/vm"

	"github.com/gale-stream/gale/topology/tuple"
)

const (
	maxSourceBytes = 64 << 10
	// maxMemory is how many elements, and bytes of new text, one evaluation may make.
	maxMemory = 4 << 20
)

// Expression is a compiled expression. It is safe from any goroutine if its functions are.
// Its evaluation errors are one line long and topology.Permanent.
type Expression struct {
	source  string
	program *vm.Program
	// mentioned are the fields that it reads by name.
	mentioned []string
	shape     shape
}

// machine is reused from one evaluation to the next. Programs get the address of its input, which costs no allocation.
type machine struct {
	vm    vm.VM
	input input
}

// input is what one evaluation works on, with the work that it has done.
type input struct {
	tuple tuple.Tuple
	steps int
}

var machines = sync.Pool{New: func() any { return &machine{vm: vm.VM{MemoryBudget: maxMemory}} }}

func (e *Expression) run(t tuple.Tuple) (any, error) {
	m := machines.Get().(*machine)
	m.input = input{tuple: t}
	value, err := m.vm.Run(e.program, &m.input)
	m.input = input{}
	machines.Put(m)
	return value, err
}

// Eval returns the expression's value for a tuple, as one that a tuple can hold.
func (e *Expression) Eval(t tuple.Tuple) (any, error) {
	value, err := e.run(t)
	if err == nil {
		value, err = storable(value)
	}
	if err != nil {
		return nil, e.failure(t, err)
	}
	return value, nil
}

// Test evaluates an expression that must give true or false.
func (e *Expression) Test(t tuple.Tuple) (bool, error) {
	value, err := e.run(t)
	if err == nil {
		if result, ok := value.(bool); ok {
			return result, nil
		}
		err = errors.New(Boolean.missedBy(kindOf(value)))
	}
	return false, e.failure(t, err)
}

// Tuple evaluates an expression that must give a map. The keys of a map literal
// keep their order. Others come first: those of t in its order, then the rest by name.
func (e *Expression) Tuple(t tuple.Tuple) (tuple.Tuple, error) {
	value, err := e.Eval(t)
	if err != nil {
		return nil, err
	}
	object, ok := value.(map[string]any)
	if !ok {
		return nil, e.failure(t, errors.New(Map.missedBy(kindOf(value))))
	}
	result := make(tuple.Tuple, 0, len(object))
	move := func(name string) {
		if value, ok := object[name]; ok {
			result = append(result, tuple.Field{Name: name, Value: value})
			delete(object, name) // Eval's result is a copy
		}
	}
	if !e.shape.literal {
		for _, f := range t {
			move(f.Name)
		}
		rest := slices.DeleteFunc(slices.Sorted(maps.Keys(object)), func(name string) bool { return slices.Contains(e.shape.keys, name) })
		for _, name := range rest {
			move(name)
		}
	}
	for _, name := range e.shape.keys {
		move(name)
	}
	return result, nil
}

// Fields returns the fields that the expression reads by name.
func (e *Expression) Fields() []string { return slices.Clone(e.mentioned) }

// Keys returns the fields that [Expression.Tuple] gives, or nil if they depend on the tuple.
func (e *Expression) Keys() []string {
	if !e.shape.literal || e.shape.literals != 1 {
		return nil
	}
	return slices.Clone(e.shape.keys)
}

// Result is the kind of value that an expression is to give.
type Result string

// The results. The zero Result allows any value.
const (
	Boolean Result = "true or false"
	Map     Result = "a map, such as {id: id}"
)

func (r Result) missedBy(kind string) string {
	return fmt.Sprintf("it must give %s, not %s", string(r), kind)
}
