package deadletter

import (
	"context"
	"errors"
	"slices"
	"time"
)

// ErrFull says that a spout's letters have reached their size limit.
var ErrFull = errors.New("it is full")

const (
	// A batch is the unit in which letters are queued and moved. It ends at batchLetters, or once it has batchBytes.
	batchLetters = 1000
	batchBytes   = 4 << 20
	// pageBytes is about the most that one page or one export carries.
	pageBytes = 8 << 20
)

// Box is what commands can do to a topology's letters, whether they are in a [Store] or in an [Archive].
// Every method is safe to repeat, to interrupt, and to call from several processes at once.
type Box interface {
	// String says where the letters are.
	String() string
	// Page returns up to limit of the letters that match, after the first skip, and counts them all.
	Page(ctx context.Context, f Filter, skip, limit int) ([]Letter, Tally, error)
	// Requeue queues the letters that match and have a record, and counts all that match as they then are.
	Requeue(ctx context.Context, f Filter) (Tally, error)
	// Discard deletes the letters that match, and counts them.
	Discard(ctx context.Context, f Filter) (int, error)
	Mover
}

// Mover is the part of a [Box] that [Move] needs.
type Mover interface {
	// Export returns some of the batches in which these spouts have queued letters, or none if there are no more.
	Export(ctx context.Context, spouts []string) ([]Parcel, error)
	// Import stores a parcel from another box, unless it has done so before.
	Import(ctx context.Context, p Parcel) error
	// Forget deletes a parcel that was exported, once another box has imported it. It does not need the letters.
	Forget(ctx context.Context, p Parcel) error
}

// Filter picks letters. The zero filter picks all.
type Filter struct {
	// Spouts picks those of all spouts if it is nil.
	Spouts, ExceptSpouts []string
	IDs                  []string
}

func (f Filter) hasSpout(spout string) bool {
	return (f.Spouts == nil || slices.Contains(f.Spouts, spout)) && !slices.Contains(f.ExceptSpouts, spout)
}

func (f Filter) matcher() func(spout, id string) bool {
	ids := map[string]bool{}
	for _, id := range f.IDs {
		ids[id] = true
	}
	return func(spout, id string) bool { return f.hasSpout(spout) && (len(ids) == 0 || ids[id]) }
}

// Tally counts letters.
type Tally struct {
	// Replayable counts those that have a record, and Queued those of them that wait for their spouts.
	Total, Replayable, Queued int
	// Oldest is about when the first of them was made.
	Oldest time.Time
}

func (t *Tally) add(other Tally) {
	if other.Total > 0 && (t.Total == 0 || other.Oldest.Before(t.Oldest)) {
		t.Oldest = other.Oldest
	}
	t.Total += other.Total
	t.Replayable += other.Replayable
	t.Queued += other.Queued
}

func (t *Tally) count(l Letter) {
	one := Tally{Total: 1, Oldest: l.Time}
	if l.Replayable() {
		one.Replayable = 1
	}
	if l.Queued {
		one.Queued = 1
	}
	t.add(one)
}

// Parcel is a batch of letters on its way from one box to another.
type Parcel struct {
	Spout string `json:"spout"`
	// Name is the batch's name in the box that it comes from. Key is the same for each export of it, and for no other.
	Name string `json:"name"`
	Key  string `json:"key"`
	// Letters has the whole batch, and Gone the indexes of those that were replayed or discarded.
	Letters []Letter `json:"letters,omitempty"`
	Gone    []int    `json:"gone,omitempty"`
}

// Queued counts the parcel's letters that wait for their spout.
func (p Parcel) Queued() (count int) {
	for _, l := range p.Letters {
		if l.Queued {
			count++
		}
	}
	return count
}

// Move takes the queued letters of some spouts from one box to another, and counts them.
// Letters that are in the same batch go with them. However often it is interrupted or repeated, each arrives once.
func Move(ctx context.Context, from, to Mover, spouts []string) (moved int, err error) {
	for {
		parcels, err := from.Export(ctx, spouts)
		if err != nil || len(parcels) == 0 {
			return moved, err
		}
		for _, p := range parcels {
			if err := to.Import(ctx, p); err != nil {
				return moved, err
			}
			moved += p.Queued()
			if err := from.Forget(ctx, Parcel{Spout: p.Spout, Name: p.Name}); err != nil {
				return moved, err
			}
		}
	}
}

// batches cuts letters into batches.
func batches(letters []Letter) (cut [][]Letter) {
	start, size := 0, 0
	for i := range letters {
		size += letters[i].size()
		if end := i + 1; end == len(letters) || end-start == batchLetters || size >= batchBytes {
			cut, start, size = append(cut, letters[start:end]), end, 0
		}
	}
	return cut
}
