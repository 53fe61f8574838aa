package deadletter

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// This file makes a Store a Box.

// String implements [Box].
func (s Store) String() string { return s.dir }

// Page implements [Box].
func (s Store) Page(_ context.Context, f Filter, skip, limit int) (page []Letter, all Tally, err error) {
	wanted, size := f.matcher(), 0
	err = s.List(func(l Letter) bool {
		if !wanted(l.Spout, l.ID) {
			return true
		}
		all.count(l)
		if all.Total > skip && len(page) < limit && size < pageBytes {
			page, size = append(page, l), size+l.size()
		}
		return true
	})
	return page, all, err
}

// Requeue implements [Box].
func (s Store) Requeue(_ context.Context, f Filter) (all Tally, err error) {
	wanted := f.matcher()
	err = s.eachIdleFile(func(file *os.File, spout string, queued bool) error {
		var moving []Letter
		err := scan(file, spout, func(l Letter, _ []byte) bool {
			if wanted(spout, l.ID) {
				l.Queued = l.Replayable()
				all.count(l)
				if l.Queued && !queued {
					moving = append(moving, l)
				}
			}
			return true
		})
		if err != nil || len(moving) == 0 {
			return err
		}
		return s.carryOut(intent{Spout: spout, Name: fmt.Sprint(time.Now().UnixNano()), Queue: moving, Requeue: true}, 0)
	})
	if err != nil {
		return Tally{}, err
	}
	return all, nil
}

// Discard implements [Box].
func (s Store) Discard(_ context.Context, f Filter) (int, error) {
	wanted := f.matcher()
	return s.Remove(func(l Letter) bool { return wanted(l.Spout, l.ID) })
}

// Export implements [Box].
func (s Store) Export(_ context.Context, spouts []string) (parcels []Parcel, err error) {
	size := 0
	err = s.eachIdleFile(func(f *os.File, spout string, queued bool) error {
		if !queued || !slices.Contains(spouts, spout) || size >= pageBytes {
			return nil
		}
		lines, err := io.ReadAll(f)
		if err != nil {
			return err
		}
		size += len(lines)
		name := strings.TrimSuffix(filepath.Base(f.Name()), extension)
		letters := withQueued(fromLines(lines, spout), true)
		parcels = append(parcels, Parcel{Spout: spout, Name: name, Key: name + " " + digest(lines), Letters: letters})
		return nil
	})
	return parcels, err
}

// Import implements [Box]. The letters were stored once, so they are not refused for their size.
func (s Store) Import(_ context.Context, p Parcel) (err error) {
	in := intent{Spout: p.Spout, Name: digest([]byte(p.Key))}
	var others []Letter
	for i, l := range p.Letters {
		switch {
		case slices.Contains(p.Gone, i):
		case l.Queued:
			in.Queue = append(in.Queue, l)
		default:
			others = append(others, l)
		}
	}
	if in.Add, err = toLines(others); err != nil {
		return err
	}
	return s.once(in, math.MaxInt)
}

// Forget implements [Box].
func (s Store) Forget(_ context.Context, p Parcel) error {
	if !strings.HasPrefix(p.Name, p.Spout+queueMark) || filepath.Base(p.Name) != p.Name {
		return fmt.Errorf("%q is not a queued file of spout %q", p.Name, p.Spout)
	}
	return s.change(func() error {
		if err := os.Remove(s.Path(p.Name)); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}
