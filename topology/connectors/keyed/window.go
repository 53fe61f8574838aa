package keyed

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/calendar"
	"github.com/gale-stream/gale/topology/tuple"
	"github.com/gale-stream/gale/topology/window"
)

const windowHelp = `Aggregates the tuples of each key in tumbling, sliding or session windows.

It needs one of size, gap and count. A result has the key's fields, window_start and window_end unless the window
is a count, and the aggregates. Tuples that are too late for an event-time window go to the stream called late, or
else become dead letters. With emit_every or allowed_lateness, it updates its results.`

// WindowOptions are the options of [AddWindow].
type WindowOptions struct {
	By              []string      `yaml:"by" help:"The fields of the key. With none, the windows are of the whole stream."`
	Time            string        `yaml:"time" help:"The field or expression with the event time, or the word processing for the machine's clock. It is needed with size or gap. After another window, use window_end."`
	Size            time.Duration `yaml:"size" min:"1ms" calendar:"Weeks,Months" help:"The length of each window, such as 5m or 1d. Weeks, as in 1w, begin on Monday, and months, as in 3mo, on their first day."`
	Slide           time.Duration `yaml:"slide" min:"1ms" calendar:"SlideWeeks,SlideMonths" help:"How often a window begins. The default is size, which makes them tumble."`
	Zone            string        `yaml:"zone" help:"The time zone whose hours, days, weeks and months the windows follow, such as Europe/Paris. The default is UTC."`
	Offset          time.Duration `yaml:"offset" help:"Moves the windows, which otherwise begin at midnight on the first day of 1970."`
	Gap             time.Duration `yaml:"gap" min:"1ms" help:"Makes sessions, which end when a key has had no tuple for this long."`
	Count           int           `yaml:"count" min:"1" help:"Makes count windows, each of which has this many of a key's latest tuples."`
	Every           int           `yaml:"every" min:"1" help:"How many tuples arrive between two results of a count window. The default is count."`
	EmitEvery       time.Duration `yaml:"emit_every" min:"1ms" help:"Also emits the open windows that have changed, this often by the machine's clock."`
	AllowedLateness time.Duration `yaml:"allowed_lateness" min:"1ms" help:"Keeps a window for this much event time after it closes. A late tuple then corrects its result."`
	Late            string        `yaml:"late" default:"dead-letter" enum:"dead-letter,drop" help:"What happens to a late tuple if no bolt reads the late stream. Either way it is counted."`
	Aggregates      flux.Pairs    `yaml:"aggregates" shown:"" help:"The fields to compute, each with count, count(f), sum(f), min(f), max(f), mean(f), distinct(f), top(N, f), top(N, f, weight), first(f), last(f), first(f, order), last(f, order), approx_distinct(f) or approx_percentile(f, 95). A condition may follow, as in count where amount > 100. The default is {count: count}."`
	flux.TimeOptions

	// These are size and slide in weeks or months, as in window.Options.
	Weeks, Months, SlideWeeks, SlideMonths int
}

// processingTime is the value of the option time that selects processing time.
const processingTime = "processing"

// AddWindow adds a bolt that emits one tuple for each window of each key. window.Late gives its late tuples.
func AddWindow(
	b *topology.Builder, name string, options WindowOptions, inputs ...flux.Input,
) *topology.Component[tuple.Tuple] {
	flux.Complete(b, name, &options)
	reject := func(option string, err error) { b.Reject(name, option, err) }
	declared := flux.DeclaredFields(inputs)
	hasLength := options.Size+options.Gap != 0 || options.Weeks+options.Months != 0
	if options.Time == "" && options.Count == 0 && hasLength {
		reject("time", errNoTime)
	}
	w := &windower{reader: newReader(options.By, options.Time), timed: options.Count == 0}
	reject("time", w.findTime(options.ParseTimeOptions(reject), declared))
	zone, err := calendar.LoadZone(options.Zone)
	reject("zone", err)
	if options.TimeZone == "" && zone != nil && w.time != "" {
		w.zoneless = newZonelessCheck(options, declared)
	}

	fields := slices.Clone(options.By)
	if w.timed {
		fields = append(fields, "window_start", "window_end")
	}
	w.columns = parseColumns(options.Aggregates, declared, reject)
	for i := range w.columns {
		w.columns[i].eventTime = w.readTime()
		fields = append(fields, w.columns[i].name)
	}
	reject("aggregates", checkDistinct(fields))

	windowOptions := window.Options[tuple.Tuple, key]{
		Size:            options.Size,
		Slide:           options.Slide,
		Offset:          options.Offset,
		Gap:             options.Gap,
		Count:           options.Count,
		Every:           options.Every,
		Weeks:           options.Weeks,
		Months:          options.Months,
		SlideWeeks:      options.SlideWeeks,
		SlideMonths:     options.SlideMonths,
		Zone:            zone,
		EmitEvery:       options.EmitEvery,
		AllowedLateness: options.AllowedLateness,
		DropLate:        options.Late == "drop",
		Key:             w.by.checkedKey,
		ReadTime:        w.readTime(),
		Check:           w.check,
		Layout:          fmt.Sprintf("%s of %v", w.by.layout(), w.columns),
	}
	aggregate := w.aggregate()
	inputs = grouped(b, name, "by", options.By, inputs...)
	var c *topology.Component[tuple.Tuple]
	if options.EmitEvery == 0 && options.AllowedLateness == 0 {
		c = window.AddFunc(b, name, windowOptions, aggregate, w.emit, inputs...)
		c.Declare(fields...)
	} else {
		reject("aggregates", checkDistinct(append(fields, change.Field)))
		c = window.AddUpdatingFunc(b, name, windowOptions, aggregate, w.emitChange, inputs...)
		change.Declare(c.Stream, windowOptions.Updates(options.By, "window_start", "window_end"), fields...)
	}
	if w.time != "" {
		window.Late[tuple.Tuple](c).Declare(declared...)
	}
	return topology.OnQuery(c, w.query)
}

