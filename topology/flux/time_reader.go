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

// TimeOptions configure how text is read as a time. A component embeds them in its options. In a file, a spout shares
// them with its event_time, and a bolt inherits those that it does not set if all its inputs agree.
type TimeOptions struct {
	TimeFormat string `yaml:"time_format" help:"How times are written, if that is not evident: as for strftime, such as %d/%m/%Y %H:%M, or else unix, unix_ms, unix_us, unix_ns or excel. Set on a spout or under its event_time, it also holds downstream."`
	TimeZone   string `yaml:"time_zone" help:"The zone of times that are written without one, such as Europe/Paris. The default is UTC. Set on a spout or under its event_time, it also holds downstream."`
}

type hasTimeOptions interface{ timeOptions() *TimeOptions }

func (o *TimeOptions) timeOptions() *TimeOptions { return o }

// ParseTimeOptions returns the format that the options describe, and passes an invalid option to reject.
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

// This is the range of years that package window accepts.
const firstYear, lastYear = 1800, 2199

func isInAcceptedYears(at time.Time) bool {
	const year2100 = 4_102_444_800
	if seconds := at.Unix(); seconds >= 0 && seconds < year2100 { // this saves working out the year
		return true
	}
	return at.Year() >= firstYear && at.Year() <= lastYear
}

// TimeReader finds the event time of tuples.
type TimeReader struct {
	source string
	format tuple.TimeFormat
	// If source is not a plain field name, either computed is its compiled form or compileErr says why it has none.
	computed   *expression.Expression
	compileErr error
}

var plainField = regexp.MustCompile(`^[\pL\pN_.@$-]*$`)

// NewTimeReader returns a reader for source, which is a field's name or an expression. If it could be either, such as
// Date/Time, the field wins in tuples that have it. declared lists the fields, or is nil if they are not known.
func NewTimeReader(source string, format tuple.TimeFormat, declared []string) (TimeReader, error) {
	r := TimeReader{source: source, format: format}
	err := spelling.CheckField(source, declared)
	if plainField.MatchString(source) || slices.Contains(declared, source) {
		return r, err
	}
	r.computed, r.compileErr = expression.Compile(source, expression.Options{Fields: declared})
	if r.computed == nil && err != nil {
		return r, r.explain(err)
	}
	return r, nil
}

func (r TimeReader) explain(missing error) error {
	if r.compileErr == nil {
		return missing
	}
	return fmt.Errorf("%w; nor is it an expression: %w", missing, r.compileErr)
}

// Read returns a tuple's time. For a field called window_end it returns the instant before, the last in that window.
func (r TimeReader) Read(t tuple.Tuple) (time.Time, error) {
	if at, ok := r.parsedIn(t); ok {
		return at, nil
	}
	value, err := r.valueIn(t)
	if err != nil {
		return time.Time{}, err
	}
	return r.timeOf(value)
}

// parsedIn returns a time that was parsed with the record.
func (r TimeReader) parsedIn(t tuple.Tuple) (_ time.Time, ok bool) {
	at, ok := r.format.Parsed(t, r.source)
	return at, ok && r.source != "window_end"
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
	if err == nil && !isInAcceptedYears(at) {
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

// These are the serial day numbers that spreadsheets give to the first days of 2000 and 2040.
const firstSerialDay, lastSerialDay = 36526, 51136

// readSmallNumber reads a CSV cell that counts seconds from an arbitrary start. A TimeFormat accepts such a small value
// as a number but not as text.
func (r TimeReader) readSmallNumber(text string) (time.Time, error) {
	seconds, _ := strconv.ParseFloat(text, 64)
	at, err := r.format.Read(seconds)
	if err == nil && seconds >= firstSerialDay && seconds < lastSerialDay {
		return at, errors.New("may be a spreadsheet's number of a day; " +
			"set time_format to excel, or to unix for seconds")
	}
	return at, err
}

// EventTime reads a field as a [TimeReader] with no format does.
func EventTime(t tuple.Tuple, field string) (time.Time, error) {
	return TimeReader{source: field}.Read(t)
}
