package checkpoint

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/objects"
)

// supersededKept is how many runs are remembered to have lost the store.
const supersededKept = 32

// errFenced says that the store now belongs to another process.
var errFenced = errors.New("another run has taken over the state")

// Writer commits checkpoints until another process claims the store. It is for one goroutine.
type Writer struct {
	store *Store
	last  *wirepb.Manifest
	sweeper
}

// Claim takes the store over by copying the latest checkpoint to the next number, which
// its last writer then finds taken. A plan that does not fit the state is refused first.
func (s *Store) Claim(ctx context.Context, plan *driver.Plan, holder *wirepb.Holder) (*Writer, error) {
	for range races {
		last, err := s.latest(ctx)
		if err != nil {
			return nil, err
		}
		next, err := s.successor(last, plan, holder)
		if err != nil {
			return nil, err
		}
		w := &Writer{store: s, last: last, sweeper: sweeper{store: s}}
		switch err := w.append(ctx, next); {
		case err == nil:
			return w, nil
		case !errors.Is(err, errFenced):
			return nil, err
		}
	}
	return nil, fmt.Errorf("%s cannot be claimed, because another run keeps writing to it", s)
}

func (s *Store) successor(last *wirepb.Manifest, plan *driver.Plan, holder *wirepb.Holder) (*wirepb.Manifest, error) {
	if last == nil {
		return &wirepb.Manifest{StateId: strings.ToLower(rand.Text()[:16]), Topology: plan.Name, Holder: holder}, nil
	}
	life := func(h *wirepb.Holder) driver.Life {
		return driver.Life{Epoch: h.GetEpoch(), Incarnation: h.GetIncarnation()}
	}
	next, before := proto.CloneOf(last), last.Holder.GetRun()
	if slices.Contains(last.SupersededRuns, holder.Run) || before == holder.Run && life(last.Holder).Supersedes(life(holder)) {
		return nil, s.fenced()
	}
	if next.Holder = holder; before != holder.Run && before != "" {
		next.SupersededRuns = append(next.SupersededRuns[max(len(next.SupersededRuns)+1-supersededKept, 0):], before)
	}
	dateStaged(next)
	var err error
	next.Parts, err = s.fit(next, plan)
	return next, err
}

func (s *Store) fenced() error { return fmt.Errorf("%w in %s, so this one stops", errFenced, s) }

// Last returns the latest checkpoint, which must not be changed.
func (w *Writer) Last() *wirepb.Manifest { return w.last }

// Commit makes the next checkpoint of parts whose blobs are written. If nothing has changed, the last one stands.
func (w *Writer) Commit(ctx context.Context, parts []*wirepb.Part, finished bool) (written bool, err error) {
	last := w.last
	if finished == last.Finished && slices.EqualFunc(parts, last.Parts, func(a, b *wirepb.Part) bool { return proto.Equal(a, b) }) {
		return false, nil
	}
	return true, w.append(ctx, &wirepb.Manifest{
		StateId: last.StateId, Topology: last.Topology, Holder: last.Holder, SupersededRuns: last.SupersededRuns,
		Finished: finished, Parts: parts,
	})
}

// Confirm returns an error if another process has claimed the store since the last commit.
func (w *Writer) Confirm(ctx context.Context) error {
	_, err := w.store.get(ctx, manifestKey(w.last.Number+1))
	switch {
	case err == nil:
		return w.store.fenced()
	case !errors.Is(err, objects.ErrNotFound):
		return err
	}
	return w.checkLastIsThere(ctx)
}

func (w *Writer) append(ctx context.Context, m *wirepb.Manifest) error {
	m.Version, m.Number, m.Time = version, w.last.GetNumber()+1, time.Now().UnixMilli()
	err := w.store.create(ctx, m)
	if errors.Is(err, objects.ErrExists) {
		return w.store.fenced()
	}
	if err == nil {
		err = w.checkLastIsThere(ctx)
	}
	if err == nil {
		w.last = m
		w.note(m)
	}
	return err
}

// checkLastIsThere tells a number that was never taken from one that a successor has taken and
// since removed: manifests are removed oldest first, so in that case the one before is gone too.
func (w *Writer) checkLastIsThere(ctx context.Context) error {
	if w.last == nil {
		numbers, err := w.store.Numbers(ctx)
		if err == nil && !slices.Equal(numbers, []uint64{1}) {
			return w.store.fenced()
		}
		return err
	}
	there, err := w.store.manifest(ctx, w.last.Number)
	if errors.Is(err, objects.ErrNotFound) || err == nil && !proto.Equal(there, w.last) {
		return fmt.Errorf("%w, or checkpoint %d was removed", w.store.fenced(), w.last.Number)
	}
	if errors.Is(err, ErrDamaged) { // it is there, and the next one does not need it
		return nil
	}
	return err
}
