package nimbus

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/letters"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/cluster/internal/rest"
	"github.com/gale-stream/gale/cluster/internal/store"
	"github.com/gale-stream/gale/topology/bucket"
	"github.com/gale-stream/gale/topology/deadletter"
)

// This file keeps the dead letters on every nimbus. The leader sends each write to all the others, and answers once
// one has it. Each nimbus also merges the others' copies into its own, which makes up for the writes that it missed.

const (
	copyLettersWithin = 10 * time.Second
	mergeEvery        = time.Minute
	// receiptsKeptFor is how long a nimbus may be away without bringing back letters that have gone meanwhile.
	receiptsKeptFor = 30 * 24 * time.Hour
	pruneEvery      = 24 * time.Hour
)

func (n *nimbus) lettersAt(address string, o letters.Owner) letters.Remote {
	return letters.Remote{Owner: o, Routes: letters.ReplicaRoutes, Client: func() *api.Client { return n.peer(address) }}
}

// copiedLetters is an archive that is read here and written everywhere.
type copiedLetters struct {
	*bucket.Bucket
	n     *nimbus
	owner letters.Owner
}

func (c copiedLetters) Put(ctx context.Context, key string, data []byte) error {
	// The copy comes first: a writer that tries again takes an object that it finds here for stored.
	err := c.atOthers(ctx, func(ctx context.Context, other letters.Remote) error { return other.Put(ctx, key, data) })
	if err != nil {
		return rest.Unavailable("no second nimbus took a copy of the dead letters: %v", err)
	}
	return c.Bucket.Put(ctx, key, data)
}

func (c copiedLetters) Delete(ctx context.Context, key string) error {
	// A nimbus that misses this deletes the object when it merges.
	_ = c.atOthers(ctx, func(ctx context.Context, other letters.Remote) error { return other.Delete(ctx, key) })
	return c.Bucket.Delete(ctx, key)
}

// atOthers returns once a change has succeeded at one other nimbus, if there are any. It goes on at the rest.
func (c copiedLetters) atOthers(ctx context.Context, change func(context.Context, letters.Remote) error) (err error) {
	others := *c.n.others.Load()
	results := make(chan error, len(others))
	for _, m := range others {
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), copyLettersWithin)
			defer cancel()
			results <- change(ctx, c.n.lettersAt(m.Address, c.owner))
		}()
	}
	for range others {
		if err = <-results; err == nil {
			break
		}
	}
	return err
}

// mergeLetters takes in what the other nimbuses have of one topology's letters, or with no name, of all.
// It returns an error for each nimbus that failed.
func (n *nimbus) mergeLetters(ctx context.Context, topology string) []error {
	others := *n.others.Load()
	problems := make([]error, len(others))
	var merging sync.WaitGroup
	for i, m := range others {
		merging.Go(func() {
			if err := n.mergeLettersFrom(ctx, m.Address, topology); err != nil {
				problems[i] = fmt.Errorf("nimbus %s: %w", m.Address, err)
			}
		})
	}
	merging.Wait()
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

func (n *nimbus) mergeLettersFrom(ctx context.Context, address, topology string) error {
	var owners []letters.Owner
	path := letters.ReplicaRoutes + "/archives?topology=" + url.QueryEscape(topology)
	if err := n.peer(address).Call(ctx, http.MethodGet, path, nil, &owners); err != nil {
		return err
	}
	var problems []error
	for _, o := range owners {
		own, err := n.ownLetters(o)
		if err == nil {
			other := deadletter.NewArchive("its copy", n.lettersAt(address, o))
			err = deadletter.NewArchive(letters.Nimbus, own).Merge(ctx, other)
		}
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

// keepLetters merges whenever a nimbus has joined or left, after a merge that failed, and now and then.
func (n *nimbus) keepLetters(ctx context.Context) {
	var mergedWith []store.Member
	var mergeAt, pruneAt time.Time
	for ; ctx.Err() == nil; pause.For(ctx, retryEvery) {
		others := *n.others.Load()
		if n.keys.Load().inUse == nil || slices.Equal(others, mergedWith) && time.Now().Before(mergeAt) {
			continue
		}
		merging, cancel := context.WithTimeout(ctx, copyWithin)
		problems := n.mergeLetters(merging, "")
		cancel()
		mergedWith, mergeAt = others, time.Now().Add(mergeEvery)
		if len(problems) > 0 {
			n.Log.Debug("the dead letters of another nimbus cannot be copied", "error", errors.Join(problems...))
			mergeAt = time.Now().Add(copyLettersWithin)
		}
		if time.Now().After(pruneAt) {
			n.pruneReceipts(ctx)
			pruneAt = time.Now().Add(pruneEvery)
		}
	}
}

func (n *nimbus) pruneReceipts(ctx context.Context) {
	for _, o := range n.ownArchives("") {
		own, err := n.ownLetters(o)
		if err == nil {
			err = deadletter.NewArchive(letters.Nimbus, own).Prune(ctx, time.Now().Add(-receiptsKeptFor))
		}
		if err != nil && ctx.Err() == nil {
			n.Log.Warn("old receipts of dead letters cannot be deleted", "topology", o.Topology, "error", err)
		}
	}
}
