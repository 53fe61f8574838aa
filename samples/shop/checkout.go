package main

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/gale-stream/gale/topology"
)

// Order is what a customer asks for. Cents is set once it is priced.
type Order struct {
	ID       int
	Customer string
	SKU      string
	Quantity int
	Coupon   string
	Cents    int
}

const (
	// bestSeller is the hot key: more than half of all orders are for it.
	bestSeller = "kite-red"

	// One order in badCouponEvery has an unknown coupon, and one in emptyEvery has no items.
	badCouponEvery, emptyEvery = 250, 3000
	firstBadCoupon, firstEmpty = 20, 45
)

var otherSKUs = []string{"kite-blue", "windsock", "vane", "chime", "sail", "anemometer", "pinwheel", "glider"}

// checkout makes up orders at a steady rate. If it is held back, those it owes are its lag.
type checkout struct {
	shop
	task   *topology.Task
	opened time.Time
	placed int
}

func (c *checkout) Open(task *topology.Task) error {
	c.task, c.opened = task, time.Now()
	return nil
}

func (c *checkout) Read() (Order, int, error) {
	interval := time.Second / time.Duration(c.rate)
	owed := int(time.Since(c.opened)/interval) - c.placed
	if c.task.SetLag(int64(owed)); owed == 0 {
		c.task.WakeAfter(interval - time.Since(c.opened)%interval)
		return Order{}, 0, topology.ErrIdle
	}
	c.placed++
	return c.order(c.placed), c.placed, nil
}

func (s shop) order(id int) Order {
	random := rand.New(rand.NewPCG(uint64(id), 0))
	o := Order{ID: id, Customer: fmt.Sprintf("c-%04d", random.IntN(5000)), SKU: bestSeller, Quantity: 1 + random.IntN(3)}
	if random.Float64() < 0.4 {
		o.SKU = otherSKUs[random.IntN(len(otherSKUs))]
	}
	switch {
	case id%emptyEvery == firstEmpty:
		o.Quantity = 0
	case id%badCouponEvery == firstBadCoupon:
		o.Coupon = s.badCoupon
	case random.Float64() < 0.1:
		o.Coupon = "WELCOME"
	}
	return o
}
