package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/letters"
	"github.com/gale-stream/gale/topology/deadletter"
)

// localLetters are those of runs in this folder: in its files, and in the shared places that those runs have used.
type localLetters struct {
	*session
	name   string
	filter api.LetterFilter
	store  deadletter.Store
	places []deadletter.Place
	// named says that the settings name one of the places, which may be that of a run on another machine.
	named bool
	// overrides, if set, has properties and settings for a replay.
	overrides *invocation
}

func (l *localLetters) addPlace(p deadletter.Place) {
	l.places = append(slices.DeleteFunc(l.places, func(old deadletter.Place) bool { return old.URL == p.URL }), p)
}

func (l *localLetters) boxes() []deadletter.Box {
	boxes := []deadletter.Box{l.store}
	for _, place := range l.places {
		boxes = append(boxes, place.Archive())
	}
	return boxes
}

func (l *localLetters) String() string {
	var names []string
	for _, box := range l.boxes() {
		names = append(names, box.String())
	}
	return strings.Join(names, " or ")
}

func (l *localLetters) do(q api.LettersQuestion) api.Letters {
	return letters.AnswerFromAll(l.ctx, l.boxes(), q)
}

func (l *localLetters) page(cursor string, limit int) (api.Letters, error) {
	skip, _ := strconv.Atoi(cursor)
	page := l.do(api.LettersQuestion{Action: api.ListLetters, LetterFilter: l.filter, Skip: skip, Limit: limit})
	if next := skip + len(page.Letters); next < page.Total && next > skip {
		page.Cursor = strconv.Itoa(next)
	}
	return page, nil
}

// discard, if it is for all letters, also forgets the shared places, unless a run is using one.
// So one that no longer exists is complained of only until then.
func (l *localLetters) discard() (api.Letters, error) {
	result := l.do(api.LettersQuestion{Action: api.RemoveLetters, LetterFilter: l.filter})
	unfinished := result.Removed > 0 && len(result.Problems) > 0
	if l.filter.Spout != "" || len(l.filter.IDs) > 0 || unfinished || l.store.Attended() {
		return result, nil
	}
	return result, l.store.ForgetPlaces()
}

// replay leaves the letters to a run that is going on, or else starts one for them alone.
func (l *localLetters) replay() (api.Letters, error) {
	in, recorded := invocationBeside(l.store)
	if l.overrides != nil {
		in = in.with(*l.overrides)
		switch {
		case l.store.Attended():
			return api.Letters{}, fmt.Errorf("%s is running, and would take the letters as it is; "+
				"stop it, or leave out -p, --property-file, -c and --state", l.name)
		case !recorded && (!l.named || len(in.Properties) > 0):
			return api.Letters{}, fmt.Errorf("-p, --property-file, -c and --state are for the letters of a gale run "+
				"in this folder, and %s has no record of one", l.store)
		}
	}
	result := l.do(api.LettersQuestion{Action: api.ReplayLetters, LetterFilter: l.filter})
	if result.Queued == 0 || l.store.Attended() {
		return result, nil
	}
	if !recorded {
		fmt.Fprintf(l.progress, "%s is not running here, so its next run takes them; "+
			"with GALE_TOPOLOGY_DEAD_LETTERS_ONLY=true it reads nothing else\n", l.name)
		return result, nil
	}
	err := in.run(l.progress, runOptions{replaying: l.name})
	return result, errors.Join(err, l.countUntaken(&result))
}

// countUntaken corrects a result by the letters that a run left queued, as it does those of a spout that is gone.
func (l *localLetters) countUntaken(result *api.Letters) error {
	places, err := l.store.Places() // the run may have moved them to a new one
	for _, place := range places {
		l.addPlace(place)
	}
	// Not by id, since letters that have been moved have new ones.
	left := l.do(api.LettersQuestion{Action: api.ListLetters, LetterFilter: api.LetterFilter{Spout: l.filter.Spout}})
	untaken := min(left.Queued, result.Queued)
	result.Add(api.Letters{Queued: -untaken, Total: untaken, Replayable: untaken})
	return err
}
