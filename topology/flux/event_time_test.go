package flux_test

import (
	"testing"
	"time"

	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

func TestEventTimeTakesOrdinaryForms(t *testing.T) {
	want := time.Date(2024, 1, 31, 9, 30, 0, 0, time.UTC)
	for _, value := range []any{
		want, "2024-01-31T09:30:00Z", "2024-01-31T10:30:00.000+01:00", " 2024-01-31 09:30 ",
		1706693400, 1706693400.0, 1706693400000, "1706693400", "1706693400000",
		1706693400000000, "1706693400000000000", "31/01/2024 09:30",
	} {
		if got, err := flux.EventTime(tuple.Of("at", value), "at"); err != nil || !got.Equal(want) {
			t.Errorf("%#v gave %v, %v", value, got, err)
		}
	}
	for _, value := range []any{nil, "", "soon", "01/02/2024", "20240132", "45323", "0001-01-01T00:00:00Z", true} {
		if got, err := flux.EventTime(tuple.Of("at", value), "at"); err == nil {
			t.Errorf("%#v gave %v", value, got)
		}
	}
}
