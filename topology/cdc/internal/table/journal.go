package table

import (
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// The journal is short, since whoever falls behind it can take whole deltas. That costs about what each fold of them does,
// so it is over before the journal has moved on again.
const (
	journalEntries = 32
	journalAge     = 10 * time.Minute
)

// extend merges changes into a delta, and keeps them in the journal if the table has one.
func (d *draft) extend(delta *lake.State, changes []fold.Blocks) (err error) {
	if !d.Journaled {
		d.Journal, d.JournalAfter = nil, d.next()
		delta.Run, err = d.merge(delta.Truncate, append(changes, d.blocks(delta.Run))...)
		return err
	}
	own, err := d.merge(delta.Truncate, changes...)
	if err != nil {
		return err
	}
	d.Journal = append(d.Journal, lake.Entry{Run: own, Version: d.next(), Written: time.Now().UTC().Truncate(time.Second), Before: d.Highest,
		Tombstone: d.Tombstone})
	if d.trimJournal(); delta.Run.Parts == 0 {
		delta.Run = own
		return nil
	}
	delta.Run, err = d.merge(delta.Truncate, d.blocks(own), d.blocks(delta.Run))
	return err
}

func (d *draft) trimJournal() {
	for len(d.Journal) > journalEntries || len(d.Journal) > 0 && time.Since(d.Journal[0].Written) > journalAge {
		d.JournalAfter, d.Journal = d.Journal[0].Version, d.Journal[1:]
	}
}
