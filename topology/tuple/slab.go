package tuple

import (
	"slices"
	"unsafe"

	"github.com/gale-stream/gale/topology/internal/boxed"
)

// A slab's memory is for this much text, or this many records. That bounds what one partial tuple keeps alive.
const (
	slabBytes   = 24 << 10
	slabRecords = 128
)

// Slab builds partial tuples, with a few allocations for many records in place of several for each. It is not for
// users. The zero Slab is ready for use by one goroutine.
type Slab struct {
	// These are always replaced together. Otherwise each could point into the next, and keep all of them alive.
	text     []byte
	records  []undecoded
	fields   []Field
	strings  boxed.Strings
	integers boxed.Integers

	// inPlace is set if the records keep the text that Begin is given, and text is not used.
	inPlace bool
	// textBytes counts the text of the records, up to textLimit.
	textBytes, textLimit int

	// start is the index in fields of the current record's hidden field.
	start int
	// current counts the values of the current record. The next allocation is sized by those of the previous one.
	current, previous valueCounts
}

type valueCounts struct{ fields, strings, integers int }

// Begin starts a record, and returns its text, from which to cut the strings. It abandons any record that has not
// ended.
func (s *Slab) Begin(projection *Projection, text []byte) string {
	if len(text) > s.textLimit-s.textBytes || len(s.records) == cap(s.records) ||
		s.previous.fields > cap(s.fields)-len(s.fields) {
		s.allocate(len(text))
	}
	if !s.inPlace {
		s.text = append(s.text, text...)
		text = s.text[s.textBytes:]
	}
	s.textBytes += len(text)
	kept := unsafe.String(unsafe.SliceData(text), len(text)) //nolint:gosec // it never changes

	s.records = s.records[:len(s.records)+1]
	u := &s.records[len(s.records)-1]
	u.text, u.projection = kept, projection
	s.start = len(s.fields)
	s.current = valueCounts{}
	s.Add(hiddenField, u)
	return kept
}

// allocate makes room for a record, and for more like the previous ones.
func (s *Slab) allocate(recordBytes int) {
	meanBytes := (s.textBytes+recordBytes)/(len(s.records)+1) + 1
	records := min(max(slabBytes/meanBytes, 1), slabRecords)
	s.textBytes, s.textLimit = 0, max(records*meanBytes, recordBytes)
	if !s.inPlace {
		s.text = make([]byte, 0, s.textLimit)
	}
	s.records = make([]undecoded, 0, records)
	s.fields = make([]Field, 0, records*s.previous.fields)
	s.strings = make(boxed.Strings, 0, records*s.previous.strings)
	s.integers = make(boxed.Integers, 0, records*s.previous.integers)
}

// Add adds a field to the record.
func (s *Slab) Add(name string, value any) { s.fields = append(s.fields, Field{name, value}) }

// AddString is like Add, but does not allocate.
func (s *Slab) AddString(name, value string) {
	s.current.strings++
	s.Add(name, s.strings.Box(value))
	if u := &s.records[len(s.records)-1]; u.projection != nil && name == u.projection.timeField {
		u.nanos = nanosOfUTC(value)
	}
}

// AddInteger is like Add, but does not allocate.
func (s *Slab) AddInteger(name string, value int64) {
	s.current.integers++
	s.Add(name, s.integers.Box(value))
}

// End returns the record.
func (s *Slab) End() Tuple {
	t := Tuple(s.fields[s.start:len(s.fields):len(s.fields)])
	u := &s.records[len(s.records)-1]
	u.first, u.length = &t[0], int32(len(t))
	s.current.fields = len(t)
	s.previous = s.current
	return t
}

// Derive returns a partial tuple with the given fields, whose values may come from the partial tuple from. Unlike
// [Tuple.Detach] it copies none of them. A Slab that derives tuples must build no others.
func (s *Slab) Derive(from, fields Tuple) Tuple {
	if u := from.undecoded(); u != nil && len(u.text) > maxSharedBytes {
		// One short value keeps the long record alive. So the queues must count that, and no neighbour may keep it too.
		return slices.Concat(Tuple{{hiddenField, &undecoded{text: u.text, isDerived: true}}}, fields)
	}

	size := 1 + len(fields)
	if size > cap(s.fields)-len(s.fields) {
		s.fields = make([]Field, 0, size*slabRecords)
	}
	start := len(s.fields)
	s.fields = append(append(s.fields, Field{hiddenField, fromShortRecord}), fields...)
	return slices.Clip(s.fields[start:])
}
