package expression

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/builtin"
	"github.com/expr-lang/expr/vm/runtime"

	"github.com/gale-stream/gale/topology/decimal"
)

var operators = map[string]func(a, b any) any{
	"==": func(a, b any) any { return equal(a, b) },
	"!=": func(a, b any) any { return !equal(a, b) },
	"<":  ordering(runtime.Less, func(order int) bool { return order < 0 }),
	"<=": ordering(runtime.LessOrEqual, func(order int) bool { return order <= 0 }),
	">":  ordering(runtime.More, func(order int) bool { return order > 0 }),
	">=": ordering(runtime.MoreOrEqual, func(order int) bool { return order >= 0 }),
	"in": func(a, b any) any { return contains(b, a) },
	"-":  subtraction.apply,
	"*":  multiplication.apply,
	"/":  division.apply,
	"%":  remainder.apply,
	"**": power,
	"^":  power,
}

var conversions = map[string]func(any) any{
	"int":      toInteger,
	"float":    toFloat,
	"abs":      absolute,
	"log2":     log2,
	"type":     typeOf,
	"uniq":     unique,
	"fromJSON": fromJSON,
}

var roundings = map[string]decimal.Rounding{"round": decimal.HalfUp, "floor": decimal.Floor, "ceil": decimal.Ceiling}

// decimalFunction adds decimal(), which the library lacks.
var decimalFunction = &builtin.Function{
	Name: "decimal", Types: []reflect.Type{reflect.TypeOf(toDecimal)},
	Func: func(arguments ...any) (any, error) { return toDecimal(arguments[0]), nil },
}

// exactOperators replaces the operators and builtins that would wrap, round or misread a number.
type exactOperators struct {
	// variables counts the pairs of temporary variables, to give each a unique name.
	variables    int
	sumsOfFields map[ast.Node]bool
}

func (x *exactOperators) Visit(node *ast.Node) {
	switch n := (*node).(type) {
	case *ast.BinaryNode:
		if f, ok := operators[n.Operator]; ok {
			*node = call(n, f, n.Left, n.Right)
		} else if n.Operator == "+" {
			*node = x.plus(n)
		}
	case *ast.UnaryNode:
		if n.Operator == "-" && !isLiteral(n.Node) {
			*node = call(n, subtraction.apply, &ast.IntegerNode{}, n.Node)
		}
	case *ast.BuiltinNode:
		*node = exactBuiltin(n)
	}
}

// exactBuiltin returns the replacement for a builtin call. It leaves a call with the wrong number of arguments
// unchanged, for the type checker to refuse.
func exactBuiltin(n *ast.BuiltinNode) ast.Node {
	optional := func(i int, fallback ast.Node) ast.Node {
		if i < len(n.Arguments) {
			return n.Arguments[i]
		}
		return fallback
	}
	ascending := &ast.StringNode{Value: "asc"}
	switch count := len(n.Arguments); {
	case count == 0:
	case conversions[n.Name] != nil && count == 1:
		return call(n, conversions[n.Name], n.Arguments[0])
	case roundings[n.Name] != "" && count <= 2:
		return call(n, rounding(roundings[n.Name]), n.Arguments[0], optional(1, &ast.IntegerNode{}))
	case statistics[n.Name] != nil:
		return call(n, statistic(n.Name), &ast.ArrayNode{Nodes: n.Arguments})
	case mapListings[n.Name] != nil && count == 1:
		return call(n, mapListing(n.Name), n.Arguments[0])
	case n.Name == "sum":
		return exactSum(n)
	case n.Name == "sort" && count <= 2:
		return call(n, sorted, n.Arguments[0], optional(1, ascending))
	case n.Name == "sortBy" && count >= 2:
		pair := &ast.ArrayNode{Nodes: []ast.Node{n.Arguments[1].(*ast.PredicateNode).Node, &ast.PointerNode{}}}
		pairs := callBuiltin(n, "map", n.Arguments[0], &ast.PredicateNode{Node: pair})
		return call(n, sortedBy, pairs, optional(2, ascending))
	}
	return n
}

func callBuiltin(at ast.Node, name string, arguments ...ast.Node) ast.Node {
	node := &ast.BuiltinNode{Name: name, Arguments: arguments}
	node.SetLocation(at.Location())
	return node
}

// keepLongLiterals restores the digits that the parser rounded off a long number.
func keepLongLiterals(root *ast.Node, source string) {
	characters := []rune(source)
	ast.Walk(root, visitor(func(node *ast.Node) {
		literal, ok := (*node).(*ast.FloatNode)
		if !ok {
			return
		}
		written := string(characters[literal.Location().From:literal.Location().To])
		if d, ok := decimal.Parse(strings.ReplaceAll(written, "_", "")); ok && d.Value() != literal.Value {
			*node = call(literal, toDecimal, &ast.StringNode{Value: d.String()})
		}
	}))
}

// plus rewrites a + b as a choice between concatenation and exact addition. The VM still concatenates, because it
// counts the new string against the memory limit.
func (x *exactOperators) plus(n *ast.BinaryNode) ast.Node {
	x.variables++
	a, b := fmt.Sprint("left ", x.variables), fmt.Sprint("right ", x.variables)
	variable := func(name string) ast.Node { return &ast.IdentifierNode{Value: name} }
	joined := &ast.BinaryNode{
		Operator: "+",
		Left:     call(n, identity, variable(a)),
		Right:    call(n, identity, variable(b)),
	}
	joined.SetLocation(n.Location())
	joins := bothStrings
	if x.sumsOfFields[n] {
		joins = bothStringFields
	}
	return &ast.VariableDeclaratorNode{Name: a, Value: n.Left, Expr: &ast.VariableDeclaratorNode{
		Name: b, Value: n.Right, Expr: &ast.ConditionalNode{
			Cond: call(n, joins, variable(a), variable(b)),
			Exp1: joined,
			Exp2: call(n, addition.apply, variable(a), variable(b)),
		},
	}}
}

// identity hides a value's type from the type checker, in a branch that only strings reach.
func identity(value any) any { return value }

func bothStrings(a, b any) any { return isString(a) && isString(b) }

func exactSum(n *ast.BuiltinNode) ast.Node {
	var term ast.Node = &ast.PointerNode{}
	if len(n.Arguments) > 1 {
		term = n.Arguments[1].(*ast.PredicateNode).Node
	}
	step := &ast.PredicateNode{Node: call(n, addition.apply, &ast.PointerNode{Name: "acc"}, term)}
	return callBuiltin(n, "reduce", n.Arguments[0], step, &ast.IntegerNode{})
}

func isLiteral(node ast.Node) bool {
	switch node.(type) {
	case *ast.IntegerNode, *ast.FloatNode, *ast.StringNode, *ast.BoolNode, *ast.NilNode:
		return true
	}
	return false
}
