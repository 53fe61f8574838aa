package cli

import (
	"fmt"
	"net/http"

	"github.com/gale-stream/gale/cluster/internal/api"
)

// awaitRemoval says that a topology is killed only once nimbus knows that all its workers have ended.
func (s *session) awaitRemoval(name string, forget bool) error {
	var unconfirmed []api.UnconfirmedWorker
	err := s.await(func() (bool, error) {
		t, err := s.status(name)
		if api.HasStatus(err, http.StatusNotFound) {
			return true, nil
		}
		if err != nil || t.State == "draining" {
			return false, err
		}
		unconfirmed = t.Unconfirmed                 // a new topology of the same name inherits them
		forget = forget && t.State == "unconfirmed" // and must not be killed
		return true, nil
	})
	if err != nil {
		return err
	}
	if len(unconfirmed) == 0 {
		fmt.Fprintf(s.out, "%s is killed\n", name)
		return nil
	}
	if !forget {
		return marked{fmt.Errorf("%s may still run, since these are not known to have ended: %s. "+
			"Each ends once it or its supervisor reaches nimbus. "+
			"If you know that they are gone, use gale kill %s --forget",
			name, api.NameWorkers(unconfirmed), name), errPending}
	}
	err = s.command(name, "kill", api.Change{Forget: true})
	if err != nil && !api.HasStatus(err, http.StatusNotFound) {
		return err
	}
	fmt.Fprintf(s.out, "%s is removed, on your word that these have ended: %s\n", name, api.NameWorkers(unconfirmed))
	return nil
}
