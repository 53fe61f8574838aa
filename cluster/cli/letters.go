package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/local"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/deadletter"
)

// letterPlace is this machine or a cluster.
type letterPlace interface {
	fmt.Stringer
	// page returns up to limit letters from each of its parts, and the cursor of the next page.
	page(cursor string, limit int) (api.Letters, error)
	discard() (api.Letters, error)
	replay() (api.Letters, error)
}

const (
	lettersShown = 50
	// lettersPerPage is the most that nimbus gives from one place.
	lettersPerPage = 10_000
)

func deadLettersCommand() *cobra.Command {
	var filter api.LetterFilter
	var replay, discard bool
	var limit int
	cmd := &cobra.Command{
		Use: "dead-letters NAME", Short: "List, replay or discard the records that a topology gave up, here and on the cluster",
		Args: cobra.ExactArgs(1), ValidArgsFunction: namesAt("/topologies"),
	}
	cmd.Flags().BoolVar(&replay, "replay", false, "have their spouts emit them again")
	cmd.Flags().BoolVar(&discard, "discard", false, "delete them")
	cmd.Flags().StringVar(&filter.Spout, "spout", "", "only those of the spout with this `ID`")
	cmd.Flags().StringSliceVar(&filter.IDs, "id", nil, "only those with these `IDS`")
	cmd.Flags().IntVarP(&limit, "limit", "n", lettersShown, "how many to list, or 0 for all, which is the default with --json")
	cmd.Flags().Bool("local", false, "only those of runs in this folder, without asking a cluster")
	cmd.MarkFlagsMutuallyExclusive("replay", "discard")
	withState(withSettings(withVariables(cmd)))
	cmd.Long = cmd.Short + ".\n\n" +
		"With --replay, -p, --property-file, -c and --state override those of the run that left the letters.\n" +
		"--state and -c can also name a shared place that has letters, such as those of a run on another machine.\n" +
		"All four imply --local."
	return withTimeout(withJSON(clientCommand(cmd, func(s *session, args []string) error {
		// An unset variable in a script must not widen --discard to everything.
		if cmd.Flags().Changed("id") && len(filter.IDs) == 0 || cmd.Flags().Changed("spout") && filter.Spout == "" {
			return marked{errors.New("--id or --spout is empty; leave it out to mean all"), errUsage}
		}
		places, err := s.letterPlaces(cmd, args[0], filter, replay)
		switch {
		case err != nil:
			return err
		case replay:
			return s.changeLetters(places, letterPlace.replay)
		case discard:
			return s.changeLetters(places, letterPlace.discard)
		case s.asJSON && !cmd.Flags().Changed("limit"):
			limit = 0
		}
		return s.listLetters(args[0], places, limit)
	})))
}

func overrides(cmd *cobra.Command) bool {
	return slices.ContainsFunc([]string{"property", "property-file", "config", "state"}, cmd.Flags().Changed)
}

// lettersHere returns the letters of runs in this folder. Only if the cluster is not asked do the settings count too.
func (s *session) lettersHere(cmd *cobra.Command, name string, alone bool) (*localLetters, error) {
	settings, err := config.Load()
	if err != nil {
		return nil, err
	}
	here := &localLetters{session: s, name: name}
	if here.store, err = deadletter.Open(local.DeadLetterDir(settings), name); err != nil {
		return nil, marked{err, errUsage}
	}
	if here.places, err = here.store.Places(); err != nil {
		return nil, err
	}
	if overrides(cmd) {
		over, err := invocationOf(cmd)
		if err != nil {
			return nil, err
		}
		here.overrides = &over
		if settings, err = overlay(settings, over.Settings); err != nil {
			return nil, err
		}
	}
	if place := deadletter.PlaceOf(name, settings, true); alone && place.URL != "" {
		here.addPlace(place)
		here.named = true
	}
	return here, nil
}

