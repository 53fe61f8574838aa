package flux

import (
	"cmp"
	"reflect"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

// eventTimeOptions are those under a spout's event_time.
type eventTimeOptions struct {
	Field       string        `yaml:"field" required:"" help:"The field with each record's time, or an expression, whose result is added to the record as the field event_time."`
	Lag         time.Duration `yaml:"lag" min:"0s" help:"How far behind the latest time so far a record may be without being late. If it is unset and the input ends, the order does not matter and windows close at the end. Otherwise it is 0s."`
	Idle        time.Duration `yaml:"idle" min:"1ms" help:"How long an input may be silent before windows stop waiting for it. The default is 1m."`
	FollowClock time.Duration `yaml:"follow_clock" min:"1ms" help:"How long an input that is caught up may be silent before its event time goes on with the machine's clock, so that its last window closes. If unset, only records move it."`
	TimeOptions

	hasLag bool
}

// computedTimeField is added to the records of a spout whose event_time is an expression.
const computedTimeField = "event_time"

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
		options.ParseTimeOptions(func(option string, err error) {
			r.fail(n.get(option), "%s: %s: %v", what, option, err)
		})
	}
	if r.errors == before && options.Field == "" && !n.has(isBroken) {
		r.fail(n, "%s: the name of the field is empty", what)
	}
	if p.eventTime = &options; r.errors > before { // the windows downstream need not complain as well
		options = eventTimeOptions{}
	}
}

// shareTimeOptions gives each part the time options that it does not set itself. The parts are in flow order.
func shareTimeOptions(parts []*part) {
	emitted := map[*part]TimeOptions{}
	for _, p := range parts {
		var shared TimeOptions
		for i, l := range p.inputs {
			if i > 0 && emitted[l.from] != shared {
				shared = TimeOptions{}
				break
			}
			shared = emitted[l.from]
		}
		if p.eventTime != nil {
			shared = p.eventTime.TimeOptions
		}
		if options, ok := p.options.(hasTimeOptions); ok {
			options.timeOptions().fillFrom(shared)
			shared = *options.timeOptions()
		}
		if p.eventTime != nil {
			p.eventTime.fillFrom(shared)
		}
		emitted[p] = shared
	}
}

func (o *TimeOptions) fillFrom(other TimeOptions) {
	o.TimeFormat, o.TimeZone = cmp.Or(o.TimeFormat, other.TimeFormat), cmp.Or(o.TimeZone, other.TimeZone)
}

// declareEventTime leaves a record without a readable time to the window, which makes a dead letter of it.
func (d *definer) declareEventTime(p *part, spout *topology.Component[tuple.Tuple]) {
	o, declared := p.eventTime, spout.None().Declared()
	format := o.ParseTimeOptions(func(string, error) {}) // the place that sets them reports them
	times, err := NewTimeReader(o.Field, format, declared)
	if err != nil && o.Field != "" {
		d.fail(p.at.get("event_time"), "%s: event_time: %v", p, err)
	}
	if times.computed != nil && declared != nil && !slices.Contains(declared, computedTimeField) {
		spout.Declare(append(slices.Clone(declared), computedTimeField)...)
	}
	converts := o.TimeOptions != TimeOptions{}
	spout.EventTime(topology.EventTime[tuple.Tuple]{
		Lag: o.Lag, Idle: o.Idle, FollowClock: o.FollowClock, WaitForEnd: !o.hasLag,
		Read: func(t tuple.Tuple) (tuple.Tuple, time.Time, error) { return times.stamp(t, converts) },
	})
}

// stamp returns a record with its time where bolts find it: a computed one in a field of its own, and one that takes
// options to read in place of its text.
func (r TimeReader) stamp(t tuple.Tuple, converts bool) (tuple.Tuple, time.Time, error) {
	value, err := r.valueIn(t)
	if err != nil {
		return t, time.Time{}, err
	}
	at, err := r.timeOf(value)
	if r.computed == nil && !converts {
		return t, at, err
	}
	if err == nil && r.source != "window_end" {
		value = at
	}
	if _, isField := t.Lookup(r.source); !isField {
		return t.With(computedTimeField, value), at, err
	}
	if converts && err == nil {
		t = t.Replace(r.source, value)
	}
	return t, at, err
}
