package view

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/cluster/internal/api"
)

const (
	// Unbounded is the width and the height of output that does not go to a terminal.
	Unbounded = math.MaxInt32
	// maxSummaryLength is how many characters of an error or a tuple are shown. gale errors prints them whole.
	maxSummaryLength = 200
)

// style is the parameter of a terminal's escape sequence.
type style string

const (
	plain   style = ""
	bold    style = "1"
	faint   style = "2"
	inverse style = "7"
	red     style = "31"
	yellow  style = "1;33"
)

type styledLine struct {
	text  string
	style style
}

// Snapshot is a topology's status, metrics and failures at one time.
type Snapshot struct {
	Topology api.Topology
	Metrics  api.Metrics
	Failures []telemetry.Failure
}

// Top lays out a snapshot as gale top shows it in a window.
type Top struct {
	Snapshot
	// Tasks adds a row for each task.
	Tasks bool
	// Live adds the help for the keys.
	Live          bool
	Width, Height int
	// Outage is a warning at the top, for when the snapshot is out of date.
	Outage string
}

// Text returns the view as plain text.
func (v Top) Text() string {
	var text strings.Builder
	for _, line := range v.lines() {
		text.WriteString(line.text + "\n")
	}
	return text.String()
}

// Frame returns the view with escape sequences that overwrite the screen line by line. Clearing it first would flicker.
func (v Top) Frame(colour bool) string {
	var drawn []string
	for _, line := range v.lines() {
		if colour && line.style != plain {
			line.text = fmt.Sprintf("\x1b[%sm%s\x1b[m", line.style, line.text)
		}
		drawn = append(drawn, line.text)
	}
	return "\x1b[H" + strings.Join(drawn, "\x1b[K\r\n") + "\x1b[J"
}

// topRow is a component, or one of its tasks.
type topRow struct {
	name, tasks       string
	spout, bottleneck bool
	api.Figures
}

type topColumn struct {
	title string
	// dropOrder orders the columns that a narrow window drops, the highest first. Zero is never dropped.
	dropOrder int
	cell      func(topRow) string
}

func cellOrDash(applies bool, cell string) string {
	if !applies {
		return "-"
	}
	return cell
}

var topColumns = []topColumn{
	{"TASKS", 4, func(r topRow) string { return r.tasks }},
	{"IN/S", 1, func(r topRow) string { return cellOrDash(!r.spout, FormatCount(r.PerSecond.Executed)) }},
	{"OUT/S", 2, func(r topRow) string { return FormatCount(r.PerSecond.Emitted) }},
	{"FAIL/S", 0, func(r topRow) string { return FormatCount(r.PerSecond.Failed) }},
	{"P50", 7, func(r topRow) string { return FormatMillis(r.Latency.P50Millis) }},
	{"P99", 1, func(r topRow) string { return FormatMillis(r.Latency.P99Millis) }},
	{"CAP", 0, func(r topRow) string { return formatPercent(r.Capacity) }},
	{"BLOCKED", 5, func(r topRow) string { return formatPercent(r.Blocked) }},
	{"QUEUED", 3, func(r topRow) string { return cellOrDash(!r.spout, FormatCount(float64(r.Queued))) }},
	{"HELD", 6, func(r topRow) string { return cellOrDash(!r.spout, FormatCount(float64(r.Held))) }},
	{"PENDING", 8, func(r topRow) string { return cellOrDash(r.spout, FormatCount(float64(r.Pending))) }},
	{"RESTARTS", 9, func(r topRow) string { return FormatCount(float64(r.Total.Restarts)) }},
}

// retriesColumn is shown once a bolt has retried a tuple.
var retriesColumn = topColumn{"RETRY/S", 1, func(r topRow) string {
	return cellOrDash(!r.spout, FormatCount(r.PerSecond.Retried))
}}

// lines returns what fits the window. In a short one, rows are dropped in favour of the findings below them.
func (v Top) lines() []styledLine {
	head, foot := v.headline(), v.findings()
	lines := slices.Concat(head, v.table(max(v.Height-len(head)-len(foot), 3)), foot)
	lines = lines[:min(len(lines), v.Height)]
	for i := range lines {
		lines[i].text = Clip(lines[i].text, v.textWidth())
	}
	return lines
}

// textWidth leaves the last column free, since erasing to the end of a full line would erase its last character too.
func (v Top) textWidth() int { return max(v.Width-1, 1) }

