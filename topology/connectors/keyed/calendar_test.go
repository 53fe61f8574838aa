package keyed_test

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gale-stream/gale/actors/testdata/servers"
	"github.com/gale-stream/gale/topology/flux"
)

func windowJob(spout, options string) string {
	return fmt.Sprintf("spouts: [{id: in, type: file, %s}]\nbolts: [{id: it, type: window, with: {%s}}]\n"+
		"streams: [{from: in, to: it}]", spout, options)
}

func result(start, end string, count int) string {
	return fmt.Sprintf(`{"window_start":%q,"window_end":%q,"count":%d}`, start, end, count)
}

func TestCalendarWindowsAgreeWithDuckDB(t *testing.T) {
	duckdb, err := servers.Find("duckdb")
	servers.Require(t, err)
	t.Chdir(t.TempDir())
	random := rand.New(rand.NewPCG(1, 2))
	var lines strings.Builder
	// São Paulo skipped midnight in 2018. Half of the times are on a quarter hour, where windows meet.
	for at := time.Date(2018, 1, 1, 0, 0, 0, 0, time.UTC).Unix(); at < 1_550_000_000; at += 900 * random.Int64N(16) {
		fmt.Fprintf(&lines, `{"t":%d}`+"\n", at-random.Int64N(2))
	}
	write(t, "in.jsonl", lines.String())
	// Each query gives the local start of each window that a record is in, and the windows' length.
	local := func(start, length string) string {
		return fmt.Sprintf("select %[1]s::timestamptz s, (%[1]s + interval '%[2]s')::timestamptz e", start, length)
	}
	hourly := "select t - to_seconds(epoch(wall)::bigint % 3600) s, s + interval 1 hour e"
	for _, zone := range []string{"America/Sao_Paulo", "Australia/Adelaide"} {
		for options, query := range map[string]string{
			"size: 1h":              hourly,
			"size: 6h":              local("time_bucket(interval 6 hours, wall)", "6 hours"),
			"size: 1d":              local("date_trunc('day', wall)", "1 day"),
			"size: 1w":              local("date_trunc('week', wall)", "7 days"),
			"size: 3mo":             local("date_trunc('quarter', wall)", "3 months"),
			"size: 1mo, offset: 6h": local("(date_trunc('month', wall - to_hours(6)) + to_hours(6))", "1 month"),
			"size: 3d, slide: 1d":   local("(date_trunc('day', wall) - to_days(back::int))", "3 days"),
			"size: 3w, slide: 1w":   local("(date_trunc('week', wall) - to_weeks(back::int))", "21 days"),
			"size: 3mo, slide: 1mo": local("(date_trunc('month', wall) - to_months(back::int))", "3 months"),
		} {
			overlap := 1 + 2*strings.Count(options, "slide")
			script := fmt.Sprintf(`set autoinstall_known_extensions = false; set timezone = '%s';
				create macro text(t) as strftime(t, '%%Y-%%m-%%dT%%H:%%M:%%S') || rpad(strftime(t, '%%z'), 6, ':00');
				select json_object('window_start', text(s), 'window_end', text(e), 'count', count(*)) from (%s from
				(select to_timestamp(i.t) t, to_timestamp(i.t)::timestamp wall from 'in.jsonl' i), range(%d) r(back))
				group by s, e`, zone, query, overlap)
			output, err := exec.Command(duckdb, "-no-stdin", "-list", "-noheader", "-c", script).CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, output)
			}
			write(t, "t.yaml", windowJob("with: {paths: [in.jsonl]}, event_time: {field: t, lag: 1s}",
				fmt.Sprintf("time: t, zone: %s, %s", zone, options)))
			got, want := strings.Fields(run(t, "t.yaml", "it")), slices.Sorted(strings.FieldsSeq(string(output)))
			for i := range max(len(got), len(want)) {
				if i >= len(got) || i >= len(want) || got[i] != want[i] {
					t.Errorf("%s in %s: got %s, want %s", options, zone,
						got[i:min(i+2, len(got))], want[i:min(i+2, len(want))])
					break
				}
			}
		}
	}
}

