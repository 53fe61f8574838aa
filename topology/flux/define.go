package flux

import (
	"cmp"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/tuple"
)

// definer adds a file's parts to a builder.
type definer struct {
	*report
	b     *topology.Builder
	added map[*part]addedPart
	// letters has the spouts whose dead letters have been made a stream of tuples.
	letters map[*part]topology.Stream[tuple.Tuple]
}

type addedPart struct {
	component
	// standIn is set if the part's own kind could not be used.
	standIn *topology.Component[tuple.Tuple]
}

func (f *File) define(b *topology.Builder, r *report) {
	f.section.define(b)
	b.Configure(f.settings...)
	d := definer{r, b, map[*part]addedPart{}, map[*part]topology.Stream[tuple.Tuple]{}}
	for _, p := range f.parts {
		if spelling.IsPlain(p.id) {
			d.add(p)
		}
	}
}

func (d *definer) add(p *part) {
	var inputs []Input
	for _, l := range p.inputs {
		if s, ok := d.streamOf(l); ok {
			inputs = append(inputs, d.subscribe(l, s))
		}
	}
	if p.role == Bolt && len(inputs) == 0 {
		if p.starved = true; len(p.inputs) == 0 {
			d.fail(p.at, "%s: no stream goes to it; add one under streams, as in {from: ID, to: %s}", p, p.id)
		}
	}
	var added addedPart
	_, unread := p.options.(unreadOptions)
	switch usable := p.options != nil && !unread; {
	case usable:
		added.component = p.kind.add(d.b, p.id, p.options, inputs)
	case p.role == Spout:
		added.standIn = topology.AddSource(d.b, p.id, func() standIn { return standIn{} })
	default:
		added.standIn = topology.AddBolt(d.b, p.id, func() standIn { return standIn{} }, inputs...)
	}
	if added.standIn != nil {
		added.component = erase(added.standIn)
	}
	if p.eventTime != nil {
		d.declareEventTime(p, added.tuples)
	}
	added.resize(p.executors, p.tasks)
	added.configure(p.settings...)
	d.added[p] = added
}

func (d *definer) streamOf(l *link) (s topology.Stream[tuple.Tuple], ok bool) {
	from, ok := d.added[l.from]
	if !ok {
		return s, false
	}
	output, streams := topology.Output[tuple.Tuple]{Name: l.stream}, d.b.Streams(l.from.id)
	switch declared := slices.Contains(streams, l.stream); {
	case declared && l.stream == topology.DeadLetterStream && l.from.role == Spout:
		return d.deadLetters(l.from), true
	case from.standIn != nil && spelling.IsPlain(l.stream):
		return topology.AddOutput(from.standIn, output), true
	case !declared:
		d.fail(cmp.Or(l.at.get("grouping").get("streamId"), l.at), "%s: %s has no stream %q%s", l, l.from, l.stream, suggest(l.stream, "streams", streams))
	case l.stream == topology.DefaultStream && from.tuples == nil:
		d.fail(l.at, "%s: a %s bolt emits nothing; take the stream from the component before it", l, l.from.kind.Name)
	default:
		return topology.FindStream(d.b, l.from.id, output), true
	}
	return s, false
}

func (d *definer) subscribe(l *link, s topology.Stream[tuple.Tuple]) Input {
	fields, sound := s.Shuffle().Declared(), true
	for _, key := range l.keys {
		if fields != nil && !spelling.HasField(key, fields) && (l.grouping == "FIELDS" || l.grouping == "PARTIAL_KEY") {
			d.fail(cmp.Or(l.at.get("grouping").get("args"), l.at), "%s: there is no field %q%s", l, key, suggest(key, "fields", fields))
			sound = false
		}
	}
	if l.grouping == "DIRECT" && !l.canBeDirect() {
		d.fail(l.at.get("grouping"), "%s: with the DIRECT grouping the sender picks each tuple's task, which %s never does here; use another, such as SHUFFLE or FIELDS", l, l.from)
		sound = false
	}
	if !sound || (l.grouping == "FIELDS" || l.grouping == "PARTIAL_KEY") && len(l.keys) == 0 {
		return s.None()
	}
	return l.input(s)
}

// deadLetters adds, once, the bolt that turns a spout's dead letters into tuples.
func (d *definer) deadLetters(spout *part) topology.Stream[tuple.Tuple] {
	if s, ok := d.letters[spout]; ok {
		return s
	}
	letters := topology.FindStream(d.b, spout.id, topology.Output[topology.DeadLetter[tuple.Tuple]]{Name: topology.DeadLetterStream})
	bolt := topology.AddFunc(d.b, spout.id+"."+topology.DeadLetterStream, func(l topology.DeadLetter[tuple.Tuple], out *topology.Emitter[tuple.Tuple]) error {
		out.Emit(letterTuple(spout.id, l))
		return nil
	}, letters.LocalOrShuffle())
	bolt.Declare(letterTuple("", topology.DeadLetter[tuple.Tuple]{}).Names()...)
	d.letters[spout] = bolt.Stream
	return bolt.Stream
}

func letterTuple(spout string, l topology.DeadLetter[tuple.Tuple]) tuple.Tuple {
	var record, raw any = l.Record, nil
	if l.Failure.Cause == topology.CauseMalformed {
		record, raw = nil, l.Raw
	}
	return tuple.Of("spout", spout, "position", l.Position, "cause", string(l.Failure.Cause), "component", l.Failure.Component,
		"error", l.Failure.Text, "tries", l.Tries, "record", record, "raw", raw)
}

// standIn lets the rest of a topology be checked around a part that cannot be made. It refuses to run.
type standIn struct{}

func (standIn) Open(*topology.Task) error { return topology.Permanent(errStandIn) }

func (standIn) Read() (tuple.Tuple, int, error) { return nil, 0, errStandIn }

func (standIn) Execute(tuple.Tuple, *topology.Emitter[tuple.Tuple]) error { return errStandIn }
