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
	FollowClock time.Duration `yaml:"follow_clock" min:"1ms" help:"How long an input that is caught up may be silent before its event time continues with the machine's clock, so that its last window closes. If unset, only records move it."`
	TimeOptions

	hasLag bool
}

// computedTimeField is added to the records of a spout whose event_time is an expression.
const computedTimeField = "event_time"

func (r *reader) readEventTime(p *componentSpec) {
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
	p.eventTime = &options
	if r.errors > before { // keep an empty declaration, so that the windows downstream do not report it as missing
		options = eventTimeOptions{}
	}
}

// inheritTimeOptions fills in each component's unset time options from its inputs, if they all agree.
// The components must be in topological order.
func inheritTimeOptions(components []*componentSpec) {
	emitted := map[*componentSpec]TimeOptions{}
	for _, p := range components {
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
	o.TimeFormat = cmp.Or(o.TimeFormat, other.TimeFormat)
	o.TimeZone = cmp.Or(o.TimeZone, other.TimeZone)
}

// declareEventTime sets a spout's event time. A record without a readable time is passed on, and the window
// dead-letters it.
func (d *definer) declareEventTime(p *componentSpec, spout *topology.Component[tuple.Tuple]) {
	o, declared := p.eventTime, spout.None().Declared()
	format := o.ParseTimeOptions(func(string, error) {}) // errors are reported where the options are set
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

// stamp reads a record's time, and stores it in the record for bolts to find. A computed time goes into the field
// event_time. If converts is set, because the time needs a format or a zone, it replaces the field's text.
func (r TimeReader) stamp(t tuple.Tuple, converts bool) (tuple.Tuple, time.Time, error) {
	if at, ok := r.parsedIn(t); ok && !converts {
		return t, at, nil
	}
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
