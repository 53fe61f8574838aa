package keyed

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/calendar"
	"github.com/gale-stream/gale/topology/tuple"
	"github.com/gale-stream/gale/topology/window"
)

const joinHelp = `Pairs the tuples of two streams that have the same key.

With time and size, or time and one or both of before and after, tuples match only if they are close in time. Late
ones go to the streams late-left and late-right, or else become dead letters. Without time, the join keeps every row,
takes updating inputs, and updates its results if an input is updating or its kind is not inner.

A result has the left tuple's fields, then the right one's without its key, then matched unless the join is inner,
missing_side in a full join, and join_time in event time. A right field gets right_ before its name if that is taken,
and always in a full join.`

// JoinOptions are the options of [AddJoin].
type JoinOptions struct {
	Left      string        `yaml:"left" required:"" help:"The id of the component that the left stream comes from. The bolt's other stream is the right one."`
	Kind      string        `yaml:"kind" default:"inner" enum:"inner,left,full" help:"A left join also emits each left tuple that has no match, and a full join each such tuple of either side."`
	By        []string      `yaml:"by" required:"" help:"The fields of the key. Null and empty text match nothing. Text such as 7 also matches the number 7."`
	RightBy   []string      `yaml:"right_by" help:"The same fields in the right stream, if their names differ."`
	Time      string        `yaml:"time" help:"The field or expression with the event time, or the word processing for the machine's clock. It is needed with size, before or after."`
	RightTime string        `yaml:"right_time" help:"The same field in the right stream, if its name differs."`
	Before    time.Duration `yaml:"before" help:"How much earlier than the left tuple a right one may be."`
	After     time.Duration `yaml:"after" help:"How much later than the left tuple a right one may be."`
	Size      time.Duration `yaml:"size" min:"1ms" calendar:"Weeks,Months" help:"Pairs the tuples in the same tumbling window of this length, such as 5m, 1d, 1w or 1mo."`
	Zone      string        `yaml:"zone" help:"The time zone whose hours, days, weeks and months those windows follow. The default is UTC."`
	TTL       time.Duration `yaml:"ttl" min:"1ms" help:"How long a join without time keeps a row after it was added or updated, by the machine's clock. The default is forever."`
	LeftTake  []string      `yaml:"left_take" help:"The only fields to take from the left tuple, besides its key. They are null if it lacks them, or there is none."`
	Take      []string      `yaml:"take" help:"The only fields to take from the right tuple. They are null if it lacks them, or there is none."`
	Late      string        `yaml:"late" default:"dead-letter" enum:"dead-letter,drop" help:"What happens to a late tuple if no bolt reads the late stream. Either way it is counted."`
	MaxPerKey int           `yaml:"max_per_key" default:"1000000" min:"1" max:"1000000" help:"The maximum number of tuples of one key that each side keeps. With time, it applies to each period as long as size, or as before plus after. Further tuples become dead letters."`
	flux.TimeOptions

	// These are size in weeks or months, as in window.Options.
	Weeks, Months int

	takePartial func([]topology.Edge) bool
}

// PassPartialTuples is told whether the bolt's subscribers expect partial tuples. It is only for the YAML loader.
func (o *JoinOptions) PassPartialTuples(allowed func([]topology.Edge) bool) { o.takePartial = allowed }

