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
		var all []records.Record // They are checked at the end, since later lines must not change a tuple's text.
		for {
			got, err := feed.Next()
			if errors.Is(err, topology.ErrIdle) {
				<-woken
				continue
			}
			if err != nil {
				break
			}
			all = append(all, *got)
		}
		if len(all) != len(want) || feed.Err() != nil {
			t.Fatalf("there are %d records of %d, with the error %v", len(all), len(want), feed.Err())
		}
		for i, got := range all {
			if describe(got) != describe(want[i]) || !sameResumePoint(got.End, want[i].End) {
				t.Fatalf("got %s, want %s", describe(got), describe(want[i]))
			}
		}
	}
}

func sameResumePoint(a, b records.ResumePoint) bool {
	a.Dialect, b.Dialect = nil, nil
	return a == b
}