func TestLocalWindowsWhenClocksChange(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range []struct {
		options, from string
		hours         int
		want          []string
	}{
		{"size: 1d, zone: Europe/Paris", "2026-03-28T23:00:00Z", 24, []string{
			result("2026-03-29T00:00:00+01:00", "2026-03-30T00:00:00+02:00", 23),
			result("2026-03-30T00:00:00+02:00", "2026-03-31T00:00:00+02:00", 1),
		}},
		{"size: 1d, zone: America/Havana", "2026-11-01T04:00:00Z", 25, []string{ // midnight comes twice
			result("2026-11-01T00:00:00-04:00", "2026-11-02T00:00:00-05:00", 25),
		}},
		{"size: 1d, zone: Pacific/Apia", "2011-12-30T09:00:00Z", 2, []string{ // it had no 30 December
			result("2011-12-29T00:00:00-10:00", "2011-12-31T00:00:00+14:00", 1),
			result("2011-12-31T00:00:00+14:00", "2012-01-01T00:00:00+14:00", 1),
		}},
		{"size: 1d, zone: Europe/Paris", "2040-12-30T23:00:00Z", 24, []string{ // past the zone's table of changes
			result("2040-12-31T00:00:00+01:00", "2041-01-01T00:00:00+01:00", 24),
		}},
		{"size: 1mo", "1969-02-28T23:00:00Z", 1, []string{result("1969-02-01T00:00:00Z", "1969-03-01T00:00:00Z", 1)}},
		{"size: 1w", "2026-03-29T23:00:00Z", 1, []string{result("2026-03-23T00:00:00Z", "2026-03-30T00:00:00Z", 1)}},
	} {
		from, _ := time.Parse(time.RFC3339, c.from)
		var lines strings.Builder
		for hour := range int64(c.hours) {
			fmt.Fprintf(&lines, `{"t":%d}`+"\n", from.Unix()+hour*3600)
		}
		write(t, "in.jsonl", lines.String(),
			"t.yaml", windowJob("with: {paths: [in.jsonl]}, event_time: t", "time: t, "+c.options))
		wantText(t, run(t, "t.yaml", "it"), c.want...)
	}
}

func TestALaterRunGoesOnAfterTheMonthsThatWereEmitted(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "in1.jsonl", `{"t":"2026-03-31T21:59:59Z"}`+"\n",
		"t.yaml", windowJob("with: {paths: [in*.jsonl]}, event_time: t", "time: t, size: 1mo, zone: Europe/Paris"))
	count(t).want(t, 1, 0)
	write(t, "in2.jsonl", `{"t":"2026-02-28T23:00:00Z"}`+"\n"+`{"t":"2026-03-31T22:00:00Z"}`+"\n")
	count(t).want(t, 1, 1)
}

func TestTheSpoutSaysOnceHowTimesAreWritten(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "in.csv", "day,clock,at\n01/02/2024,00:30,01/02/2024 00:30\n13/02/2024,09:00,13/02/2024 09:00\n",
		"in.jsonl", `{"m":{"t":"01/02/2024 00:30"}}`+"\n"+`{"m":{"t":"13/02/2024 09:00"}}`+"\n")
	const csv, format = "with: {paths: [in.csv]}, ", `time_format: "%d/%m/%Y %H:%M", time_zone: Europe/Paris`
	for _, c := range [][2]string{
		{csv + "event_time: {field: at, " + format + "}", "at"},
		{"with: {paths: [in.csv], types: {at: time}}, event_time: {field: at, " + format + "}", "at"},
		{"with: {paths: [in.csv], " + format + "}, event_time: at", "at"},
		{csv + `event_time: {field: 'day + " " + clock', ` + format + "}", "event_time"},
		{csv + `event_time: {field: 'day + " " + clock', ` + format + "}", "at"},
		{csv + "event_time: {field: at, " + format + "}", `'day + " " + clock'`},
		{"with: {paths: [in.jsonl]}, event_time: {field: m.t, lag: 0s, " + format + "}", "m.t"},
	} {
		write(t, "t.yaml", windowJob(c[0], "size: 1mo, zone: Europe/Paris, time: "+c[1]))
		wantText(t, run(t, "t.yaml", "it"), result("2024-02-01T00:00:00+01:00", "2024-03-01T00:00:00+01:00", 2))
	}
}

