package pgsource

import "testing"

func TestMoneyIsReadInAnyLocale(t *testing.T) {
	for _, c := range []struct {
		text  string
		scale int32
		want  string
	}{
		{"-$1,234.50", 2, "-1234.50"}, {"($0.05)", 2, "-0.05"}, {"1.234,50 €", 2, "1234.50"}, {"1 234,50 kr.-", 2, "-1234.50"},
		{"￥1,234", 0, "1234"}, {"د.ك. 0.007", 3, "0.007"}, {"-$92,233,720,368,547,758.08", 2, "-92233720368547758.08"},
	} {
		got, ok := dataType{scale: c.scale}.appendMoney(nil, []byte(c.text))
		if !ok || string(got) != c.want {
			t.Errorf("%s is %s, %v, and not %s", c.text, got, ok, c.want)
		}
	}
}

func TestATableWhoseMoneyWasStoredAsTextIsReadAgain(t *testing.T) {
	before := &table{fields: []column{{Name: "paid", Number: 1, Type: moneyOID}}}
	now := &table{fields: []column{{Name: "paid", Number: 1, Type: moneyOID, Money: true}}}
	if shapeOf(before, shape{}).outdatedBy(now, nil) == "" || shapeOf(now, shape{}).outdatedBy(now, nil) != "" {
		t.Error("it should be read again exactly once")
	}
}
