package expression

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	"github.com/expr-lang/expr/ast"
)

const (
	// maxSteps bounds the work of one evaluation, which nothing can interrupt.
	// A step is one node of a predicate for one element, or one value that a function or an operator reads.
	maxSteps = 50_000_000
	// bytesPerStep of a string are read in about the time of any other step.
	bytesPerStep = 16
)

var errTooMuchWork = fmt.Errorf("it takes more than %d steps", maxSteps)

// unmetered are the functions that do not read all of a list or a map, or that the bound on memory covers.
var unmetered = []string{"first", "last", "get", "take", "type", "merge"}

// meterWork has an expression count its steps, if it has a loop or a variable. Others read each value only once.
func meterWork(root *ast.Node) {
	repeats := ast.Find(*root, func(node ast.Node) bool {
		switch node.(type) {
		case *ast.PredicateNode, *ast.VariableDeclaratorNode:
			return true
		}
		return false
	})
	if repeats == nil {
		return
	}
	sizes := map[ast.Node]int{} // taken before the calls that count are added
	ast.Walk(root, visitor(func(node *ast.Node) {
		if _, ok := (*node).(*ast.PredicateNode); ok {
			ast.Walk(node, visitor(func(*ast.Node) { sizes[*node]++ }))
		}
	}))
	ast.Walk(root, visitor(func(node *ast.Node) {
		switch n := (*node).(type) {
		case *ast.BuiltinNode:
			meterBuiltin(n, sizes)
		case *ast.BinaryNode:
			if !slices.Contains([]string{"&&", "and", "||", "or", "??"}, n.Operator) {
				meter(&n.Left, (*input).spendOnValue)
				meter(&n.Right, (*input).spendOnValue)
			}
		}
	}))
}

func meterBuiltin(n *ast.BuiltinNode, predicateSizes map[ast.Node]int) {
	switch {
	case len(n.Arguments) > 1 && predicateSizes[n.Arguments[1]] > 0:
		size := predicateSizes[n.Arguments[1]]
		meter(&n.Arguments[0], func(in *input, list any) { in.spend(size * lengthOf(list)) })
	case n.Name == "len" && len(n.Arguments) == 1:
		meter(&n.Arguments[0], (*input).spendOnText)
	case !slices.Contains(unmetered, n.Name):
		for i := range n.Arguments {
			meter(&n.Arguments[i], (*input).spendOnValue)
		}
	}
}

func meter(node *ast.Node, spend func(*input, any)) {
	if isLiteral(*node) {
		return
	}
	count := func(in, value any) any {
		spend(in.(*input), value)
		return value
	}
	*node = call(*node, count, &ast.IdentifierNode{Value: wholeTuple}, *node)
}

func (in *input) spend(steps int) {
	in.steps += steps
	if in.steps > maxSteps {
		panic(errTooMuchWork)
	}
}

func (in *input) spendOnText(value any) {
	if text, ok := value.(string); ok {
		in.spend(len(text) / bytesPerStep)
	}
}

func (in *input) spendOnValue(value any) {
	in.spend(lengthOf(value))
	switch v := value.(type) {
	case string:
		in.spendOnText(value)
	case json.Number:
		in.spend(len(v))
	case []any:
		for _, element := range v {
			in.spendOnValue(element)
		}
	case map[string]any:
		for _, element := range v {
			in.spendOnValue(element)
		}
	case map[any]any:
		for _, element := range v {
			in.spendOnValue(element)
		}
	case map[any][]any:
		for _, group := range v {
			in.spendOnValue(group)
		}
	}
}

func lengthOf(value any) int {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Slice, reflect.Map:
		return v.Len()
	default:
		return 0
	}
}
