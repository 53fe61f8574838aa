package serialization_test

import (
	"cmp"
	"flag"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/gale-stream/gale/serialization"
)

// TestMain fixes the seed of the property tests. RAPID_SEED=0 asks for a random one.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", cmp.Or(os.Getenv("RAPID_SEED"), "1")); err != nil {
		panic(err)
	}
	m.Run()
}

// failer is what testing.T, testing.F and rapid.T have in common.
type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func codecOf[T any](t failer) *serialization.Codec[T] {
	t.Helper()
	c, err := serialization.For[T]()
	if err != nil {
		t.Fatalf("%v", err)
	}
	return c
}

func encode[T any](t failer, v T) []byte {
	t.Helper()
	data, err := codecOf[T](t).Append(nil, &v)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return data
}

func decode[T any](t failer, data []byte) (v T) {
	t.Helper()
	if err := codecOf[T](t).Decode(data, &v, new(serialization.Slab)); err != nil {
		t.Fatalf("%v", err)
	}
	return v
}

func encodeError[T any](t failer, v T) error {
	t.Helper()
	_, err := codecOf[T](t).Append(nil, &v)
	return err
}

func decodeError[T any](t failer, data []byte) error {
	t.Helper()
	return codecOf[T](t).Decode(data, new(T), nil)
}

func roundTrip[T any](t failer, v T) T {
	t.Helper()
	return decode[T](t, encode(t, v))
}

func wantRoundTrip[T any](t failer, v T) {
	t.Helper()
	wantEqual(t, roundTrip(t, v), v)
}

func wantEqual[T any](t failer, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got  %#v\nwant %#v", got, want)
	}
}

func wantError(t failer, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got the error %v, want one with %q", err, part)
		}
	}
}
