package flux

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/expression"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/tuple"
)

// TimeOptions say how text is read as a time. A component embeds them in its options. In a file, a spout shares them
// with its event_time, and a bolt that sets neither has those that all its inputs have.
type TimeOptions struct {
	TimeFormat string `yaml:"time_format" help:"How times are written, if that is not evident: as for strftime, such as %d/%m/%Y %H:%M, or else unix, unix_ms, unix_us, unix_ns or excel. Set on a spout or under its event_time, it also holds downstream."`
	TimeZone   string `yaml:"time_zone" help:"The zone of times that are written without one, such as Europe/Paris. The default is UTC. Set on a spout or under its event_time, it also holds downstream."`
}

type hasTimeOptions interface{ timeOptions() *TimeOptions }

func (o *TimeOptions) timeOptions() *TimeOptions { return o }

// ParseTimeOptions returns the format that the options stand for, and rejects those that are wrong.
func (o TimeOptions) ParseTimeOptions(reject func(option string, err error)) tuple.TimeFormat {
	if _, err := tuple.NewTimeFormat(o.TimeFormat, ""); err != nil {
		reject("time_format", err)
		return tuple.TimeFormat{}
	}
	format, err := tuple.NewTimeFormat(o.TimeFormat, o.TimeZone)
	if err != nil {
		reject("time_zone", err)
	}
	return format
}

// The years are those that windows take.
const firstYear, lastYear = 1800, 2199

// TimeReader finds the event time of tuples.
type TimeReader struct {
	source string
	format tuple.TimeFormat
	// computed is set if the source may be an expression, and notComputed if it only looks like one.
	computed    *expression.Expression
	notComputed error
}

var plainField = regexp.MustCompile(`^[\pL\pN_.@$-]*$`)

// NewTimeReader takes the name of a field, or an expression. A field whose name reads as an expression, such as
// Date/Time, wins in the tuples that have it. Declared is nil unless the fields are known.
func NewTimeReader(source string, format tuple.TimeFormat, declared []string) (TimeReader, error) {
	r := TimeReader{source: source, format: format}
	err := spelling.CheckField(source, declared)
	if plainField.MatchString(source) || slices.Contains(declared, source) {
		return r, err
	}
	r.computed, r.notComputed = expression.Compile(source, expression.Options{Fields: declared})
	if r.computed == nil && err != nil {
		return r, r.explain(err)
	}
	return r, nil
}

func (r TimeReader) explain(missing error) error {
	if r.notComputed == nil {
		return missing
	}
	return fmt.Errorf("%w; nor is it an expression: %w", missing, r.notComputed)
}

// Read returns a tuple's time. A field called window_end gives the instant before it, the last in that window.
func (r TimeReader) Read(t tuple.Tuple) (time.Time, error) {
	value, err := r.valueIn(t)
	if err != nil {
		return time.Time{}, err
	}
	return r.timeOf(value)
}

// valueIn returns the field or the result of the expression, before it is read as a time.
func (r TimeReader) valueIn(t tuple.Tuple) (any, error) {
	if value, ok := t.Lookup(r.source); ok {
		return value, nil
	}
	if r.computed != nil {
		return r.computed.Eval(t)
	}
	_, err := t.Need(r.source)
	return nil, r.explain(err)
}

func (r TimeReader) timeOf(value any) (time.Time, error) {
	at, err := r.format.Read(value)
	if text, isText := value.(string); err != nil && isText && smallNumber.MatchString(text) {
		at, err = r.readSmallNumber(strings.TrimSpace(text))
	}
	if err == nil && (at.Year() < firstYear || at.Year() > lastYear) {
		err = fmt.Errorf("is not a time in the years %d to %d", firstYear, lastYear)
	}
	if err != nil {
		return time.Time{}, fmt.Errorf("field %q is %.40q, which %w", r.source, tuple.Text(value), err)
	}
	if r.source == "window_end" {
		at = at.Add(-time.Nanosecond)
	}
	return at, nil
}

var smallNumber = regexp.MustCompile(`^ *\d{1,7}(\.\d*)? *$`)

// Spreadsheets give these numbers to the first days of 2000 and 2040.
const firstSerialDay, lastSerialDay = 36526, 51136

// readSmallNumber is for a CSV cell with seconds from some start, which a format takes only as a number.
func (r TimeReader) readSmallNumber(text string) (time.Time, error) {
	seconds, _ := strconv.ParseFloat(text, 64)
	at, err := r.format.Read(seconds)
	if err == nil && seconds >= firstSerialDay && seconds < lastSerialDay {
		return at, errors.New("may be a spreadsheet's number of a day; set time_format to excel, or to unix for seconds")
	}
	return at, err
}

// EventTime reads a field as a [TimeReader] with no format does.
func EventTime(t tuple.Tuple, field string) (time.Time, error) {
	return TimeReader{source: field}.Read(t)
}
