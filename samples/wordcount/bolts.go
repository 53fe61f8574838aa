package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/gale-stream/gale/topology"
)

// Passage is a stretch of text that cuts no word.
type Passage struct{ Text string }

// Word is one occurrence of a word, lower-cased.
type Word struct{ Word string }

// Count is a word's total.
type Count struct {
	Word string
	N    int64
}

func separates(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !unicode.IsMark(r) }

func split(in Passage, out *topology.Emitter[Word]) error {
	for w := range strings.FieldsFuncSeq(in.Text, separates) {
		out.Emit(Word{strings.ToLower(w)})
	}
	return nil
}

type tally map[string]*int64

func (t tally) Execute(in Word, _ *topology.Emitter[Count]) error {
	n := t[in.Word]
	if n == nil {
		n = new(int64)
		t[strings.Clone(in.Word)] = n // a substring would keep its whole passage alive
	}
	*n++
	return nil
}

func (t tally) Finish(out *topology.Emitter[Count]) error {
	for word, n := range t {
		out.Emit(Count{word, *n})
	}
	return nil
}

// ranking prints the totals once all of them have come.
type ranking struct {
	top    uint
	w      io.Writer
	counts []Count
}

func (r *ranking) Execute(in Count, _ *topology.Emitter[topology.None]) error {
	r.counts = append(r.counts, in)
	return nil
}

func (r *ranking) Finish(*topology.Emitter[topology.None]) error {
	slices.SortFunc(r.counts, func(a, b Count) int { return cmp.Or(cmp.Compare(b.N, a.N), strings.Compare(a.Word, b.Word)) })
	if r.top > 0 && r.top < uint(len(r.counts)) {
		r.counts = r.counts[:r.top]
	}
	w := bufio.NewWriter(r.w)
	for _, c := range r.counts {
		fmt.Fprintf(w, "%s\t%d\n", c.Word, c.N)
	}
	return w.Flush()
}
