package cdc

import (
	"context"
	"errors"
	"fmt"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// Replayed counts the lines of the quarantine that went back to raw, and those that still cannot.
type Replayed struct {
	Returned int `json:"returned"`
	Left     int `json:"left"`
	// Reason is that of the last to be left.
	Reason string `json:"reason,omitempty"`
}

// Replay returns quarantined messages to raw, as the pipeline now routes them. They are chosen as by [Pipeline.Quarantine].
// Each keeps its position, so none replaces a newer row. One that still cannot be folded goes to the quarantine again.
func (p Pipeline) Replay(ctx context.Context, name string) (result Replayed, err error) {
	err = p.eachQuarantineFile(ctx, name, func(l lake.Lake, s *Source, file lake.QuarantineFile) error {
		r := replay{router: newRouter(s), batches: map[lake.Folder][]byte{}, result: &result}
		if err := l.ReadQuarantine(ctx, file, r.take); err != nil || len(r.batches) == 0 {
			return err
		}
		for folder, lines := range r.batches {
			if err := l.WriteBatch(ctx, folder, lines); err != nil {
				return err
			}
		}
		return errors.Join(l.ReplaceQuarantine(ctx, file, r.left), l.Nudge(ctx, p.Name))
	})
	return result, err
}

// replay is that of one file.
type replay struct {
	*router
	batches map[lake.Folder][]byte
	left    []byte
	result  *Replayed
}

func (r *replay) take(m lake.Rejected) {
	to, at, err := r.route(m.Message)
	switch {
	case m.Key == nil && m.Value == nil:
		err = errors.New("the quarantine does not have its content")
	case err == nil && to == r.nowhere:
		err = errNoTable
	case err == nil && !to.listed && r.Unlisted == "skip":
		err = fmt.Errorf("its table %s is not listed", to.Table)
	case err == nil:
		err = r.redact(m.Message, to.exclude)
	}
	if err != nil {
		r.left, r.result.Left, r.result.Reason = append(r.left, m.Line...), r.result.Left+1, m.Place()+": "+err.Error()
		return
	}
	start := lake.Floor(at, to.interval)
	folder := lake.Folder{TableID: to.TableID, Start: start, End: start.Add(to.interval)}
	r.batches[folder] = lake.AppendLine(r.batches[folder], m.Message, false)
	r.result.Returned++
}
