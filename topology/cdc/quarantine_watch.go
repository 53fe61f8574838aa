package cdc

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

const (
	// Between two surveys of the quarantine, a task rests quarantineRest times as long as the last took, within bounds.
	quarantineRest                          = 10
	leastQuarantineRest, mostQuarantineRest = 2 * time.Second, time.Minute
	// The quarantines of up to so many sources are listed one by one.
	// For more, one listing of the whole lake's is cheaper.
	separateListings = 4
)

// watchQuarantine keeps what a coordinator reports of its tables' quarantines in step with the lake.
// It asks the lake, because other tasks, gale cdc replay and the user's editor all change the quarantine.
func (c *coordinator) watchQuarantine(ctx context.Context) {
	surveys := map[string]*quarantineSurvey{}
	succeeded := time.Now()
	for {
		p, began := c.current(), time.Now()
		var found map[string]sourceQuarantine
		err := guarded(func() (err error) {
			found, err = c.surveyQuarantines(ctx, p, surveys)
			return err
		})
		if err == nil {
			succeeded = time.Now()
		} else if ctx.Err() == nil {
			c.task.Report(fmt.Errorf("reading the quarantine: %w", err))
		}
		if err == nil || time.Since(succeeded) > failingFor {
			c.mu.Lock()
			c.quarantines = found
			c.mu.Unlock()
		}
		select {
		case <-time.After(min(max(quarantineRest*time.Since(began), leastQuarantineRest), mostQuarantineRest)):
		case <-p.replaced:
		case <-ctx.Done():
			return
		}
	}
}

// surveyQuarantines returns an entry for each of the pool's sources, with reasons that are fit for a viewer.
func (c *coordinator) surveyQuarantines(
	ctx context.Context, p *revision, surveys map[string]*quarantineSurvey,
) (map[string]sourceQuarantine, error) {
	sources := maps.Clone(p.byName)
	maps.DeleteFunc(sources, func(_ string, s *Source) bool { return s.Pool != c.pool })
	maps.DeleteFunc(surveys, func(name string, _ *quarantineSurvey) bool { return sources[name] == nil })
	files, err := listQuarantines(ctx, c.lake, sources)
	if err != nil {
		return nil, err
	}
	found := map[string]sourceQuarantine{}
	for name, s := range sources {
		if surveys[name] == nil {
			surveys[name] = &quarantineSurvey{lake: c.lake, saves: true, wants: c.owns}
		}
		q, err := surveys[name].take(ctx, s, files[name])
		if err != nil {
			return nil, err
		}
		for table, t := range q.tables {
			t.latest = s.withoutContent(t.latest)
			q.tables[table] = t
		}
		found[name] = q
	}
	return found, nil
}

func (c *coordinator) owns(id lake.TableID) bool {
	return owner(id.String(), c.task.Count()) == c.task.Index()
}

// listQuarantines returns the files by source.
func listQuarantines(
	ctx context.Context, l lake.Lake, sources map[string]*Source,
) (map[string][]lake.QuarantineFile, error) {
	bySource := map[string][]lake.QuarantineFile{}
	if len(sources) > separateListings {
		files, err := l.QuarantineFiles(ctx, "")
		for _, f := range files {
			bySource[f.Source] = append(bySource[f.Source], f)
		}
		return bySource, err
	}
	for name := range sources {
		files, err := l.QuarantineFiles(ctx, name)
		if err != nil {
			return nil, err
		}
		bySource[name] = files
	}
	return bySource, nil
}

// reportWithoutJob is for a table of which this task knows only the quarantine.
func (c *coordinator) reportWithoutJob(source, table string, q tableQuarantine) progress.Table {
	t := progress.Table{Place: c.place(source), Table: table, Quarantined: q.messages, LatestQuarantined: q.latest}
	t.State, t.Problems = tableFacts{unlisted: !q.listed, quarantine: q}.judge()
	return t
}
