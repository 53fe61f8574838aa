package serialization_test

import (
	"testing"
	"unsafe"

	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/gale-stream/gale/serialization"
)

func refusal[T any]() error {
	_, err := serialization.For[T]()
	return err
}

func TestUnserializableTypesAreRefusedWithTheReason(t *testing.T) {
	type (
		endless []endless
		inner   struct{ Done chan bool }
		secret  struct{ token string } //nolint:unused // only its type matters
		clash   struct {
			A int `gale:",2"`
			B int
		}
		zero struct {
			A int `gale:",0"`
		}
		huge struct {
			A int `gale:",536870912"`
		}
		wordy struct {
			A int `gale:"a,omitempty"`
		}
		commaless struct {
			A int `gale:"7"`
		}
	)
	for name, c := range map[string]struct {
		err  error
		want string
	}{
		"channel":          {refusal[chan int](), "chan int has no wire form"},
		"function":         {refusal[func()](), "func() has no wire form"},
		"interface":        {refusal[struct{ Err error }](), "field Err: error has no wire form"},
		"complex":          {refusal[[]complex128](), "complex128 has no wire form"},
		"uintptr":          {refusal[[2]uintptr](), "uintptr has no wire form"},
		"unsafe pointer":   {refusal[*unsafe.Pointer](), "unsafe.Pointer has no wire form"},
		"map of any":       {refusal[map[string]any](), "use a concrete data type or serialization.Register"},
		"deep field":       {refusal[struct{ Jobs []*inner }](), "field Jobs: field Done: chan bool"},
		"unexported field": {refusal[secret](), "field token: it is unexported"},
		"embedded pointer": {refusal[struct{ *point }](), "field point: it is unexported"},
		"endless type":     {refusal[endless](), "nested more than 100 levels"},
		"number taken":     {refusal[clash](), "field B: its number 2 is also that of field A"},
		"number zero":      {refusal[zero](), `"0" in its tag is not a protobuf field number`},
		"number too large": {refusal[huge](), `"536870912" in its tag`},
		"not a number":     {refusal[wordy](), `"omitempty" in its tag`},
		"number as a name": {refusal[commaless](), `gale:",7"`},
		"dynamic message":  {refusal[*dynamicpb.Message](), "serialization.Register"},
	} {
		t.Run(name, func(t *testing.T) { wantError(t, c.err, "cannot be serialized", c.want) })
	}
}

func TestSkippedFieldsAreLeftOutAndKeepTheirNumbers(t *testing.T) {
	type job struct {
		Done  chan bool `gale:"-"`
		tries int       `gale:"-"`
		_     func()
		ID    uint8
	}
	data := encode(t, job{Done: make(chan bool), tries: 2, ID: 9})
	wantEqual(t, data, []byte{4 << 3, 9})
	wantEqual(t, decode[job](t, data), job{ID: 9})
}

func TestNumberedFieldsMayMove(t *testing.T) {
	type before struct {
		Name string
		Age  int
	}
	type after struct {
		Years int    `gale:"age,2"`
		Name  string `gale:",1"`
	}
	wantEqual(t, decode[after](t, encode(t, before{"ana", 30})), after{30, "ana"})
}

func TestFieldsMayBeAdded(t *testing.T) {
	type before struct{ Name string }
	type after struct {
		Name   string
		Count  int
		Single float32
		Double float64
		Places []point
	}
	wantEqual(t, decode[after](t, encode(t, before{"ana"})), after{Name: "ana"})
	wantEqual(t, decode[before](t, encode(t, after{"ana", 1, 2, 3, []point{{4, 5}}})), before{"ana"})
}

func TestFieldsMayBeWidened(t *testing.T) {
	type narrow struct {
		Signed   int8
		Unsigned uint16
		Optional string
		Many     int32
	}
	type wide struct {
		Signed   int64
		Unsigned uint64
		Optional *string
		Many     []int64
	}
	wantEqual(t, decode[wide](t, encode(t, narrow{-128, 65535, "a", 7})), wide{-128, 65535, new("a"), []int64{7}})
	wantError(t, decodeError[narrow](t, encode(t, wide{Signed: -129})), "field Signed: -129 does not fit int8")
	wantError(t, decodeError[narrow](t, encode(t, wide{Unsigned: 65536})), "field Unsigned: 65536 does not fit uint16")
}
