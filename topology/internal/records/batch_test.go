package records_test

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/internal/records"
	"github.com/gale-stream/gale/topology/tuple"
)

func TestLinesParsedInParallelKeepTheirOrderAndPositions(t *testing.T) {
	var text strings.Builder
	odd := []string{
		"", "{", "[1]", "{\"s\":\"\xff\"}", "\x00", "\ufeff{\"n\":1}", `{"s":"` + strings.Repeat("x", 70_000) + `"}`,
		strings.Repeat("y", 100_001), "{}\r{}", "\r\r", " \t", strings.Repeat("\n", 5000), strings.Repeat("{}\n", 5000),
	}
	for i := range 20_000 {
		fmt.Fprintf(&text, `{"n":%d,"s":"line %[1]d"}`+"\r\n"[i%2:], i)
		if i%997 == 0 {
			text.WriteString(odd[i%len(odd)] + "\n")
		}
	}
	text.WriteString(`{"n":"unended"}`)

	var members bytes.Buffer
	for member := range slices.Chunk([]byte(text.String()), 50_000) {
		w := gzip.NewWriter(&members)
		_, _ = w.Write(member) // A buffer takes everything.
		_ = w.Close()
	}

	for _, c := range []struct {
		input   string
		options records.Options
	}{
		{input: text.String()},
		{input: members.String()},
		{text.String(), records.Options{Fields: []string{"s"}}},
		{text.String(), records.Options{Projection: tuple.NewProjection([]string{"n"})}},
	} {
		o := c.options
		o.MaxRecordBytes = 100_000
		want, _ := decode(strings.NewReader(c.input), "a.jsonl", o)
		woken := make(chan struct{}, 1)
		wake := func() {
			select {
			case woken <- struct{}{}:
			default:
			}
		}
		feed := records.StartFeed(t.Context(), wake, func(f *records.Feed) {
			f.AddError(f.Decode(strings.NewReader(c.input), &records.Input{Name: "a.jsonl"}, o))
		})
		for {
			got, err := feed.Next()
			if errors.Is(err, topology.ErrIdle) {
				<-woken
				continue
			}
			if err != nil {
				break
			}
			if describe(*got) != describe(want[0]) || !sameResumePoint(got.End, want[0].End) {
				t.Fatalf("got %s, want %s", describe(*got), describe(want[0]))
			}
			want = want[1:]
		}
		if len(want) > 0 || feed.Err() != nil {
			t.Errorf("%d records are missing, with the error %v", len(want), feed.Err())
		}
	}
}

func sameResumePoint(a, b records.ResumePoint) bool {
	a.Dialect, b.Dialect = nil, nil
	return a == b
}
