package window

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/internal/calendar"
	"github.com/gale-stream/gale/topology/internal/keys"
)

// maxOverlap limits how many windows one tuple can be in, and so how many panes a window has.
const maxOverlap = 3600

// Options define the windows. Set exactly one of Size, Weeks, Months, Gap and Count.
type Options[In any, K comparable] struct {
	// Size is the length of each window. A window starts every Slide, which defaults to Size (tumbling windows).
	// Windows are aligned to the start of 1970 in UTC, plus Offset.
	Size, Slide, Offset time.Duration
	// Weeks or Months replaces Size, for windows that start on a Monday or on the first of a month.
	// SlideWeeks or SlideMonths replaces Slide. Windows of months can slide only by months.
	Weeks, Months, SlideWeeks, SlideMonths int
	// Zone aligns windows to its clocks instead of UTC, so that a Size of 24 hours is a local day of 23 to 25 hours.
	// Windows that slide by an hour, or by a divisor of one, keep their true length unless they are whole days.
	Zone *time.Location
	// Gap selects session windows: a session ends when its key has had no tuple for this long.
	Gap time.Duration
	// Count selects count windows: after each Every tuples of a key, a window of its last Count tuples fires.
	// Every defaults to Count.
	Count, Every int

	// EmitEvery and AllowedLateness are for [AddUpdating]. EmitEvery is how often the open windows that have changed
	// are emitted, by the machine's clock. A window takes late tuples, and corrects its result, until the watermark is
	// AllowedLateness past its end.
	EmitEvery, AllowedLateness time.Duration

	// Key returns the values that the inputs are grouped by, as the key of a state.Map. By default it reads the fields
	// of their grouping. If that is global, the windows then cover the whole stream.
	Key func(In) K
	// Time returns a tuple's event time, which must be no earlier than the one that its source declares.
	// Without it, the windows use processing time: the time at which the tuple reaches the bolt.
	Time func(In) time.Time
	// ReadTime replaces Time if a tuple's time may be unreadable. With an error, the tuple fails permanently.
	ReadTime func(In) (time.Time, error)
	// Check, if set, is called first. If it returns an error, the tuple fails permanently.
	Check func(In) error
	// DropLate drops late tuples if no bolt subscribes to [Late]. By default they become dead letters.
	DropLate bool
	// Layout describes the key and the aggregate. State that was stored with a different Layout or different windows
	// is refused.
	Layout string
}

// complete fills in the defaults, and passes each mistake to reject with the option's name in lower case.
func (o *Options[In, K]) complete(canMerge bool, reject func(option string, err error)) {
	o.ReadTime = timeReader(o.Time, o.ReadTime, reject)
	o.Size = calendarLength(o.Size, o.Weeks, o.Months, "size", reject)
	o.Slide = calendarLength(o.Slide, o.SlideWeeks, o.SlideMonths, "slide", reject)
	if o.Slide != 0 && (o.Months == 0) != (o.SlideMonths == 0) {
		reject("slide", errors.New("either both the size and the slide are in months, or neither is"))
		o.Slide = 0
	}

	kinds := 0
	for _, set := range []bool{o.Size != 0, o.Gap != 0, o.Count != 0} {
		if set {
			kinds++
		}
	}
	if kinds != 1 {
		reject("size", errors.New("a window needs exactly one of size, gap and count"))
		return
	}

	o.Slide = cmp.Or(o.Slide, o.Size)
	o.Every = cmp.Or(o.Every, o.Count)
	reject("size", checkLength(o.Size))
	reject("gap", checkLength(o.Gap))
	reject("offset", checkLength(o.Offset.Abs()))
	reject("slide", checkStep(o.Slide, o.Size, "size"))
	reject("every", checkStep(o.Every, o.Count, "count"))
	switch {
	case o.Count < 0:
		reject("count", errors.New("it is negative"))
	case o.Count != 0 && o.ReadTime != nil:
		reject("time", errors.New("windows of a count of tuples take no time"))
	case o.Offset != 0 && o.Size == 0:
		reject("offset", errors.New("it needs a size"))
	case o.Zone != nil && o.Size == 0:
		reject("zone", errors.New("it needs a size"))
	case !canMerge && (o.Gap != 0 || o.Slide != o.Size || o.Every != o.Count):
		reject("aggregate", errors.New("sliding windows and sessions need its Merge"))
	}
}

// timeReader returns whichever of the options Time and ReadTime is set, in the form of the latter, or nil.
func timeReader[T any](
	timeOf func(T) time.Time, read func(T) (time.Time, error), reject func(string, error),
) func(T) (time.Time, error) {
	if timeOf == nil {
		return read
	}
	if read != nil {
		reject("time", errors.New("only one of Time and ReadTime may be set"))
	}
	return func(in T) (time.Time, error) { return timeOf(in), nil }
}

// keyReader returns the option Key, or else the function that reads the fields of the inputs' grouping, or nil.
func keyReader[T any, K comparable](key func(T) K, reject func(string, error), inputs ...topology.Input[T]) func(T) K {
	key, err := keys.Complete(key, inputs...)
	reject("key", err)
	return key
}

