package flux

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/tuple"
)

// eventTimeOptions are those under a spout's event_time.
type eventTimeOptions struct {
	Field       string        `yaml:"field" required:"" help:"The field with each record's time."`
	Lag         time.Duration `yaml:"lag" min:"0s" help:"How far behind the latest time so far a record may be without being late. If it is unset and the input ends, the order does not matter and windows close at the end. Otherwise it is 0s."`
	Idle        time.Duration `yaml:"idle" min:"1ms" help:"How long an input may be silent before windows stop waiting for it. The default is 1m."`
	FollowClock time.Duration `yaml:"follow_clock" min:"1ms" help:"How long an input that is caught up may be silent before its event time goes on with the machine's clock, so that its last window closes. If unset, only records move it."`

	hasLag bool
}

// The years are those that windows take.
const firstYear, lastYear = 1800, 2199

// EventTime reads a field as a spout's event_time does. It takes what [tuple.Time] takes, and also a number as
// text. A field called window_end gives the instant before it, which is the last that is in that window.
func EventTime(t tuple.Tuple, field string) (time.Time, error) {
	value, err := t.Need(field)
	if err != nil {
		return time.Time{}, err
	}
	at, ok := tuple.Time(withoutText(value))
	if !ok || at.Year() < firstYear || at.Year() > lastYear {
		return time.Time{}, fmt.Errorf("field %q is %.40q, which is not a time in the years %d to %d such as 2024-01-31T09:30:00Z, or seconds or milliseconds since 1970",
			field, tuple.Text(value), firstYear, lastYear)
	}
	if field == "window_end" {
		at = at.Add(-time.Nanosecond)
	}
	return at, nil
}

// withoutText makes a number of one that is written as text, as in a CSV file. It leaves 20240131, which may as well be a date.
func withoutText(value any) any {
	text, ok := value.(string)
	if !ok {
		return value
	}
	text = strings.TrimSpace(text)
	if text == "" || strings.Trim(text, "0123456789.") != "" {
		return text
	}
	if _, err := time.Parse("20060102", text); err == nil {
		return text
	}
	if count, err := strconv.ParseFloat(text, 64); err == nil {
		return count
	}
	return text
}

func (r *reader) readEventTime(p *part) {
	n, what := p.at.get("event_time"), p.String()+": event_time"
	if !n.present() {
		return
	}
	if p.role != Spout {
		r.fail(n, "%s is for spouts; a window or a join names its field with the option time", what)
		return
	}
	var options eventTimeOptions
	before := r.errors
	if n.kind == scalar {
		options.Field = n.text
	} else if n.kind != broken && r.expect(n, mapping, what) {
		r.decodeOptions(n, reflect.ValueOf(&options).Elem(), what)
		options.hasLag = n.get("lag").present()
	}
	if r.errors == before && options.Field == "" && !n.has(isBroken) {
		r.fail(n, "%s: the name of the field is empty", what)
	}
	if p.eventTime = &options; r.errors > before { // the windows downstream need not complain as well
		options = eventTimeOptions{}
	}
}

// declareEventTime leaves a record without a readable time to the window, which makes a dead letter of it.
func (d *definer) declareEventTime(p *part, spout *topology.Component[tuple.Tuple]) {
	o := p.eventTime
	if err := spelling.CheckField(o.Field, spout.None().Declared()); err != nil && o.Field != "" {
		d.fail(p.at.get("event_time"), "%s: event_time: %v", p, err)
	}
	spout.EventTime(topology.EventTime[tuple.Tuple]{
		Lag: o.Lag, Idle: o.Idle, FollowClock: o.FollowClock, WaitForEnd: !o.hasLag,
		Of: func(t tuple.Tuple) time.Time {
			at, _ := EventTime(t, o.Field)
			return at
		},
	})
}
