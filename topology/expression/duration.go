package expression

import (
	"fmt"
	"reflect"
	"time"

	"github.com/expr-lang/expr/builtin"

	"github.com/gale-stream/gale/topology/internal/calendar"
)

// durationFunction replaces the language's own, which has no days or weeks.
var durationFunction = &builtin.Function{
	Name:  "duration",
	Types: []reflect.Type{reflect.TypeFor[func(string) time.Duration]()},
	Func: func(arguments ...any) (any, error) {
		text, ok := arguments[0].(string)
		if !ok {
			return nil, fmt.Errorf(`duration takes text such as "1d12h", not %s`, kindOf(arguments[0]))
		}
		return calendar.ParseDuration(text)
	},
}
