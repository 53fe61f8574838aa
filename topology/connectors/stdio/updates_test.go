package stdio_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/connectors/stdio"
	"github.com/gale-stream/gale/topology/connectors/testdata/updatetest"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(data)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func TestChangesAreWrittenOnce(t *testing.T) {
	var out lockedText
	updatetest.Run(t, updatetest.Sink{
		AddTuples: func(b *topology.Builder, in flux.Input) {
			stdio.AddBolt(b, "out", stdio.BoltOptions{Writer: &out}, in).Parallelism(2)
		},
		Read:           func() []tuple.Tuple { return updatetest.Parse(t, out.String()) },
		CannotRemember: true,
	})
}

// unsteadySink has an outage, fails half a batch and panics, each after it has written some batches.
type unsteadySink struct {
	out   lockedText
	calls int
}

func (s *unsteadySink) Write(_ context.Context, rows []change.Row[updatetest.Count]) error {
	failed := topology.RecordErrors{}
	s.calls++
	switch s.calls {
	case 2:
		return errors.New("the server is down")
	case 4:
		for i := len(rows) / 2; i < len(rows); i++ {
			failed[i] = errors.New("the server is busy")
		}
	case 7:
		panic("a bug")
	}
	for _, row := range rows[:len(rows)-len(failed)] {
		if err := json.NewEncoder(&s.out).Encode(row); err != nil {
			return err
		}
	}
	return failed
}

func TestASinkWithoutACommitterContinuesItsChangesWhereItFailed(t *testing.T) {
	sink := new(unsteadySink)
	updatetest.Run(t, updatetest.Sink{
		AddRows: func(b *topology.Builder, in topology.Input[change.Row[updatetest.Count]]) {
			topology.AddSink(b, "out", func() *unsteadySink { return sink }, in)
		},
		Read:           func() []tuple.Tuple { return updatetest.Parse(t, sink.out.String()) },
		CannotRemember: true,
	})
}