func (v Top) paragraph(s style, text string) (lines []styledLine) {
	for _, line := range wrapToWidth(OneLine(text), v.textWidth()) {
		lines = append(lines, styledLine{line, s})
	}
	return lines
}

func (v Top) headline() []styledLine {
	t := v.Topology
	all := v.Metrics.Spouts
	lines := v.paragraph(red, v.Outage)
	if t.Name == "" {
		return lines
	}
	lines = append(lines, v.paragraph(bold, fmt.Sprintf("%s is %s: version %d, %s, submitted %s ago",
		t.Name, t.State, t.Version, Plural(len(t.Workers), "worker"), FormatAge(v.Metrics.Time.Sub(t.Submitted))))...)
	if t.Stall != nil {
		lines = append(lines, v.paragraph(red, Shorten(t.Reason, 2*maxSummaryLength))...)
	} else {
		lines = append(lines, v.paragraph(plain, Shorten(t.Reason, maxSummaryLength))...)
	}
	if len(v.Metrics.Components) == 0 {
		switch t.State {
		case "finished":
			return append(lines, v.paragraph(plain, totalsLostNote)...)
		case "failed":
			return lines
		}
		return append(lines, styledLine{"No worker has reported yet.", plain})
	}

	now := fmt.Sprintf("Now:   %s/s emitted, %s/s acked, %s/s failed",
		FormatCount(all.PerSecond.Emitted), FormatCount(all.PerSecond.Acked), FormatCount(all.PerSecond.Failed))
	if all.Total.Retried > 0 {
		now += fmt.Sprintf(", %s/s retried", FormatCount(all.PerSecond.Retried))
	}
	if all.Latency.P99Millis > 0 {
		now += fmt.Sprintf(", latency p50 %s, p99 %s",
			FormatMillis(all.Latency.P50Millis), FormatMillis(all.Latency.P99Millis))
	}
	total := fmt.Sprintf("Total: %d emitted, %d acked, %d failed, %d dead-lettered",
		all.Total.Emitted, all.Total.Acked, all.Total.Failed, all.Total.DeadLettered)
	if all.Total.Retried > 0 {
		total += fmt.Sprintf(", %d retried", all.Total.Retried)
	}
	if all.Lag != nil {
		total += ", lag " + FormatCount(float64(*all.Lag))
	}
	lines = append(lines, styledLine{now, plain}, styledLine{total, plain})
	if s := v.Metrics.Summary; s != nil && !s.CountedSince.IsZero() {
		lines = append(lines, styledLine{"       counted since " + s.CountedSince.Format(time.RFC3339), plain})
	}
	if t.Guarantee != "" {
		lines = append(lines, styledLine{"Mode:  " + OneLine(t.Guarantee) + describeCheckpoints(v.Metrics), plain})
	}
	return append(lines, styledLine{})
}

// describeCheckpoints summarizes the checkpoint metrics, which the engine reports among the components' own metrics.
func describeCheckpoints(m api.Metrics) (text string) {
	sum := func(name string) (total float64) {
		for _, c := range m.Components {
			total += c.Own[name].Value
		}
		return total
	}
	for _, c := range m.Components {
		if took := c.Own["gale_checkpoint_duration"].Latency; took != nil {
			text = fmt.Sprintf(", %s, p99 %s, %s", Plural(uint64(sum("gale_checkpoints")), "checkpoint"),
				FormatMillis(took.P99Millis), Plural(uint64(sum("gale_rollbacks")), "rollback"))
		}
	}
	if !m.LastCheckpoint.IsZero() {
		text += ", last commit " + FormatAge(m.Time.Sub(m.LastCheckpoint)) + " ago"
	}
	if keys := sum("gale_state_keys"); keys > 0 {
		text += fmt.Sprintf(", %s keys in %sB", FormatCount(keys), FormatCount(sum("gale_state_size_bytes")))
	}
	if onDisk := sum("gale_state_disk_bytes"); onDisk > 0 {
		text += fmt.Sprintf(", %sB on disk", FormatCount(onDisk))
	}
	return text
}

func (v Top) rows() (rows []topRow) {
	for _, c := range v.Metrics.Components {
		b := v.Metrics.Bottleneck
		isBottleneck := b != nil && b.Component == c.Name
		rows = append(rows, topRow{
			name:       OneLine(c.Name),
			tasks:      fmt.Sprint(len(c.Tasks)),
			spout:      c.Spout,
			bottleneck: isBottleneck,
			Figures:    c.Figures,
		})
		if !v.Tasks {
			continue
		}
		for _, t := range c.Tasks {
			rows = append(rows, topRow{
				name:       fmt.Sprintf("  task %d, worker %d", t.ID, t.Worker),
				spout:      c.Spout,
				bottleneck: isBottleneck && b.Task == t.ID,
				Figures:    t.Figures,
			})
		}
	}
	return rows
}