// letterPlaces leaves out the cluster if none was asked for and none lets us in.
func (s *session) letterPlaces(cmd *cobra.Command, name string, filter api.LetterFilter, replay bool) ([]letterPlace, error) {
	only, _ := cmd.Flags().GetBool("local")
	only = only || overrides(cmd)
	here, err := s.lettersHere(cmd, name, only)
	if err != nil {
		return nil, err
	}
	here.filter = filter
	if here.overrides != nil && !replay && (!here.named || len(here.overrides.Properties) > 0) {
		return nil, marked{errors.New("-p, --property-file, -c and --state go only with --replay, " +
			"unless they name a shared place of dead letters"), errUsage}
	}
	if only {
		return []letterPlace{here}, nil
	}
	asked := cmd.Flags().Changed("address") || os.Getenv("GALE_ADDRESS") != ""
	switch _, err = s.cluster(); {
	case err == nil:
		if len(here.places) > 0 { // a topology may have gone from here to the cluster with its state
			there, _ := s.countLetters(name)
			isThere := func(p deadletter.Place) bool { return slices.Contains(there.Places, p.URL) }
			here.places = slices.DeleteFunc(here.places, isThere)
		}
		return []letterPlace{here, clusterLetters{s, name, filter}}, nil
	case asked:
		return nil, fmt.Errorf("%w; with --local no cluster is needed", err)
	case !errors.Is(err, api.ErrUnreachable):
		fmt.Fprintf(s.progress, "the cluster was not searched: %s\n", printable(err.Error()))
	}
	return []letterPlace{here}, nil
}

func (s *session) listLetters(name string, places []letterPlace, limit int) error {
	var all api.Letters
	var searched []string
	for _, place := range places {
		searched = append(searched, place.String())
		for cursor, first := "", true; first || cursor != "" && (limit <= 0 || len(all.Letters) < limit); first = false {
			page, err := place.page(cursor, cmp.Or(max(limit, 0), lettersPerPage))
			if err != nil {
				return err
			}
			if cursor = page.Cursor; !first {
				page = api.Letters{Letters: page.Letters}
			}
			all.Add(page)
		}
	}
	if limit > 0 {
		all.Letters = all.Letters[:min(len(all.Letters), limit)]
	}
	var err error
	if len(all.Letters) > 0 || s.asJSON {
		err = list(s, append([]api.Letter{}, all.Letters...), "ID TIME WHERE SPOUT POSITION CAUSE ERROR RECORD", letterRow)
	}
	switch {
	case all.Total == 0 && len(all.Problems) == 0:
		fmt.Fprintf(s.progress, "%s has no dead letters in %s\n", name, strings.Join(searched, " or "))
	case all.Total > len(all.Letters):
		fmt.Fprintf(s.progress, "%d of %d dead letters; -n 0 lists all\n", len(all.Letters), all.Total)
	}
	return cmp.Or(err, problemsOf(all))
}

func letterRow(l api.Letter) []any {
	cause := l.Cause
	if l.Component != "" {
		cause += " in " + l.Component
	}
	if l.Queued {
		cause += " (queued)"
	}
	return []any{
		l.ID, l.Time.Local().Format(time.DateTime), cmp.Or(l.Node, l.Place, "here"), l.Spout, l.Position, cause,
		shorten(l.Error, 120), shorten(cmp.Or(string(l.Record), l.Raw), 80),
	}
}

func shorten(text string, most int) string {
	if runes := []rune(text[:min(len(text), 4*most+4)]); len(runes) > most {
		return string(runes[:most-1]) + "…"
	}
	return text
}

func (s *session) changeLetters(places []letterPlace, change func(letterPlace) (api.Letters, error)) error {
	var all api.Letters
	var errs []error
	for _, place := range places {
		result, err := change(place)
		all.Add(result)
		errs = append(errs, err)
	}
	switch {
	case s.asJSON:
		errs = append(errs, json.NewEncoder(s.out).Encode(all))
	case all.Removed > 0:
		fmt.Fprintf(s.out, "dead letters discarded: %d\n", all.Removed)
	case all.Queued > 0:
		fmt.Fprintf(s.out, "dead letters handed back to their spouts: %d\n", all.Queued)
	case all.Total == 0 && errors.Join(errs...) == nil && len(all.Problems) == 0:
		fmt.Fprintln(s.out, "no dead letters match")
	}
	if malformed := all.Total - all.Replayable; malformed > 0 {
		fmt.Fprintf(s.progress, "malformed ones, kept because they have no record to replay: %d; mend the input, then --discard them\n", malformed)
	}
	if all.Replayable > 0 {
		left := fmt.Errorf("dead letters left, because their spouts are not running: %d; try again", all.Replayable)
		errs = append(errs, left)
	}
	return errors.Join(append(errs, problemsOf(all))...)
}

func problemsOf(l api.Letters) error {
	if len(l.Problems) == 0 {
		return nil
	}
	return fmt.Errorf("there may be more dead letters: %s", strings.Join(l.Problems, "; "))
}
