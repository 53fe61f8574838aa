package table_test

import (
	"fmt"
	"testing"

	"github.com/gale-stream/gale/actors/topologytest"
	"github.com/gale-stream/gale/topology/table"
)

type Order struct {
	SKU   string
	Units int
}

type Price struct {
	SKU   string
	Cents int
}

func TestOrdersGetTheirPrices(t *testing.T) {
	topologytest.Run(t, func(t *testing.T, h *topologytest.Harness) {
		b := h.Builder
		orders, prices := topologytest.NewFeed[Order](h, "orders"), topologytest.NewFeed[Price](h, "prices")
		priced := table.AddJoin(b, "price", table.Options{},
			table.Side[Order, string]{Input: orders.Fields("SKU")}, table.Rows[string](prices.Fields("SKU")))
		out := topologytest.Capture(h, priced.Parallelism(3))
		prices.Send(Price{"tea", 250})
		orders.Send(Order{"tea", 2})
		orders.Send(Order{"jam", 1})
		if got, want := fmt.Sprint(out.Values()), "[{{tea 2} {tea 250} true} {{jam 1} { 0} false}]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}
