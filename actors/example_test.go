package actors_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/gale-stream/gale/actors"
	"github.com/gale-stream/gale/topology"
)

type Line struct{ Text string }

type Word struct{ Word string }

type lines struct{ rest []string }

func (l *lines) Read() (Line, int, error) {
	if len(l.rest) == 0 {
		return Line{}, 0, topology.ErrFinished
	}
	line := Line{l.rest[0]}
	l.rest = l.rest[1:]
	return line, len(l.rest), nil
}

func split(in Line, out *topology.Emitter[Word]) error {
	for w := range strings.FieldsSeq(in.Text) {
		out.Emit(Word{w})
	}
	return nil
}

type tally map[string]int

func (t tally) Execute(in Word, _ *topology.Emitter[topology.None]) error {
	t[in.Word]++
	return nil
}

func (t tally) Finish(*topology.Emitter[topology.None]) error {
	for word, n := range t {
		fmt.Println(word, n)
	}
	return nil
}

func ExampleRun() {
	err := actors.Run(context.Background(), "wordcount", func(b *topology.Builder) {
		text := topology.AddSource(b, "lines", func() *lines { return &lines{[]string{"to be or", "not to be"}} })
		words := topology.AddFunc(b, "split", split, text.Shuffle()).Parallelism(2)
		topology.AddBolt(b, "count", func() tally { return tally{} }, words.Fields("Word")).Parallelism(4)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Unordered output:
	// be 2
	// not 1
	// or 1
	// to 2
}