// calendarLength returns whichever of d, weeks and months is set, as a duration. A month counts as meanMonth.
func calendarLength(d time.Duration, weeks, months int, option string, reject func(string, error)) time.Duration {
	const maxWeeks, maxMonths = int(maxLength / calendar.Week), int(maxLength / meanMonth)
	switch {
	case weeks < 0 || weeks > maxWeeks || months < 0 || months > maxMonths:
		reject(option, errors.New("it is negative or longer than ten years"))
	case d != 0 && weeks+months != 0 || weeks != 0 && months != 0:
		reject(option, errors.New("it may be a duration, weeks or months, and only one of them"))
	}
	weeks = min(max(weeks, 0), maxWeeks)
	months = min(max(months, 0), maxMonths)
	return cmp.Or(d, time.Duration(weeks)*calendar.Week, time.Duration(months)*meanMonth)
}

// origin returns the start of any one window, measured on the calendarAxis if there is one.
func (o *Options[In, K]) origin() time.Duration {
	switch {
	case o.Months != 0: // the calendarAxis applies the offset
		return 0
	case o.Weeks+o.SlideWeeks != 0:
		return firstMonday + o.Offset
	}
	return o.Offset
}

// overlap returns about how many windows a tuple is in.
func (o *Options[In, K]) overlap() int {
	switch {
	case o.Gap != 0:
		return 1
	case o.Count != 0:
		return o.Count / o.Every
	}
	return int(o.Size / o.Slide)
}

// newAxis returns nil if the windows need no calendar.
func (o *Options[In, K]) newAxis() *calendarAxis {
	return newCalendarAxis(o.Zone, o.Size, o.Slide, o.Months != 0, o.Offset)
}

// newGrid returns the assigner of tumbling or sliding windows, which works on the scale of the options' axis.
func newGrid[In any, K comparable, A any](o *Options[In, K], merge func(*A, A)) *slidingAssigner[A] {
	phase := int64(o.origin() + o.Size)
	return &slidingAssigner[A]{size: int64(o.Size), slide: int64(o.Slide), phase: phase, merge: merge}
}

// calendarLayout describes the zone and the months for a layout. It is empty if there are neither, so that such
// windows still accept the state of the first release.
func calendarLayout(zone *time.Location, months int, offset time.Duration) (text string) {
	if months != 0 {
		text = fmt.Sprintf(" as %d months from %v", months, offset)
	}
	if zone != nil {
		text += " in the zone " + zone.String()
	}
	return text
}

func checkLength(d time.Duration) error {
	if d < 0 || d > maxLength {
		return fmt.Errorf("%v is negative or longer than ten years", d)
	}
	return nil
}

// checkStep validates how far a window slides, given its length.
func checkStep[N int | time.Duration](step, length N, lengthName string) error {
	switch {
	case step == length:
	case length == 0:
		return fmt.Errorf("it needs a %s", lengthName)
	case step < 0 || step > length:
		return fmt.Errorf("%v must be positive and no more than the %s, %v", step, lengthName, length)
	case (length-1)/step >= maxOverlap:
		return fmt.Errorf("with %v a tuple would be in more than %d windows; make it at least %v",
			step, maxOverlap, (length-1)/maxOverlap+1)
	}
	return nil
}

// formatVersion is the version of the stored keys, panes and buffered tuples.
const formatVersion = "v1"

// layout returns the text that is stored with the windows' state. It must not change for the same options.
func (o *Options[In, K]) layout() string {
	switch {
	case o.Count != 0:
		return fmt.Sprintf("%s: %d tuples every %d; %s", formatVersion, o.Count, o.Every, o.Layout)
	case o.Gap != 0:
		return fmt.Sprintf("%s: sessions with a gap of %v in %s; %s",
			formatVersion, o.Gap, timeName(o.ReadTime == nil), o.Layout)
	}
	return fmt.Sprintf("%s: %v every %v from %v%s in %s; %s", formatVersion, o.Size, o.Slide, o.origin(),
		calendarLayout(o.Zone, o.Months, o.Offset), timeName(o.ReadTime == nil), o.Layout)
}

func timeName(processing bool) string {
	if processing {
		return "processing time"
	}
	return "event time"
}

// checkAndKey validates a tuple and returns its key. Either function may be nil.
func checkAndKey[In any, K comparable](in In, check func(In) error, keyOf func(In) K) (key K, _ error) {
	if check != nil {
		if err := check(in); err != nil {
			return key, topology.Permanent(err)
		}
	}
	if keyOf != nil {
		key = keyOf(in)
	}
	return key, nil
}

func checkGrouping(e topology.Edge, keyed bool) error {
	switch {
	case e.Grouping == "global", keyed && e.Grouping == "fields":
		return nil
	case keyed:
		return fmt.Errorf("the stream from %q has the %s grouping, and needs the fields grouping on the key",
			e.From, e.Grouping)
	}
	return fmt.Errorf("without a key, the stream from %q needs the global grouping, not %s", e.From, e.Grouping)
}
