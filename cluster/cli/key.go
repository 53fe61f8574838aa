package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/keyring"
)

func keyCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "key", Short: "Show, rotate and retire the cluster's key", Args: cobra.NoArgs}
	withJSON(clientCommand(cmd, func(s *session, _ []string) error {
		var status api.KeyStatus
		if err := s.call(http.MethodGet, "/key", nil, &status); err != nil {
			return err
		}
		return list(s, []api.KeyStatus{status}, "CURRENT PREVIOUS STILL-ON-PREVIOUS", func(k api.KeyStatus) []any {
			return []any{k.Current, k.Previous, strings.Join(k.Topologies, ",")}
		})
	}))
	add := &cobra.Command{
		Use: "add FILE", Short: "Append a new key to a key file, or create one", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := keyring.Add(args[0])
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "added the key %s; give every nimbus this file\n", key.ID())
			return err
		},
	}
	rotate := &cobra.Command{
		Use: "rotate", Args: cobra.NoArgs,
		Short: "Change to the last key in the nimbuses' file, and rebalance each topology",
	}
	var force bool
	withTimeout(clientCommand(rotate, func(s *session, _ []string) error { return s.rotateKey(force) }))
	rotate.Flags().BoolVar(&force, "force", false, "in an upgrade, also rebalance the topologies that may read their input again")
	retire := &cobra.Command{Use: "retire", Short: "End all that comes from the previous key", Args: cobra.NoArgs}
	clientCommand(retire, func(s *session, _ []string) error {
		var status api.KeyStatus
		path := "/key/previous?force=" + strconv.FormatBool(force)
		if err := s.call(http.MethodDelete, path, nil, &status); err != nil {
			return err
		}
		_, err := fmt.Fprintf(s.out, "only the key %s is in use; delete older ones from the files\n", status.Current)
		return err
	})
	retire.Flags().BoolVar(&force, "force", false, "kill and restart the workers that still use the previous key")
	cmd.AddCommand(add, rotate, retire)
	return cmd
}

var errMayReadAgain = errors.New("it has no checkpoints, so if it was built with the earlier release, " +
	"a rebalance reads its files again from the top; add --force if that does no harm, as with Kafka or a pipeline")

// rotateKey goes on past a topology that cannot be moved, and takes up where it left off when it is run again.
func (s *session) rotateKey(force bool) error {
	var status api.KeyStatus
	if err := s.call(http.MethodPut, "/key", nil, &status); err != nil {
		return err
	}
	fmt.Fprintf(s.out, "the cluster uses the key %s\n", status.Current)
	var problems []error
	for _, name := range status.Topologies {
		if err := s.moveToCurrentKey(name, force || status.Previous != "legacy"); err != nil {
			problems = append(problems, fmt.Errorf("%s still uses the old key: %w", name, err))
		}
	}
	if len(problems) > 0 {
		return errors.Join(problems...)
	}
	if status.AdminTokenDerived {
		fmt.Fprintln(s.out, "the admin token has changed with it; "+
			"give clients the one in the file token in a nimbus's data folder")
	}
	_, err := fmt.Fprintln(s.out, "the old key works until you run gale key retire")
	return err
}

// moveToCurrentKey waits for a change that is under way, which may make the rebalance needless.
// Unless it is sure that the topology keeps its place, it leaves one without checkpoints alone.
func (s *session) moveToCurrentKey(name string, keepsItsPlace bool) error {
	return s.await(func() (done bool, _ error) {
		var status api.KeyStatus
		err := s.call(http.MethodGet, "/key", nil, &status)
		if err != nil || !slices.Contains(status.Topologies, name) {
			return true, err
		}
		t, err := s.status(name)
		switch {
		case api.HasStatus(err, http.StatusNotFound):
			return true, nil
		case err != nil:
			return false, err
		case t.NextWaits: // a rebalance would cancel it
			return false, marked{fmt.Errorf("a change of it is %s", t.Reason), errPending}
		case t.Next != "":
			return false, nil
		case !keepsItsPlace && t.Checkpoints == nil:
			return false, errMayReadAgain
		}
		change := api.Change{Deployment: rand.Text()}
		err = s.command(name, "rebalance", change)
		if api.HasStatus(err, http.StatusConflict) {
			return false, nil
		}
		if err != nil {
			return false, err
		}
		return false, s.awaitDeployment(name, change.Deployment)
	})
}

func rotateAdminTokenCommand() *cobra.Command {
	var grace time.Duration
	cmd := &cobra.Command{Use: "rotate", Short: "Replace the admin token and print the new one", Args: cobra.NoArgs}
	clientCommand(cmd, func(s *session, _ []string) error {
		var answer api.AdminToken
		in := api.AdminRotation{ID: rand.Text(), GraceSeconds: int64(grace / time.Second)}
		if err := s.call(http.MethodPut, "/admin-token", in, &answer); err != nil {
			return err
		}
		_, err := fmt.Fprintln(s.out, answer.Token)
		return err
	})
	cmd.Flags().DurationVar(&grace, "grace", time.Hour, "how long the old token goes on working")
	return cmd
}
