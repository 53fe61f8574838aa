package deadletter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/internal/objects"
)

// Place says where an [Archive] is: in a folder, or at s3://bucket/prefix.
type Place struct {
	URL      string `json:"url"`
	Endpoint string `json:"endpoint,omitempty"`
	Region   string `json:"region,omitempty"`
}

// PlaceOf returns the place that a topology's settings give its letters, which is the zero Place if they give none.
func PlaceOf(topology string, c config.Config, checkpointed bool) Place {
	const variable = "{topology}"
	var url string
	switch {
	case strings.Contains(c.DeadLetterURL, variable):
		url = strings.TrimRight(c.DeadLetterURL, "/")
	case c.DeadLetterURL != "": // a node's setting may serve many topologies
		url = strings.TrimRight(c.DeadLetterURL, "/") + "/" + variable
	case checkpointed && c.StateURL != "" && (c.StateShared || !isFolder(c.StateURL)):
		url = strings.TrimRight(c.StateURL, "/") + "/dead-letters"
	default:
		return Place{}
	}
	url = strings.ReplaceAll(url, variable, topology)
	if !isFolder(url) {
		return Place{url, c.StateEndpoint, c.StateRegion}
	}
	if absolute, err := filepath.Abs(url); err == nil {
		url = absolute
	}
	return Place{URL: url}
}

func isFolder(url string) bool { return !strings.Contains(url, "://") }

// Archive returns the archive at the place. It touches nothing until it is used.
func (p Place) Archive() *Archive {
	a := NewArchive(p.URL, &placeObjects{place: p})
	a.place = p
	return a
}

var errNoS3 = errors.New(`this program has no S3 client; import _ "github.com/gale-stream/gale/topology/bucket"`)

// placeObjects makes its client at the first call, since a topology that is only validated needs none.
type placeObjects struct {
	place Place
	mu    sync.Mutex
	store objects.Store
}

func (p *placeObjects) with(use func(objects.Store) error) (err error) {
	p.mu.Lock()
	switch {
	case p.store != nil:
	case isFolder(p.place.URL):
		p.store = objects.Folder(p.place.URL)
	case objects.OpenS3 == nil:
		err = objects.Mistake{Err: errNoS3}
	default:
		p.store, err = objects.OpenS3(p.place.URL, p.place.Endpoint, p.place.Region)
	}
	store := p.store
	p.mu.Unlock()
	if err != nil {
		return err
	}
	return use(store)
}

func (p *placeObjects) Put(ctx context.Context, key string, data []byte) error {
	return p.with(func(s objects.Store) error { return s.Put(ctx, key, data, true) })
}

func (p *placeObjects) Get(ctx context.Context, key string) (data []byte, err error) {
	err = p.with(func(s objects.Store) (err error) {
		data, err = s.Get(ctx, key)
		return err
	})
	return data, err
}

func (p *placeObjects) List(ctx context.Context, prefix string) (found []Object, err error) {
	err = p.with(func(s objects.Store) (err error) {
		found, err = s.List(ctx, prefix)
		return err
	})
	return found, err
}

func (p *placeObjects) Delete(ctx context.Context, key string) error {
	return p.with(func(s objects.Store) error { return s.Delete(ctx, key) })
}

func (p *placeObjects) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.store != nil {
		p.store.Close()
	}
}

const (
	placesFile = "places.json"
	// placesKept bounds the places that a store remembers.
	placesKept = 8
)

type placeNotes struct {
	Version int     `json:"version"`
	Places  []Place `json:"places"`
}

// Places returns the archives in which runs on this machine have put the topology's letters, the latest last.
func (s Store) Places() ([]Place, error) {
	path := filepath.Join(s.dir, placesFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var notes placeNotes
	if json.Unmarshal(text, &notes) != nil || notes.Version != version {
		return nil, fmt.Errorf("%s is damaged, or of a later version than %d", path, version)
	}
	return notes.Places, nil
}

// NotePlace makes p the latest of [Store.Places].
func (s Store) NotePlace(p Place) error {
	if places, err := s.Places(); err != nil || len(places) > 0 && places[len(places)-1] == p {
		return err
	}
	return s.change(func() error {
		places, err := s.Places()
		if err != nil {
			return err
		}
		places = append(slices.DeleteFunc(places, func(old Place) bool { return old == p }), p)
		text, _ := json.Marshal(placeNotes{version, places[max(len(places)-placesKept, 0):]}) // strings always can be
		return replaceFile(filepath.Join(s.dir, placesFile), text)
	})
}

// ForgetPlaces empties [Store.Places].
func (s Store) ForgetPlaces() error {
	if err := os.Remove(filepath.Join(s.dir, placesFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
