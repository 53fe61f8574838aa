package serialization_test

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unsafe"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/gale-stream/gale/serialization"
)

func sizeOf[T any](v T) int {
	sizer := serialization.NewSizer[T]()
	return sizer.Size(&v)
}

func TestQuickSizeCountsStringsAndBytes(t *testing.T) {
	type flat struct {
		At    time.Time
		Text  string
		Inner struct{ Data []byte }
	}
	v := flat{At: time.Now(), Text: "12345"}
	v.Inner.Data = make([]byte, 100)
	sizer := serialization.NewSizer[flat]()
	wantEqual(t, sizer.QuickIsEnough(), true)
	wantEqual(t, sizer.Quick(&v), int(unsafe.Sizeof(v))+105)
	wantEqual(t, sizer.Size(&v), sizer.Quick(&v))

	deep := serialization.NewSizer[collections]()
	wantEqual(t, deep.QuickIsEnough(), false)
}

func TestSizeFindsAMegabyteWhereverItIs(t *testing.T) {
	const megabyte = 1 << 20
	text := strings.Repeat("x", megabyte)
	type late struct {
		Many []string
		Data []byte
	}
	for name, got := range map[string]int{
		"pointer":           sizeOf(&tree{Name: text}),
		"array":             sizeOf([2]string{"", text}),
		"numbers":           sizeOf(make([]int64, megabyte/8)),
		"map key":           sizeOf(map[string]int{text: 1}),
		"interface":         sizeOf(map[string]any{"a": []any{text, nil}}),
		"hidden field":      sizeOf(&struct{ hidden []string }{[]string{text}}),
		"message":           sizeOf(wrapperspb.String(text)),
		"long list":         sizeOf(slices.Repeat([]string{text[:112]}, megabyte/128)),
		"after a long list": sizeOf(&late{make([]string, 5000), []byte(text)}),
	} {
		if got < megabyte*9/10 || got > megabyte*11/10 {
			t.Errorf("%s: the estimate is %d bytes", name, got)
		}
	}
}

// A skipped field is often a handle on shared state, which is not safe to read.
func TestSizeDoesNotFollowSkippedFields(t *testing.T) {
	type request struct {
		Cache map[string]string `gale:"-"`
	}
	v := request{map[string]string{"key": "value"}}
	wantEqual(t, sizeOf(v), sizeOf(request{}))
	wantEqual(t, sizeOf(&v), sizeOf(&request{}))
}

func TestSizeOfACyclicValueIsFinite(t *testing.T) {
	ring := tree{Children: make([]tree, 3)}
	for i := range ring.Children {
		ring.Children[i] = ring
	}
	if got := int64(sizeOf(ring)); got <= 0 || got > 1<<31 {
		t.Errorf("the estimate is %d bytes", got)
	}
}
