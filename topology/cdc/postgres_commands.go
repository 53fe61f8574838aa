package cdc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/pgsource"
)

const (
	checksAtOnce = 8
	checkTimeout = time.Minute
)

// Finding is one result of [Pipeline.CheckSources].
type Finding struct {
	Source string `json:"source"`
	// Level is ok, warning or problem.
	Level   string `json:"level"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	// Fix is SQL for the source's database, if any mends it.
	Fix string `json:"fix,omitempty"`
}

var levels = [...]string{pgsource.Fine: "ok", pgsource.Warning: "warning", pgsource.Problem: "problem"}

// CheckSources asks the databases of the PostgreSQL sources whether they can be read. It changes nothing, and needs no lake yet.
func (p Pipeline) CheckSources(ctx context.Context) ([]Finding, error) {
	p, err := p.completed()
	if err != nil {
		return nil, err
	}
	l, release, err := p.openLake()
	if err != nil {
		return nil, err
	}
	defer release()
	var checks sync.WaitGroup
	bySource, turns := make([][]Finding, len(p.Sources)), make(chan struct{}, checksAtOnce)
	for i := range p.Sources {
		if s := &p.Sources[i]; s.isPostgres() {
			turns <- struct{}{}
			checks.Go(func() {
				ctx, cancel := context.WithTimeout(ctx, checkTimeout)
				defer cancel()
				for _, f := range pgsource.Check(ctx, p.postgresConfig(s), l) {
					bySource[i] = append(bySource[i], Finding{s.Name, levels[f.Level], f.Subject, f.Text, f.Fix})
				}
				<-turns
			})
		}
	}
	checks.Wait()
	return slices.Concat(bySource...), nil
}

// RequestSnapshot has the running pipeline, or else its next run, read a table of a PostgreSQL source again.
// Given a source, it reads all of its tables, and replaces a slot that is lost. It returns what the name was taken for.
func (p Pipeline) RequestSnapshot(ctx context.Context, name string) (string, error) {
	l, release, err := p.readLake(ctx)
	if err != nil {
		return "", err
	}
	defer release()
	id, taken := lake.TableID{Source: name}, "every table of "+name
	if !slices.ContainsFunc(p.Sources, func(s Source) bool { return s.Name == name }) {
		spec, err := p.find(ctx, l, name)
		if err != nil {
			return "", err
		}
		id, taken = spec.TableID, spec.String()
	}
	if !p.hasSlot(id.Source) {
		return "", errors.New(id.Source + " is not a postgres source, so only its connector can send a snapshot; see --from-connector")
	}
	if err := l.RequestSnapshot(ctx, id); err != nil {
		return "", fmt.Errorf("storing the request: %w", err)
	}
	return taken, nil
}
