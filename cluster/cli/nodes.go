package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/api"
)

func nodesCommand() *cobra.Command {
	return withJSON(clientCommand(&cobra.Command{Use: "nodes", Short: "List the nimbuses and supervisors", Args: cobra.NoArgs}, func(s *session, _ []string) error {
		c, err := s.cluster()
		if err != nil {
			return err
		}
		return list(s, c.Nodes, "NAME ROLE STATE POOL WORKERS PLATFORM VERSION REASON", func(n api.Node) []any {
			workers := ""
			if n.Role == "supervisor" {
				workers = fmt.Sprintf("%d/%d", n.Workers, n.Slots)
			}
			return []any{n.Name, n.Role, n.State, n.Pool, workers, n.Platform, n.Version, n.Reason}
		})
	}))
}

func drainCommand() *cobra.Command {
	var undo bool
	cmd := &cobra.Command{Use: "drain NODE", Short: "Move a node's workers elsewhere, and give it no more", Args: cobra.ExactArgs(1)}
	cmd.Flags().BoolVar(&undo, "undo", false, "let the node take workers again")
	cmd.ValidArgsFunction = completing(func(s *session) (names []string) {
		c, _ := s.cluster() // then there is nothing to offer
		for _, n := range c.Nodes {
			if n.Role == "supervisor" {
				names = append(names, n.Name)
			}
		}
		return names
	})
	return withTimeout(clientCommand(cmd, func(s *session, args []string) error {
		node, method, result := args[0], http.MethodPut, "is drained"
		if undo {
			method, result = http.MethodDelete, "takes workers again"
		}
		err := s.call(method, "/nodes/"+url.PathEscape(node)+"/drain", nil, nil)
		if err == nil && !undo {
			err = s.awaitDrained(node)
		}
		if err == nil {
			fmt.Fprintln(s.out, node, result)
		}
		return err
	}))
}

func (s *session) awaitDrained(node string) error {
	began := time.Now()
	return s.await(func() (bool, error) {
		var topologies []api.Topology
		c, err := s.cluster()
		if err == nil {
			err = s.call(http.MethodGet, "/topologies", nil, &topologies)
		}
		done := slices.ContainsFunc(c.Nodes, func(n api.Node) bool { return n.Name == node && n.State == "drained" })
		for _, t := range topologies {
			here := slices.ContainsFunc(t.Workers, func(w api.Worker) bool { return w.Node == node })
			if here && t.Reason != "" && time.Since(began) > waitingGrace {
				return false, marked{fmt.Errorf("%s still runs on %s: %s", t.Name, node, t.Reason), errPending}
			}
			done = done && (t.State != "updating" || t.Deployment != "")
		}
		return done, err
	})
}

func poolsCommand() *cobra.Command {
	cmd := withJSON(clientCommand(&cobra.Command{Use: "pools", Short: "List the pools, or set a quota", Args: cobra.NoArgs}, func(s *session, _ []string) error {
		c, err := s.cluster()
		if err != nil {
			return err
		}
		return list(s, c.Pools, "NAME NODES WORKERS QUOTA", func(p api.Pool) []any {
			if p.Quota == 0 {
				return []any{p.Name, p.Nodes, p.Workers, ""}
			}
			return []any{p.Name, p.Nodes, p.Workers, p.Quota}
		})
	}))
	quota := &cobra.Command{Use: "quota POOL WORKERS", Short: "Cap a pool's workers, or lift the cap with 0; what runs is not stopped", Args: cobra.ExactArgs(2)}
	cmd.AddCommand(clientCommand(quota, func(s *session, args []string) error {
		n, err := strconv.Atoi(args[1])
		if err != nil {
			return marked{fmt.Errorf("%q is not a number of workers", args[1]), errUsage}
		}
		return s.call(http.MethodPut, "/pools/"+url.PathEscape(args[0]), api.Pool{Quota: n}, nil)
	}))
	return cmd
}
