package web

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
)

// This file collects the results that respond bolts send for a request's records.

// resultOverhead is the memory that a result takes besides its text.
const resultOverhead = 32

// result is what a respond bolt sends. A plain one travels as its JSON. A change begins with one of the bytes below,
// which no JSON does, and then has its row and its JSON.
type result struct {
	// value is empty if the result only takes a row back.
	value json.RawMessage
	// row is zero for a plain result.
	row rowID
	// replaces is set if an earlier result with the same row is taken back.
	replaces bool
}

// rowID is a hash of what identifies a row of an updating stream.
type rowID = [16]byte

const (
	addingChange byte = iota
	replacingChange
)

func (r result) encodeChange() []byte {
	kind := addingChange
	if r.replaces {
		kind = replacingChange
	}
	return slices.Concat([]byte{kind}, r.row[:], r.value)
}

func decodeResult(data []byte) result {
	const header = 1 + len(rowID{})
	if len(data) < header || data[0] > replacingChange {
		return result{value: data}
	}
	return result{value: data[header:], row: rowID(data[1:header]), replaces: data[0] == replacingChange}
}

// keptResult has a result's number in the order of arrival.
type keptResult struct {
	number int
	value  json.RawMessage
}

// recordResults has the results of one record's current try.
type recordResults struct {
	byRow   map[rowID][]keptResult
	arrived int
	// bytes is their part of the request's reservation.
	bytes int64
	// overflowed is set if one did not fit, after which no more are kept.
	overflowed bool
}

// clearResults drops a record's results, unless the record is done.
func (b *inbox) clearResults(p position) {
	s := p.request
	if s.completed[p.index] {
		return
	}
	if s.results == nil {
		s.results = make([]recordResults, len(s.completed))
	}
	r := &s.results[p.index]
	b.release(0, r.bytes)
	s.resultBytes -= r.bytes
	*r = recordResults{}
}

// addResult keeps a result if the request's results stay within limit, and the inbox has room.
func (b *inbox) addResult(p position, in result, limit int64) {
	s := p.request
	if s.completed[p.index] || s.results[p.index].overflowed {
		return
	}
	r := &s.results[p.index]
	b.mu.Lock()
	defer b.mu.Unlock()
	reserve := func(size int64) {
		b.freeBytes -= size
		s.resultBytes += size
		r.bytes += size
	}

	if kept := r.byRow[in.row]; in.replaces && len(kept) > 0 {
		reserve(-int64(len(kept[0].value)) - resultOverhead)
		r.byRow[in.row] = kept[1:]
		if len(kept) == 1 {
			delete(r.byRow, in.row)
		}
	}
	switch size := int64(len(in.value)) + resultOverhead; {
	case len(in.value) == 0:
	case s.resultBytes+size > limit || size > b.freeBytes:
		r.overflowed = true
	default:
		reserve(size)
		if r.byRow == nil {
			r.byRow = map[rowID][]keptResult{}
		}
		r.byRow[in.row] = append(r.byRow[in.row], keptResult{r.arrived, in.value})
		r.arrived++
	}
}

// values returns the results in the order of their arrival.
func (r *recordResults) values() (values []json.RawMessage) {
	kept := slices.Concat(slices.Collect(maps.Values(r.byRow))...)
	slices.SortFunc(kept, func(a, b keptResult) int { return a.number - b.number })
	for _, k := range kept {
		values = append(values, k.value)
	}
	return values
}

// addResultsTo puts all of a finished request's results in its reply, or else none.
func (s *submission) addResultsTo(a *reply) {
	if s.early {
		a.Committed = new(false)
	}
	a.Results = []json.RawMessage{}
	for _, r := range s.results {
		a.Results = append(a.Results, r.values()...)
		if r.overflowed {
			a.Results = nil
			a.status = http.StatusInsufficientStorage
			a.Error = "the records were processed, but their results exceed max_body_bytes or the rest of max_bytes"
			return
		}
	}
}