func TestTimesThatCannotBeUsedAreReported(t *testing.T) {
	for _, c := range []struct {
		eventTime, options, log string
		counted, letters        int
	}{
		{"either", "time: either", "time_format", 1, 1},
		{"absent", "time: at", `no readable event time`, 2, 0},
		{"'date(at'", "time: at", "nor is it an expression", 2, 0},
		{"at", "time: at, zone: Asia/Tokyo", "read as UTC", 2, 0},
	} {
		t.Chdir(t.TempDir())
		write(t, "in.csv", "either,at\n01/02/2024,2024-02-01 09:00\n13/02/2024,2024-02-13 09:00\n",
			"t.yaml", windowJob("with: {paths: [in.csv]}, event_time: "+c.eventTime, "size: 1d, "+c.options))
		o := count(t)
		o.want(t, c.counted, c.letters)
		if !strings.Contains(o.log, c.log) {
			t.Errorf("with %s the log lacks %q:\n%s", c.eventTime, c.log, o.log)
		}
	}
}

func TestWrongCalendarOptionsAreRefused(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, c := range [][3]string{
		{"t", "size: 1d, zone: Paris", "not a time zone"},
		{"t", "gap: 1d, zone: UTC", "needs a size"},
		{"t", "size: 1mo, slide: 1d", "in months"},
		{"t", "size: 999999mo", "ten years"},
		{"{field: t, time_format: dd/MM/yyyy}", "size: 1d", "strftime"},
		{"{field: t, time_zone: Paris}", "size: 1d", "not a time zone"},
		{"u + 1", "size: 1d", `unknown field "u`},
	} {
		write(t, "t.yaml", windowJob("with: {paths: [in.jsonl], fields: [t]}, event_time: "+c[0], "time: t, "+c[1]))
		if _, err := flux.Load("t.yaml"); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q gave %v", c, err)
		}
	}
}

func TestJoinsWithinLocalDaysWeeksAndMonths(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "left.csv", "k,t\na,03/29/2026 12:00\n",
		"right.csv", "k,t,n\na,28/02/2026 23:59,1\na,01/03/2026 00:00,2\n"+
			"a,23/03/2026 00:00,3\na,29/03/2026 00:00,4\n"+
			"a,29/03/2026 23:59,5\na,30/03/2026 00:00,6\na,01/04/2026 00:00,7\n")
	for size, want := range map[string]string{"1d": "4 5", "1w": "3 4 5", "1mo": "2 3 4 5 6"} {
		write(t, "t.yaml", `
spouts:
  - id: l
    type: file
    with: {paths: [left.csv]}
    event_time: {field: t, time_format: "%m/%d/%Y %H:%M", time_zone: Europe/Paris}
  - id: r
    type: file
    with: {paths: [right.csv], types: {n: int}}
    event_time: {field: t, time_format: "%d/%m/%Y %H:%M", time_zone: Europe/Paris}
bolts:
  - {id: join, type: join, with: {left: l, by: [k], time: t, zone: Europe/Paris, size: `+size+`}}
  - {id: it, type: map, with: {keep: [n]}}
streams: [{from: l, to: join}, {from: r, to: join}, {from: join, to: it}]`)
		wantText(t, strings.NewReplacer(`{"n":`, "", "}", "", "\n", " ").Replace(run(t, "t.yaml", "it")), want)
	}
}
