package cdc

import (
	"io/fs"
	"testing"
	"time"

	"github.com/gale-stream/gale/topology/cdc/progress"
)

// The keepers here have no recent error, as is so between two slow tries, or long after a problem was first reported.

func TestASourceFailsUntilItsRetryOutlastsTheLastTry(t *testing.T) {
	for lasted, want := range map[time.Duration]string{10 * time.Second: progress.Failing, time.Hour: progress.Reading} {
		k := &keeper{spout: &sourceSpout{}, shown: progress.Source{State: progress.Reading}}
		if k.doubt(lasted); k.report().State != want {
			t.Errorf("after a try of %v it is %s", lasted, k.report().State)
		}
	}
}

func TestASourceFailsForAsLongAsItsFileIsMissing(t *testing.T) {
	k := &keeper{spout: &sourceSpout{}}
	f := &fileReader{reading: reading{pipeline: &Pipeline{Once: true}}, out: &outlet{keeper: k}}
	f.show([]error{fs.ErrNotExist})
	missing := k.report().State
	if f.show(nil); missing != progress.Failing || k.report().State != progress.Reading {
		t.Errorf("it is %s, and once mended %s", missing, k.report().State)
	}
}