var errNoTime = errors.New("it is required: the field with the event time, or processing for the machine's clock")

// reader extracts the key and the event time from a tuple.
type reader struct {
	by keyFields
	// time is the field or expression with the event time. It is empty without event time.
	time  string
	times flux.TimeReader
}

func newReader(by []string, time string) reader {
	if time == processingTime {
		time = ""
	}
	return reader{by: by, time: time}
}

func (r *reader) findTime(format tuple.TimeFormat, declared []string) (err error) {
	if r.time != "" {
		r.times, err = flux.NewTimeReader(r.time, format, declared)
	}
	return err
}

// readTime returns nil without event time.
func (r reader) readTime() func(tuple.Tuple) (time.Time, error) {
	if r.time == "" {
		return nil
	}
	return r.times.Read
}

// windower is the aggregate of a window bolt: one cell for each column.
type windower struct {
	reader
	timed   bool
	columns []column
	// zoneless is nil unless the windows have a zone and the times have no time_zone.
	zoneless *zonelessCheck
	// scratch has values of the type *windowScratch.
	scratch sync.Pool
}

func (w *windower) check(t tuple.Tuple) error {
	if err := checkColumns(w.columns, t); err != nil {
		return err
	}
	if err := w.zoneless.checkDate(t, w.time, w.times); err != nil {
		return err
	}
	w.zoneless.sample(t, w.times)
	return w.by.check(t)
}

// aggregate leaves conditions and spilling out of windows that need neither.
func (w *windower) aggregate() window.Aggregate[tuple.Tuple, []cell] {
	add, listing := w.add, 0
	for _, c := range w.columns {
		if c.where != nil {
			add = w.addAccepted
		}
		if c.function == distinctOf || c.function == topOf {
			listing++
		}
	}
	aggregate := window.Aggregate[tuple.Tuple, []cell]{Add: add, Merge: w.merge}
	if listing > 0 {
		cellBytes := min(maxCellBytes, maxPaneBytes/listing)
		aggregate.NewStore = func() window.Store[tuple.Tuple, []cell] {
			return &spiller{windower: w, add: add, cellBytes: cellBytes}
		}
	}
	return aggregate
}

func (w *windower) addAccepted(cells *[]cell, t tuple.Tuple) {
	if *cells == nil {
		*cells = w.newCells()
	}
	for i := range w.columns {
		if c := &w.columns[i]; c.accepts(t) {
			c.addTuple(&(*cells)[i], t)
		}
	}
}

func (w *windower) add(cells *[]cell, t tuple.Tuple) {
	if *cells == nil {
		*cells = w.newCells()
	}
	for i := range w.columns {
		w.columns[i].addTuple(&(*cells)[i], t)
	}
}

func (w *windower) merge(cells *[]cell, from []cell) {
	if *cells == nil {
		*cells = w.newCells()
	}
	for i := range w.columns {
		w.columns[i].merge(&(*cells)[i], &from[i])
	}
}

func (w *windower) emit(r window.Result[key, []cell], out *emitter) {
	out.Emit(w.result(r, out))
	w.recycle(r.Value)
}

func (w *windower) emitChange(r change.Row[window.Result[key, []cell]], out *emitter) {
	out.Emit(change.Tuple(r.Kind, w.result(r.Value, out)))
}

func (w *windower) query(bolt window.Queryable[key, []cell], k key) (rows []tuple.Tuple, found bool) {
	open, found := bolt.OpenWindows(w.by.queried(k))
	for _, r := range open {
		rows = append(rows, w.row(r))
	}
	return rows, found
}

// result is like row, and also warns of what may be wrong with it.
func (w *windower) result(r window.Result[key, []cell], out *emitter) tuple.Tuple {
	w.zoneless.warn(out.Task())
	for i := range w.columns {
		if r.Value[i].TooMany {
			out.Task().Counter("overflowed_aggregates").Add(1)
			out.Task().Warn("an aggregate is null, because an earlier version of Gale dropped its window's values",
				"aggregate", w.columns[i].name)
		}
	}
	return w.row(r)
}
