package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"syscall"
	"testing"
	"testing/synctest"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/internal/objects"
)

var sinkPlan = &driver.Plan{
	Name:       "test",
	Components: []*driver.Component{{State: []*wirepb.Part{{Component: "c", Name: "p", Kind: wirepb.Part_STAGED}}}},
}

func mustClaim(t *testing.T, s *Store, holder *wirepb.Holder) *Writer {
	t.Helper()
	w, err := s.Claim(t.Context(), sinkPlan, holder)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// commitBlob makes a checkpoint of one new blob.
func commitBlob(ctx context.Context, w *Writer) error {
	blob, err := w.store.WriteBlob(ctx, w.last.Number+1, bytes.Repeat([]byte{1}, inlineBytes+1))
	if err == nil {
		_, err = w.Commit(ctx, []*wirepb.Part{{
			Component: "c",
			Name:      "p",
			Kind:      wirepb.Part_STAGED,
			Shares:    []*wirepb.Share{{Blobs: []*wirepb.Blob{blob}}},
		}}, false)
	}
	return errors.Join(err, w.Sweep(ctx))
}

func TestASupersededWriterCannotCommitHoweverLongItSlept(t *testing.T) {
	for _, commits := range []int{0, 1, 10} {
		s, _ := Open(t.TempDir(), config.Defaults())
		old := mustClaim(t, s, &wirepb.Holder{Run: "a", Epoch: 1})
		successor := mustClaim(t, s, &wirepb.Holder{Run: "a", Epoch: 2})
		for range commits {
			if err := commitBlob(t.Context(), successor); err != nil {
				t.Fatal(err)
			}
		}
		_, again := s.Claim(t.Context(), sinkPlan, &wirepb.Holder{Run: "a", Epoch: 1, Incarnation: 9})
		for _, err := range []error{old.CheckOwnership(t.Context()), commitBlob(t.Context(), old), again} {
			if !errors.Is(err, errFenced) {
				t.Errorf("after %d commits: %v", commits, err)
			}
		}
		if err := errors.Join(successor.CheckOwnership(t.Context()), commitBlob(t.Context(), successor)); err != nil {
			t.Errorf("after %d commits, the successor: %v", commits, err)
		}
	}
}

func TestARunThatLostTheStoreCannotTakeItBack(t *testing.T) {
	s, _ := Open("", config.Defaults())
	mustClaim(t, s, &wirepb.Holder{Run: "a"})
	mustClaim(t, s, &wirepb.Holder{Run: "b"})
	if _, err := s.Claim(t.Context(), sinkPlan, &wirepb.Holder{Run: "a", Epoch: 5}); !errors.Is(err, errFenced) {
		t.Error(err)
	}
}

func TestOnlyWhatTheKeptCheckpointsNeedStays(t *testing.T) {
	s, _ := Open(t.TempDir(), config.Defaults())
	for _, run := range []string{"a", "b"} {
		w := mustClaim(t, s, &wirepb.Holder{Run: run})
		for range 5 {
			if err := commitBlob(t.Context(), w); err != nil {
				t.Fatal(err)
			}
		}
		if run == "a" { // it dies halfway through a checkpoint
			_, _ = s.WriteBlob(t.Context(), w.last.Number+1, make([]byte, inlineBytes+1))
		}
	}
	numbers, _ := s.Numbers(t.Context())
	if blobs, _ := s.list(t.Context(), blobPrefix); len(numbers) != 3 || len(blobs) != 3 {
		t.Errorf("checkpoints %v and %d blobs", numbers, len(blobs))
	}
}

// flakyStore fails two writes in three, one of them after applying it.
type flakyStore struct {
	objects.Store
	writes int
}

func (u *flakyStore) Put(ctx context.Context, key string, data []byte, replace bool) error {
	u.writes++
	if u.writes%3 == 1 {
		return syscall.ENOSPC
	}
	if err := u.Store.Put(ctx, key, data, replace); u.writes%3 == 0 {
		return err
	}
	return context.DeadlineExceeded
}

func TestAWriteWhoseResponseWasLostDoesNotFenceItsWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := Open("", config.Defaults())
		s.objects = &flakyStore{Store: s.objects}
		outages := 0
		w := mustClaim(t, s.WithRetry(func(error) { outages++ }), &wirepb.Holder{Run: "a"})
		if err := commitBlob(t.Context(), w); err != nil || outages != 6 || w.Last().Number != 2 {
			t.Errorf("checkpoint %d after %d outages: %v", w.Last().Number, outages, err)
		}
	})
}

func TestALaterFormatIsRefused(t *testing.T) {
	s, _ := Open("", config.Defaults())
	if err := s.create(t.Context(), &wirepb.Manifest{Version: diskVersion + 1, Number: 1}); err != nil {
		t.Fatal(err)
	}
	if _, err := s.latest(t.Context()); err == nil || !bytes.Contains([]byte(err.Error()), []byte("has version 3")) {
		t.Error(err)
	}
}
