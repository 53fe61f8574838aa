package expression_test

import (
	"testing"

	"github.com/gale-stream/gale/topology/expression"
	"github.com/gale-stream/gale/topology/tuple"
)

func TestDurationsHaveDays(t *testing.T) {
	e, err := expression.Compile(`date("2024-01-31") + duration("1w") + duration(more)`, expression.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := e.Eval(tuple.Of("more", "1d12h")); err != nil || tuple.Text(got) != "2024-02-08T12:00:00Z" {
		t.Errorf("got %v, %v", got, err)
	}
	if got, err := e.Eval(tuple.Of("more", 5)); err == nil {
		t.Errorf("a number gave %v", got)
	}
}
