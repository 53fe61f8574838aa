package tuple_test

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/gale-stream/gale/topology/tuple"
)

// timeCases have the time in UTC, or else a part of the error.
var timeCases = []struct {
	format, zone, want string
	values             []any
}{
	{"", "", "2024-02-13T21:30:00Z", []any{
		"2024-02-13T21:30:00Z", "2024-02-13t22:30:00+01:00", " 2024-02-13 21:30 ", "2024/2/13 21:30:00 UTC",
		"2024-02-13 22:30:00+01", "2024-02-13 22:30:00 +0100 CET", "2024-02-13T22:30+01:00[Europe/Paris]",
		"2024-02-14T03:00:00+0530", "Tue, 13 Feb 2024 21:30:00 GMT", "Tue, 13 Feb 2024 16:30:00 EST",
		"Tue, 13 Feb 2024 18:00:00 -0330", "Tue Feb 13 21:30:00 2024", "Tue Feb 13 21:30:00 UTC 2024",
		"Tue Feb 13 21:30:00 +0000 2024", "13/Feb/2024:22:30:00 +0100", "February 13th, 2024 at 9:30\u202fPM",
		"Tue Feb 13 2024 22:30:00 GMT+0100 (Central European Standard Time)", "13/02/2024 21:30", "13.2.2024, 21:30:00",
		"2/13/2024 9:30:00 pm", "20240213T213000Z", "20240213_213000", "20240213213000", int64(20240213213000),
		int64(1707859800), 1707859800.0, "1707859800", int64(1707859800e3), int64(1707859800e6), int64(1707859800e9),
	}},
	{"", "", "2026-03-29T00:00:00Z", []any{
		int64(20260329), 20260329.0, "20260329", "2026-3-29", "2026.03.29", "29 March 2026", "29-Mar-2026", "29MAR2026",
		"Sunday, March 29, 2026", "Mar. 29, 2026", "3/29/2026 12:00 AM",
	}},
	{"", "", "2024-02-02T00:00:00Z", []any{"02/02/2024"}},
	{"", "", "2024-02-13T21:30:59.999999999Z", []any{
		int64(1707859859999999999), "1707859859999999999", json.Number("1707859859.999999999"), "1707859859999.999999",
		"2024-02-13 21:30:59,999999999",
	}},
	{"", "", "2024-02-13T21:30:59.999999Z", []any{int64(1707859859999999), 1707859859.999999, 1707859859999.999}},
	{"", "", "1969-12-31T23:59:58.5Z", []any{-1.5, json.Number("-1.5")}},
	{"", "", "time_format", []any{
		"01/02/2024", "1.2.2024 09:30", "13/02/24", "13-Feb-24", "2024", "45321", "soon", "", nil, true, math.NaN(),
		int64(20260230), int64(29032026), int64(202603290930), int64(253402300799000), 1e300, "1 Mayo 2024",
	}},
	{"", "", "not in the calendar", []any{
		"2023-02-29", "31/04/2024", "13/13/2024", "2024-02-13 24:00", "2024-02-13 13:00 PM", "2024-02-13 09:30 +99",
	}},
	{"", "", "time_zone", []any{"13 Feb 2024 21:30 CST", "13 Feb 2024 21:30 IST", "13 Feb 2024 21:30 EST+1"}},
	{"%d/%m/%Y", "", "2024-02-01T00:00:00Z", []any{"01/02/2024", "1/2/2024", "2024-02-01T00:00:00Z"}},
	{"%d/%m/%Y", "", "not in the calendar", []any{"02/13/2024", "30/02/2024"}},
	{"%d/%m/%Y", "", "does not fit", []any{"01/02/24", "01/02/2024 09:30", int64(1707859800)}},
	{"%m/%d/%y %I:%M:%S.%f %p %z", "", "2024-01-02T20:30:00.25Z", []any{"1/2/24 9:30:00.25 PM +01:00"}},
	{"%Y%m%d%H%M", "", "2026-03-29T09:30:00Z", []any{int64(202603290930)}},
	{"%Y-%j", "", "2024-12-31T00:00:00Z", []any{"2024-366"}},
	{"%Y-%j", "", "not in the calendar", []any{"2023-366", "2023-0"}},
	{"unix", "", "1970-08-23T11:52:09Z", []any{int64(20260329), "20260329"}},
	{"excel", "Europe/Paris", "2024-02-01T08:30:00Z", []any{"45323.3958333333", 45323.395833333336}},
	{"unix_ms", "", "1970-01-01T00:00:01.5Z", []any{int64(1500), "1500"}},
	{"", "Europe/Paris", "2026-03-28T23:00:00Z", []any{"2026-03-29", int64(20260329), "2026-03-28T23:00:00Z"}},
	{"", "Europe/Paris", "2026-10-25T00:30:00Z", []any{"2026-10-25 02:30:00", "25 Oct 2026 02:30 CEST"}},
	{"", "Europe/London", "2026-10-25T01:30:00Z", []any{"25 Oct 2026 01:30 GMT", "25 Oct 2026 02:30 BST"}},
	{"", "America/Sao_Paulo", "2018-11-04T03:00:00Z", []any{"2018-11-04"}}, // that day began at 01:00
	{"", "+05:30", "2024-02-13T04:00:00Z", []any{"2024-02-13T09:30:00"}},
}

func TestReadingTimes(t *testing.T) {
	for _, c := range timeCases {
		format, err := tuple.NewTimeFormat(c.format, c.zone)
		if err != nil {
			t.Fatal(err)
		}
		for _, value := range c.values {
			at, err := format.Read(value)
			got := at.UTC().Format(time.RFC3339Nano)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("%#v with %q in %q gave %s, want %s", value, c.format, c.zone, got, c.want)
			}
		}
	}
}

func TestUnusableTimeFormatsAreRefused(t *testing.T) {
	for _, c := range [][2]string{
		{"dd/MM/yyyy", ""}, {"02/01/2006", ""}, {"%H:%M", ""}, {"%F %Q", ""}, {"%F %", ""}, {"%F %I:%M", ""},
		{"", "Paris"}, {"", "Local"},
	} {
		if _, err := tuple.NewTimeFormat(c[0], c[1]); err == nil {
			t.Errorf("%q was accepted", c)
		}
	}
}

func FuzzTime(f *testing.F) {
	for _, c := range timeCases {
		for _, value := range c.values {
			f.Add(c.format, tuple.Text(value))
		}
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		format, _ := tuple.NewTimeFormat(pattern, "America/St_Johns")
		_, _ = format.Read(text)
		at, ok := tuple.Time(text)
		if standard, err := time.Parse(time.RFC3339, text); err == nil && (!ok || !at.Equal(standard)) {
			t.Fatalf("%q gave %v, %v", text, at, ok)
		}
		if !ok || at.UTC().Year() < 1 || at.UTC().Year() > 9999 {
			return
		}
		for _, layout := range []string{time.RFC3339Nano, "Mon, 2 Jan 2006 3:04:05.999999999 PM -0700"} {
			if again, ok := tuple.Time(at.UTC().Format(layout)); !ok || !again.Equal(at) {
				t.Fatalf("%q gave %v, which as %q gave %v", text, at, layout, again)
			}
		}
	})
}
