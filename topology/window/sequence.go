package window

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology"
)

const (
	// maxSteps is the number of bits in a [stepSet].
	maxSteps                       = 32
	defaultMaxPartial, mostPartial = 1000, 100_000
)

// Step is one step of a sequence. A tuple fits the step if it meets both conditions. A nil condition is always met.
// Conditions must depend on their arguments alone, and must not change them.
type Step[In any] struct {
	// Where is the condition on the tuple alone. It is tested on arrival, and an error fails the tuple permanently.
	Where func(In) (bool, error)
	// Given is the condition that compares the tuple with those of the earlier steps, which are in the order of
	// [Match.Tuples]. An error counts as false, and makes a dead letter of the tuple.
	Given func(in In, earlier []In) (bool, error)
	// Not makes it a step that must not happen, between the steps around it or, at the end, until the time is up.
	Not bool
}

// SequenceOptions define a sequence.
//
// Each tuple that fits the first step begins a partial match. That takes the first later tuple of its key that fits the
// next step, and so on, and ignores all others. One tuple may be in several matches.
//
// Tuples with the same time are ordered by the first step whose Where they meet, and then by their JSON.
type SequenceOptions[In any, K comparable] struct {
	// Steps has up to 32 steps. The first can have neither Given nor Not.
	Steps []Step[In]
	// Within is the longest time from the first tuple to the last, inclusive.
	Within time.Duration
	// Key, Time, ReadTime, Check and DropLate work as in [Options].
	Key      func(In) K
	Time     func(In) time.Time
	ReadTime func(In) (time.Time, error)
	Check    func(In) error
	DropLate bool
	// MaxPartial limits the partial matches of one key. A tuple that would begin another becomes a dead letter. The
	// default is 1,000, and the maximum is 100,000.
	MaxPartial int
	// Layout describes the key and the steps. State that was stored with a different Layout, or with other numbers or
	// kinds of steps, is refused.
	Layout string
}

// Match is one occurrence of a sequence.
type Match[K comparable, In any] struct {
	Key K
	// Tuples has one tuple for each step without Not.
	Tuples []In
	// Time is the match's event time: that of its last tuple or, if the last step has Not, the end of Within.
	Time time.Time
}

// AddSequence adds a bolt that emits each match of a sequence. In event time it buffers tuples until the watermark has
// passed them, so that the matches do not depend on the order of arrival. [Late] gives its late tuples.
func AddSequence[In any, K comparable](
	b *topology.Builder, name string, options SequenceOptions[In, K], inputs ...topology.Input[In],
) *topology.Component[Match[K, In]] {
	emit := func(m Match[K, In], out *topology.Emitter[Match[K, In]]) { out.Emit(m) }
	return AddSequenceFunc(b, name, options, emit, inputs...)
}

// AddSequenceFunc is like [AddSequence], but calls emit to turn each match into tuples.
func AddSequenceFunc[In any, K comparable, Out any](b *topology.Builder, name string, options SequenceOptions[In, K],
	emit func(Match[K, In], *topology.Emitter[Out]), inputs ...topology.Input[In],
) *topology.Component[Out] {
	reject := func(option string, err error) { b.Reject(name, option, err) }
	options.Key = keyReader(options.Key, reject, inputs...)
	options.complete(reject)
	if emit == nil {
		reject("", errors.New("the function that emits is nil"))
	}
	for _, in := range inputs {
		reject("key", checkGrouping(in.Edge(), options.Key != nil))
	}

	newBolt := func() *sequenceBolt[In, K, Out] { return newSequenceBolt(options, emit) }
	c := topology.AddBolt(b, name, newBolt, inputs...).ValidatesFirst().RefusesQueries()
	if options.ReadTime != nil {
		Late[In](c.NeedEventTime())
	}
	return c
}

// complete fills in the defaults, and passes each mistake to reject.
func (o *SequenceOptions[In, K]) complete(reject func(option string, err error)) {
	o.ReadTime = timeReader(o.Time, o.ReadTime, reject)
	switch {
	case len(o.Steps) < 2 || len(o.Steps) > maxSteps:
		reject("steps", fmt.Errorf("a sequence needs from 2 to %d steps, and has %d", maxSteps, len(o.Steps)))
	case o.Steps[0].Not:
		reject("steps", errors.New("the first step cannot be one that must not happen, since it starts the time"))
	case o.Steps[0].Given != nil:
		reject("steps", errors.New("the first step has no earlier tuples, so it cannot have Given"))
	}
	if o.Within == 0 {
		reject("within", errors.New("it is required"))
	}
	reject("within", checkLength(o.Within))
	o.MaxPartial = cmp.Or(o.MaxPartial, defaultMaxPartial)
	if o.MaxPartial < 0 || o.MaxPartial > mostPartial {
		reject("max_partial", fmt.Errorf("it must be from 1 to %d", mostPartial))
	}
}

// layout returns the text that is stored with the sequence's state. It must not change for the same options.
func (o *SequenceOptions[In, K]) layout() string {
	kinds := make([]string, len(o.Steps))
	for i, step := range o.Steps {
		kinds[i] = "step"
		if step.Not {
			kinds[i] = "not"
		}
	}
	return fmt.Sprintf("%s: sequence of %s in %s; %s",
		formatVersion, strings.Join(kinds, ", "), timeName(o.ReadTime == nil), o.Layout)
}