// table returns at most height lines. If rows must be hidden, the bottleneck's is kept.
func (v Top) table(height int) (lines []styledLine) {
	rows := v.rows()
	if len(rows) == 0 {
		return nil
	}
	hidden := 0
	if len(rows) >= height {
		shown := height - 2 // the titles and the count of hidden rows take a line each
		if i := slices.IndexFunc(rows, func(r topRow) bool { return r.bottleneck }); i >= shown {
			rows[shown-1] = rows[i]
		}
		hidden = len(rows) - shown
		rows = rows[:shown]
	}

	texts := v.layOutRows(rows)
	lines = append(lines, styledLine{texts[0], inverse})
	for i, r := range rows {
		line := styledLine{texts[i+1], plain}
		if r.bottleneck {
			line.style = yellow
		} else if r.PerSecond.Failed > 0 {
			line.style = red
		}
		lines = append(lines, line)
	}
	if hidden > 0 {
		lines = append(lines, styledLine{fmt.Sprintf("  … %d more rows; --once prints all", hidden), faint})
	}
	return lines
}

// layOutRows returns the titles and the rows, with as many columns as fit.
func (v Top) layOutRows(rows []topRow) []string {
	columns := slices.Clone(topColumns)
	if slices.ContainsFunc(rows, func(r topRow) bool { return r.Total.Restarts > 0 }) {
		columns[len(columns)-1].dropOrder = 2 // RESTARTS is dropped first only while it has nothing to show
	}
	if v.Metrics.Spouts.Total.Retried > 0 {
		failures := slices.IndexFunc(columns, func(c topColumn) bool { return c.title == "FAIL/S" })
		columns = slices.Insert(columns, failures+1, retriesColumn)
	}
	for {
		cells := [][]string{{"  COMPONENT"}}
		for _, r := range rows {
			mark := "  "
			if r.bottleneck {
				mark = "▶ "
			}
			cells = append(cells, []string{mark + Clip(r.name, max(v.Width/3, 9))})
		}
		dropFirst := 0
		for i, c := range columns {
			cells[0] = append(cells[0], c.title)
			for j, r := range rows {
				cells[j+1] = append(cells[j+1], c.cell(r))
			}
			if c.dropOrder > columns[dropFirst].dropOrder {
				dropFirst = i
			}
		}
		if lines := alignColumns(cells); displayWidth(lines[0]) <= v.textWidth() || columns[dropFirst].dropOrder == 0 {
			return lines
		}
		columns = slices.Delete(columns, dropFirst, dropFirst+1)
	}
}

// findings returns the lines below the table: the bottleneck, the latest failure and the help for the keys.
func (v Top) findings() (lines []styledLine) {
	if b := v.Metrics.Bottleneck; b != nil && v.Topology.Stall == nil {
		text := fmt.Sprintf("▶ The bottleneck is %s. %s %s", nameTasks(b.Component, b.Task), b.Reason, b.Advice)
		lines = append(lines, styledLine{})
		lines = append(lines, v.paragraph(yellow, text)...)
	}
	if len(v.Failures) > 0 {
		f := slices.MaxFunc(v.Failures, func(a, b telemetry.Failure) int { return a.Last.Compare(b.Last) })
		what := failureKindOf(f) + " in " + nameTasks(f.Component, f.Task)
		if f.FailedComponent != "" {
			what = fmt.Sprintf("%s in %s made a dead letter", OneLine(f.Cause), OneLine(f.FailedComponent))
		}
		title := fmt.Sprintf("Latest failure, %s ago: %s, %s",
			FormatAge(v.Metrics.Time.Sub(f.Last)), what, Plural(f.Count, "time"))
		lines = append(lines, styledLine{}, styledLine{title, red},
			styledLine{"  " + Shorten(OneLine(f.Error), maxSummaryLength), plain})
		if f.Tuple != "" {
			lines = append(lines, styledLine{"  tuple " + Shorten(OneLine(f.Tuple), maxSummaryLength), plain})
		}
	}
	if v.Live {
		lines = append(lines, styledLine{}, styledLine{"q quits, t shows or hides the tasks", faint})
	}
	return lines
}