// AddJoin adds a bolt that joins its two inputs. window.LateLeft and window.LateRight give its late tuples.
func AddJoin(
	b *topology.Builder, name string, options JoinOptions, inputs ...flux.Input,
) *topology.Component[tuple.Tuple] {
	valid := flux.Complete(b, name, &options)
	reject := func(option string, err error) { b.Reject(name, option, err) }
	sides, err := leftAndRight(options.Left, inputs)
	if valid {
		reject("left", err)
	}
	if !valid || err != nil {
		// The build will fail. Add a placeholder, so that the rest of the graph can still be checked.
		return topology.AddFunc(b, name, func(tuple.Tuple, *emitter) error { return err }, inputs...)
	}

	left := newReader(options.By, options.Time)
	right := newReader(options.By, cmp.Or(options.RightTime, options.Time))
	if len(options.RightBy) == len(options.By) {
		right.by = options.RightBy
	} else if len(options.RightBy) > 0 {
		reject("right_by", fmt.Errorf("it must have as many fields as by, which has %d", len(options.By)))
	}
	format := options.ParseTimeOptions(reject)
	reject("time", left.findTime(format, sides[0].Declared()))
	reject("right_time", right.findTime(format, sides[1].Declared()))
	options.checkBound(sides, reject)
	p := newPairer(options, left, right, sides, reject)
	leftInput := joinInput(grouped(b, name, "by", left.by, sides[0])[0], left.by)
	rightInput := joinInput(grouped(b, name, "right_by", right.by, sides[1])[0], right.by)

	if options.Time == "" {
		c, updates := addUnboundedJoin(b, name, options, p, leftInput, rightInput)
		change.Declare(c.Stream, updates, p.fields()...)
		return c
	}

	zone, err := calendar.LoadZone(options.Zone)
	reject("zone", err)
	joinOptions := window.JoinOptions{
		Before:             options.Before,
		After:              options.After,
		Size:               options.Size,
		KeepUnmatched:      p.isOuter,
		KeepUnmatchedRight: p.isFull,
		MaxPerKey:          options.MaxPerKey,
		Weeks:              options.Weeks,
		Months:             options.Months,
		Zone:               zone,
		DropLate:           options.Late == "drop",
		Layout:             p.layout(options.Left),
	}
	c := window.AddJoinWhere(b, name, joinOptions, left.side(leftInput), right.side(rightInput),
		sameTexts(left.by, right.by), p.emit)
	c.Declare(p.fields()...)
	return c.TakesUpdates() // checkBound has refused them, with better advice.
}

// checkBound rejects the options and inputs that do not suit a join with a time bound, or one without.
func (o *JoinOptions) checkBound(sides []flux.Input, reject func(string, error)) {
	if o.Time == "" {
		hasLength := o.Size != 0 || o.Weeks+o.Months != 0 || o.Before != 0 || o.After != 0
		if hasLength || o.RightTime != "" || o.Zone != "" {
			reject("time", errNoTime)
		}
		return
	}
	if o.TTL != 0 {
		reject("ttl", errors.New("it is for a join without time; with time, size or before and after bound the state"))
	}
	for _, in := range sides {
		if in.Updates().IsUpdating() {
			reject("time", fmt.Errorf("the stream from %q updates its rows, which only a join with no time bound "+
				"can take; leave out time, size, before and after", in.Edge().From))
		}
	}
}

func leftAndRight(left string, inputs []flux.Input) ([]flux.Input, error) {
	if len(inputs) != 2 {
		return nil, fmt.Errorf("a join needs two streams, and has %d", len(inputs))
	}
	switch first, second := inputs[0].Edge().From, inputs[1].Edge().From; {
	case first == second:
		return nil, errors.New("both streams come from one component; pass one of them through another, such as a map")
	case first == left:
		return inputs, nil
	case second == left:
		return []flux.Input{inputs[1], inputs[0]}, nil
	default:
		return nil, fmt.Errorf("no stream comes from %q; they come from %q and %q", left, first, second)
	}
}

// joinInput groups an input as its join keys are hashed.
func joinInput(in flux.Input, by keyFields) flux.Input {
	if in.Edge().Grouping == "fields" {
		return in.Stream().FieldsAs(canonicalValue, by...)
	}
	return in
}

func (r reader) side(in flux.Input) window.Side[tuple.Tuple, joinKey] {
	return window.Side[tuple.Tuple, joinKey]{
		Input: in, Key: r.by.joinKey, NullKey: r.by.hasNull, ReadTime: r.readTime(), Check: r.by.check,
		Pack: tuple.Tuple.Packed, Unpack: tuple.Tuple.Expanded,
	}
}
