package decimal_test

import (
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/gale-stream/gale/topology/decimal"
)

func rational(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}

func draw(random *rand.Rand) string {
	digits := strconv.FormatUint(random.Uint64()>>random.IntN(64), 10)
	switch random.IntN(8) {
	case 0:
		digits += strconv.FormatUint(random.Uint64(), 10)
	case 1:
		digits = strconv.FormatUint(math.MaxInt64+random.Uint64N(3), 10)
	}
	return fmt.Sprintf("%s%se%d", []string{"", "-"}[random.IntN(2)], digits, random.IntN(3)*(random.IntN(16)-12))
}

func TestArithmeticAgreesWithMathBig(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		left, right := draw(random), draw(random)
		a, _ := decimal.Parse(left)
		b, _ := decimal.Parse(right)
		x, y := rational(left), rational(right)
		check := func(operation string, got any, want *big.Rat) {
			if rational(fmt.Sprint(got)).Cmp(want) != 0 {
				t.Fatalf("%s of %s and %s is %v, want %s", operation, left, right, got, want.FloatString(40))
			}
		}
		check("the value", a.Value(), x)
		check("the sum", a.Add(b), new(big.Rat).Add(x, y))
		check("the difference", a.Sub(b), new(big.Rat).Sub(x, y))
		check("the product", a.Mul(b), new(big.Rat).Mul(x, y))
		check("the order", a.Cmp(b), big.NewRat(int64(x.Cmp(y)), 1))
		check("rounding", a.Round(2, decimal.HalfUp), rational(x.FloatString(2)))
		check("the floor", a.Round(0, decimal.Floor), new(big.Rat).SetInt(new(big.Int).Div(x.Num(), x.Denom())))
		if y.Sign() == 0 {
			continue
		}
		want := new(big.Rat).Quo(x, y)
		whole := new(big.Rat).SetInt(new(big.Int).Quo(want.Num(), want.Denom()))
		check("the remainder", a.Rem(b), new(big.Rat).Sub(x, whole.Mul(whole, y)))
		got, exact := a.Quo(b)
		nearest, _ := want.Float64()
		if _, ends := want.FloatPrec(); exact != ends || got.Float64() != nearest {
			t.Fatalf("%s ÷ %s is %v, exact: %v; want %s", left, right, got, exact, want.FloatString(40))
		}
		if exact {
			check("the quotient", got, want)
		}
	}
}

func TestAValueIsAFloatOnlyIfNoDigitChanges(t *testing.T) {
	for text, want := range map[string]any{
		"1.10": 1.1, "0.30000000000000004": 0.30000000000000004, "1e30": 1e30, "-0": 0.0,
		"0.10000000000000001": json.Number("0.10000000000000001"), "9007199254740993.0": int64(9007199254740993),
		"12345678901234567000.0": uint64(12345678901234567000), "1e400": json.Number("1" + strings.Repeat("0", 400)),
	} {
		if d, ok := decimal.Parse(text); !ok || d.Value() != want {
			t.Errorf("%s is %#v, want %#v", text, d.Value(), want)
		}
	}
}

func TestShortNumbersNeedNoAllocation(t *testing.T) {
	allocations := testing.AllocsPerRun(100, func() {
		a, _ := decimal.Of(19.99)
		b, _ := decimal.Parse("3.50")
		if quotient, _ := a.Mul(b).Add(b).Quo(b); quotient.Float64() != 20.99 {
			t.Error(quotient.Float64())
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range strings.Fields(". -.5 +1. 1e 1e1000 0e9999 NaN 0x10 1_0 --1 1.2.3") {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, ok := decimal.Parse(text)
		if !ok {
			return
		}
		want, written := rational(text), d.String()
		if want == nil || rational(written).Cmp(want) != 0 || len(written) > decimal.MaxDigits+len("-0.") {
			t.Errorf("%q is read as %s", text, written)
		}
	})
}
