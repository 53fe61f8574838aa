package cli

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/cli/internal/command"
	"github.com/gale-stream/gale/cluster/cli/internal/view"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
)

// maxListingTries bounds how often a listing restarts because a running topology has deleted every listed checkpoint.
const maxListingTries = 20

// statePoint is a line of gale state list.
type statePoint struct {
	// Point is the POINT argument of other commands. For a savepoint, Checkpoint is the number that was pinned.
	Point      string    `json:"point"`
	Savepoint  bool      `json:"savepoint"`
	Checkpoint uint64    `json:"checkpoint,omitempty"`
	Topology   string    `json:"topology,omitempty"`
	Time       time.Time `json:"time,omitzero"`
	Bytes      uint64    `json:"bytes"`
	// Keys counts each component's keys and per-task values.
	Keys     map[string]uint64 `json:"keys"`
	Finished bool              `json:"finished"`
	Damage   string            `json:"damage,omitempty"`
}

func stateListCommand(use string) *cobra.Command {
	var quick bool
	cmd := &cobra.Command{
		Use:   use + " PLACE",
		Short: "List the checkpoints and savepoints, and check them",
		Args:  cobra.ExactArgs(1),
	}
	cmd.Flags().BoolVar(&quick, "quick", false, "check only the manifests, without reading the state")
	return command.WithJSON(onState(cmd, func(s stateSession, _ []string) error {
		l := stateLister{stateSession: s, quick: quick, intactBlobs: map[string]bool{}}
		points, err := l.checkpoints()
		if err != nil {
			return err
		}
		names, err := s.store.Savepoints(s.Ctx)
		if err != nil {
			return err
		}
		for _, name := range names {
			l.intactBlobs = map[string]bool{}
			p, err := l.describe(name)
			p.Savepoint = true
			if errors.Is(err, checkpoint.ErrAbsent) {
				p.Damage = "it is incomplete"
			} else if err != nil {
				return err
			}
			points = append(points, p)
		}
		if len(points) == 0 && !s.AsJSON {
			fmt.Fprintln(s.Stderr, "there are no checkpoints in", view.Printable(s.store.String()))
			return nil
		}
		return command.PrintList(s.Session, points, "POINT KIND TIME SIZE KEYS NOTE", statePoint.row)
	}))
}

type stateLister struct {
	stateSession
	quick bool
	// intactBlobs holds the blobs that were read intact. Consecutive checkpoints share most, so each is read only once.
	intactBlobs map[string]bool
}

func (l stateLister) checkpoints() ([]statePoint, error) {
	points := []statePoint{}
	for tries := 0; len(points) == 0 && tries < maxListingTries; tries++ {
		numbers, err := l.store.Numbers(l.Ctx)
		if err != nil || len(numbers) == 0 {
			return points, err
		}
		for _, n := range numbers {
			if p, err := l.describe(fmt.Sprint(n)); err == nil {
				points = append(points, p)
			} else if !errors.Is(err, checkpoint.ErrAbsent) {
				return nil, err
			}
		}
	}
	if len(points) == 0 {
		return nil, errors.New("checkpoints are replaced faster than they can be checked; use --quick")
	}
	return points, nil
}

// describe reads and checks a checkpoint or savepoint. Damage is reported in the result, and is not an error.
func (l stateLister) describe(name string) (statePoint, error) {
	line := statePoint{Point: name, Keys: map[string]uint64{}}
	err := l.fill(&line)
	if errors.Is(err, checkpoint.ErrDamaged) {
		// Keep only the details: the listing itself says "damaged", and needs no advice to run gale state.
		details := strings.TrimPrefix(err.Error(), checkpoint.ErrDamaged.Error()+": ")
		line.Damage, _, _ = strings.Cut(details, "; `gale state")
		return line, nil
	}
	return line, err
}

func (l stateLister) fill(line *statePoint) error {
	p, err := l.store.Point(l.Ctx, line.Point)
	if err != nil {
		return err
	}
	line.Checkpoint = p.Number
	line.Topology = p.Topology
	line.Time = time.UnixMilli(p.Time).UTC()
	line.Finished = p.Finished
	for _, part := range slices.DeleteFunc(slices.Clone(p.Parts), isInternal) {
		for _, share := range part.Shares {
			line.Keys[part.Component] += share.Keys
		}
	}
	for _, b := range p.Blobs() {
		line.Bytes += b.Size // the size is summed up even after a damaged blob
		// A later checkpoint has most of the blobs of one that is deleted meanwhile, so the check goes on.
		if (err == nil || errors.Is(err, checkpoint.ErrAbsent)) && !l.quick && !l.intactBlobs[b.Name] {
			_, readErr := p.ReadBlob(l.Ctx, b)
			l.intactBlobs[b.Name] = readErr == nil
			err = cmp.Or(readErr, err)
		}
	}
	return err
}

// isInternal reports whether a part of a checkpoint holds the engine's state and not the user's.
func isInternal(p *wirepb.Part) bool { return strings.HasPrefix(p.Name, "@") }

func (p statePoint) row() []any {
	kind, when, note := "checkpoint", "", ""
	if p.Savepoint {
		kind = "savepoint"
	}
	if !p.Time.IsZero() {
		when = p.Time.Local().Format(time.DateTime)
	}
	if p.Damage != "" {
		note = "damaged: " + p.Damage
	} else if p.Finished {
		note = "the input had ended"
	}
	var keys []string
	for _, component := range slices.Sorted(maps.Keys(p.Keys)) {
		keys = append(keys, fmt.Sprint(component, "=", p.Keys[component]))
	}
	return []any{p.Point, kind, when, view.FormatCount(float64(p.Bytes)) + "B", strings.Join(keys, " "), note}
}
