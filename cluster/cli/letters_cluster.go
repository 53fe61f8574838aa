package cli

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strconv"

	"github.com/gale-stream/gale/cluster/internal/api"
)

// clusterLetters are those that nimbus knows of, wherever they are.
type clusterLetters struct {
	*session
	name   string
	filter api.LetterFilter
}

func (clusterLetters) String() string { return "the cluster" }

func (c clusterLetters) do(method, suffix string, query url.Values) (result api.Letters, err error) {
	query["spout"], query["id"] = []string{c.filter.Spout}, c.filter.IDs
	err = c.call(method, topologyPath(c.name)+"/dead-letters"+suffix+"?"+query.Encode(), nil, &result)
	return result, err
}

func (c clusterLetters) page(cursor string, limit int) (api.Letters, error) {
	return c.do(http.MethodGet, "", url.Values{"cursor": {cursor}, "limit": {strconv.Itoa(limit)}})
}

func (c clusterLetters) discard() (api.Letters, error) {
	return c.do(http.MethodDelete, "", url.Values{})
}

// replay starts a finished topology again for its dead letters.
// It is inactive until they are queued, or it would end first.
func (c clusterLetters) replay() (api.Letters, error) {
	found, err := c.page("", 0)
	if err != nil || found.Replayable == 0 {
		return found, err
	}
	t, err := c.status(c.name)
	reopened := t.State == "inactive" && t.Config["topology.dead.letters.only"] == "true"
	if err == nil && t.State == "finished" {
		deployment := rand.Text()
		if reopened, err = true, c.command(c.name, "reopen", api.Change{Deployment: deployment}); err == nil {
			err = c.await(func() (bool, error) { return c.hasDeployed(deployment) })
		}
	}
	if err != nil && !api.HasStatus(err, http.StatusNotFound) {
		return api.Letters{}, err
	}
	result, err := c.do(http.MethodPost, "/replay", url.Values{})
	if err == nil && reopened {
		if err = c.command(c.name, "activate", api.Change{}); err == nil {
			err = c.await(c.hasFinished)
		}
	}
	return result, err
}

func (c clusterLetters) hasDeployed(deployment string) (bool, error) {
	t, err := c.status(c.name)
	if err == nil && t.Failed == deployment {
		err = fmt.Errorf("%s failed to start again: %s", c.name, t.Failure)
	}
	return t.Deployment == deployment, err
}

func (c clusterLetters) hasFinished() (bool, error) {
	t, err := c.status(c.name)
	if err == nil && t.State == "finished" && t.Failure != "" {
		err = fmt.Errorf("the replay ended with an error: %s", t.Failure)
	}
	return t.State == "finished", err
}
