package control

import (
	"cmp"
	"flag"
	"os"
	"testing"
)

// TestMain fixes the seed of the property tests. RAPID_SEED=0 asks for a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", cmp.Or(os.Getenv("RAPID_SEED"), "1")); err != nil {
		panic(err)
	}
	m.Run()
}
