package serialization

import (
	"fmt"
	"testing"
	"time"
)

type keyedShop struct {
	Region string
	ID     int
}

type keyedSale struct {
	Cents int64
	Shop  keyedShop
	Owner *keyedShop
	At    time.Time
}

func wantKeyFields[K comparable](t *testing.T, want K, names ...string) {
	t.Helper()
	fields, err := NewKeyFields[keyedSale, K](names...)
	if err != nil {
		t.Fatal(err)
	}
	got := fields.Get(keyedSale{Cents: 5, Shop: keyedShop{"eu", 7}, Owner: &keyedShop{"us", 8}})
	if again := fields.Get(fields.New(got)); got != want || again != want {
		t.Errorf("of %v, got %v and then %v, want %v", names, got, again, want)
	}
	if empty := fields.Get(keyedSale{}); empty != *new(K) {
		t.Errorf("of %v, an empty value has the key %v", names, empty)
	}
}

func TestKeyFields(t *testing.T) {
	wantKeyFields(t, 7, "Shop.ID")
	wantKeyFields(t, "us", "Owner.Region")
	wantKeyFields(t, keyedShop{"eu", 7}, "Shop")
	wantKeyFields(t, keyedShop{"us", 7}, "Owner.Region", "Shop.ID")
	wantKeyFields(t, struct{ Cents int64 }{5}, "Cents")
	for _, names := range [][]string{{"Cents"}, {"Shop.ID", "Shop.Region"}, {"Nope"}, nil} {
		if _, err := NewKeyFields[keyedSale, keyedShop](names...); err == nil {
			t.Errorf("%v is accepted", names)
		}
	}
	got := fmt.Sprint(LeafFields[keyedSale]([]string{"Shop", "At", "Owner", "other"}))
	if want := "[Shop.Region Shop.ID At Owner other]"; got != want {
		t.Errorf("the leaves are %s, want %s", got, want)
	}
}
