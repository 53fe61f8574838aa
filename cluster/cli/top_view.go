package cli

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gale-stream/gale/actors/telemetry"
	"github.com/gale-stream/gale/cluster/internal/api"
)

const (
	// unbounded is the width and the height of output that is not on a terminal.
	unbounded = math.MaxInt32
	// longestSummary bounds an error or a tuple of which gale errors has the whole.
	longestSummary = 200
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

// reading is all that is known of a topology at one time.
type reading struct {
	topology api.Topology
	metrics  api.Metrics
	failures []telemetry.Failure
}

// topView is a reading as gale top shows it in a window.
type topView struct {
	reading
	tasks, live   bool
	width, height int
	outage        string
}

// topRow is a component, or one of its tasks.
type topRow struct {
	name, tasks       string
	spout, bottleneck bool
	api.Figures
}

type topColumn struct {
	title string
	// spare ranks the columns that a narrow window does without, the highest first.
	spare int
	cell  func(topRow) string
}

func only(applies bool, cell string) string {
	if !applies {
		return "-"
	}
	return cell
}

var topColumns = []topColumn{
	{"TASKS", 4, func(r topRow) string { return r.tasks }},
	{"IN/S", 1, func(r topRow) string { return only(!r.spout, amount(r.PerSecond.Executed)) }},
	{"OUT/S", 2, func(r topRow) string { return amount(r.PerSecond.Emitted) }},
	{"FAIL/S", 0, func(r topRow) string { return amount(r.PerSecond.Failed) }},
	{"P50", 7, func(r topRow) string { return lapse(r.Latency.P50Millis) }},
	{"P99", 1, func(r topRow) string { return lapse(r.Latency.P99Millis) }},
	{"CAP", 0, func(r topRow) string { return percent(r.Capacity) }},
	{"BLOCKED", 5, func(r topRow) string { return percent(r.Blocked) }},
	{"QUEUED", 3, func(r topRow) string { return only(!r.spout, amount(float64(r.Queued))) }},
	{"HELD", 6, func(r topRow) string { return only(!r.spout, amount(float64(r.Held))) }},
	{"PENDING", 8, func(r topRow) string { return only(r.spout, amount(float64(r.Pending))) }},
	{"RESTARTS", 9, func(r topRow) string { return amount(float64(r.Total.Restarts)) }},
}

// retriesColumn is shown once a bolt has retried a tuple.
var retriesColumn = topColumn{"RETRY/S", 1, func(r topRow) string {
	return only(!r.spout, amount(r.PerSecond.Retried))
}}

// lines fit the window. Rows make way for the findings below them, which matter more.
func (v topView) lines() []styledLine {
	head, foot := v.headline(), v.findings()
	lines := slices.Concat(head, v.table(max(v.height-len(head)-len(foot), 3)), foot)
	lines = lines[:min(len(lines), v.height)]
	for i := range lines {
		lines[i].text = clip(lines[i].text, v.textWidth())
	}
	return lines
}

// textWidth leaves the last column free, since erasing the rest of a full line takes its last character too.
func (v topView) textWidth() int { return max(v.width-1, 1) }

func (v topView) paragraph(s style, text string) (lines []styledLine) {
	for _, line := range wrapCells(oneLine(text), v.textWidth()) {
		lines = append(lines, styledLine{line, s})
	}
	return lines
}

func (v topView) headline() []styledLine {
	t, all := v.topology, v.metrics.Spouts
	lines := v.paragraph(red, v.outage)
	if t.Name == "" {
		return lines
	}
	lines = append(lines, v.paragraph(bold, fmt.Sprintf("%s is %s: version %d, %s, submitted %s ago",
		t.Name, t.State, t.Version, counted(len(t.Workers), "worker"), age(v.metrics.Time.Sub(t.Submitted))))...)
	if t.Stall != nil {
		lines = append(lines, v.paragraph(red, shorten(t.Reason, 2*longestSummary))...)
	} else {
		lines = append(lines, v.paragraph(plain, shorten(t.Reason, longestSummary))...)
	}
	if len(v.metrics.Components) == 0 {
		return append(lines, styledLine{"No worker has reported yet.", plain})
	}
	now := fmt.Sprintf("Now:   %s/s emitted, %s/s acked, %s/s failed", amount(all.PerSecond.Emitted), amount(all.PerSecond.Acked), amount(all.PerSecond.Failed))
	if all.Total.Retried > 0 {
		now += fmt.Sprintf(", %s/s retried", amount(all.PerSecond.Retried))
	}
	if all.Latency.P99Millis > 0 {
		now += fmt.Sprintf(", latency p50 %s, p99 %s", lapse(all.Latency.P50Millis), lapse(all.Latency.P99Millis))
	}
	total := fmt.Sprintf("Total: %d emitted, %d acked, %d failed, %d dead-lettered", all.Total.Emitted, all.Total.Acked, all.Total.Failed, all.Total.DeadLettered)
	if all.Total.Retried > 0 {
		total += fmt.Sprintf(", %d retried", all.Total.Retried)
	}
	if all.Lag != nil {
		total += ", lag " + amount(float64(*all.Lag))
	}
	lines = append(lines, styledLine{now, plain}, styledLine{total, plain})
	if t.Guarantee != "" {
		lines = append(lines, styledLine{"Mode:  " + oneLine(t.Guarantee) + checkpointFigures(v.metrics), plain})
	}
	return append(lines, styledLine{})
}

// checkpointFigures gathers what the engine reports among the components' own metrics.
func checkpointFigures(m api.Metrics) (text string) {
	sum := func(name string) (total float64) {
		for _, c := range m.Components {
			total += c.Own[name].Value
		}
		return total
	}
	for _, c := range m.Components {
		if took := c.Own["gale_checkpoint_duration"].Latency; took != nil {
			text = fmt.Sprintf(", %s, p99 %s, %s", counted(uint64(sum("gale_checkpoints")), "checkpoint"), lapse(took.P99Millis), counted(uint64(sum("gale_rollbacks")), "rollback"))
		}
	}
	if !m.LastCheckpoint.IsZero() {
		text += ", last commit " + age(m.Time.Sub(m.LastCheckpoint)) + " ago"
	}
	if keys := sum("gale_state_keys"); keys > 0 {
		text += fmt.Sprintf(", %s keys in %sB", amount(keys), amount(sum("gale_state_size_bytes")))
	}
	return text
}

func (v topView) rows() (rows []topRow) {
	for _, c := range v.metrics.Components {
		b := v.metrics.Bottleneck
		limits := b != nil && b.Component == c.Name
		rows = append(rows, topRow{oneLine(c.Name), fmt.Sprint(len(c.Tasks)), c.Spout, limits, c.Figures})
		for i := 0; v.tasks && i < len(c.Tasks); i++ {
			t := c.Tasks[i]
			rows = append(rows, topRow{fmt.Sprintf("  task %d, worker %d", t.ID, t.Worker), "", c.Spout, limits && b.Task == t.ID, t.Figures})
		}
	}
	return rows
}

func (v topView) table(height int) (lines []styledLine) {
	rows, hidden := v.rows(), 0
	if len(rows) == 0 {
		return nil
	}
	if shown := height - 2; len(rows) >= height {
		if i := slices.IndexFunc(rows, func(r topRow) bool { return r.bottleneck }); i >= shown {
			rows[shown-1] = rows[i]
		}
		rows, hidden = rows[:shown], len(rows)-shown
	}
	texts := v.layOut(rows)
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

// layOut returns the titles and the rows, with as many columns as fit.
func (v topView) layOut(rows []topRow) []string {
	columns := slices.Clone(topColumns)
	if slices.ContainsFunc(rows, func(r topRow) bool { return r.Total.Restarts > 0 }) {
		columns[len(columns)-1].spare = 2 // restarts are the first to go only while there are none
	}
	if v.metrics.Spouts.Total.Retried > 0 {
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
			cells = append(cells, []string{mark + clip(r.name, max(v.width/3, 9))})
		}
		sparest := 0
		for i, c := range columns {
			cells[0] = append(cells[0], c.title)
			for j, r := range rows {
				cells[j+1] = append(cells[j+1], c.cell(r))
			}
			if c.spare > columns[sparest].spare {
				sparest = i
			}
		}
		if lines := align(cells); cellsOf(lines[0]) <= v.textWidth() || columns[sparest].spare == 0 {
			return lines
		}
		columns = slices.Delete(columns, sparest, sparest+1)
	}
}

func (v topView) findings() (lines []styledLine) {
	if b := v.metrics.Bottleneck; b != nil && v.topology.Stall == nil {
		lines = append(lines, styledLine{})
		lines = append(lines, v.paragraph(yellow, fmt.Sprintf("▶ The bottleneck is %s. %s %s", placeOf(b.Component, b.Task), b.Reason, b.Advice))...)
	}
	if len(v.failures) > 0 {
		f := slices.MaxFunc(v.failures, func(a, b telemetry.Failure) int { return a.Last.Compare(b.Last) })
		what := kindOf(f) + " in " + placeOf(f.Component, f.Task)
		if f.Culprit != "" {
			what = fmt.Sprintf("%s in %s made a dead letter", oneLine(f.Cause), oneLine(f.Culprit))
		}
		lines = append(lines, styledLine{},
			styledLine{fmt.Sprintf("Latest failure, %s ago: %s, %s", age(v.metrics.Time.Sub(f.Last)), what, counted(f.Count, "time")), red},
			styledLine{"  " + shorten(oneLine(f.Error), longestSummary), plain})
		if f.Tuple != "" {
			lines = append(lines, styledLine{"  tuple " + shorten(oneLine(f.Tuple), longestSummary), plain})
		}
	}
	if v.live {
		lines = append(lines, styledLine{}, styledLine{"q quits, t shows or hides the tasks", faint})
	}
	return lines
}

func placeOf(component string, tasks ...int) string {
	var ids []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(tasks))) {
		if id != 0 {
			ids = append(ids, fmt.Sprint(id))
		}
	}
	switch len(ids) {
	case 0:
		return oneLine(component)
	case 1:
		return fmt.Sprintf("%s (task %s)", oneLine(component), ids[0])
	}
	return fmt.Sprintf("%s (tasks %s)", oneLine(component), shorten(strings.Join(ids, ", "), 40))
}
