package cli

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/api"
)

func listCommand() *cobra.Command {
	return withJSON(clientCommand(&cobra.Command{Use: "list", Short: "List the topologies", Args: cobra.NoArgs}, func(s *session, _ []string) error {
		var topologies []api.Topology
		if err := s.call(http.MethodGet, "/topologies", nil, &topologies); err != nil {
			return err
		}
		return list(s, topologies, "NAME STATE VERSION WORKERS POOL AGE REASON", func(t api.Topology) []any {
			return []any{t.Name, t.State, t.Version, len(t.Workers), t.Pool, time.Since(t.Submitted).Round(time.Second), t.Reason}
		})
	}))
}

func statusCommand() *cobra.Command {
	return withJSON(onTopology("status", "Show a topology's workers and tasks, and what it waits for", func(s *session, name string) error {
		t, err := s.status(name)
		switch {
		case err != nil:
			return err
		case s.asJSON:
			return s.printJSON(t)
		}
		fmt.Fprintf(s.out, "%s is %s: version %d, code %.12s, pool %s\n", t.Name, t.State, t.Version, cmp.Or(t.Code, "the node's"), t.Pool)
		if t.Guarantee != "" {
			fmt.Fprintln(s.out, printable(keepingOf(t)))
		}
		if t.Reason != "" {
			fmt.Fprintln(s.out, printable(t.Reason))
		}
		if t.Failure != "" && t.Failure != t.Reason {
			fmt.Fprintln(s.out, "the last change failed:", printable(t.Failure))
		}
		printFlow(s.out, t)
		s.showLetters(t)
		if len(t.Workers) == 0 {
			return nil
		}
		fmt.Fprintln(s.out)
		return list(s, t.Workers, "WORKER NODE PID STATE RESTARTS TASKS LAST-ERROR", func(w api.Worker) []any {
			state := w.State
			if w.Unsupervised {
				state += ", unsupervised"
			}
			return []any{w.Index, w.Node, w.PID, state, w.Restarts, summarize(w.Tasks), w.Error}
		})
	}))
}

func keepingOf(t api.Topology) string {
	if t.Checkpoints == nil {
		return t.Guarantee
	}
	return t.Guarantee + ", with its state in " + whereIs(t.Checkpoints)
}

func whereIs(c *api.Checkpoints) string {
	if c.Node == "" {
		return c.URL
	}
	return c.URL + " on node " + c.Node
}

// summarize counts the tasks of each component, which are adjacent.
func summarize(tasks []api.Task) string {
	var parts []string
	for start, i := 0, 1; i <= len(tasks); i++ {
		if i == len(tasks) || tasks[i].Component != tasks[start].Component {
			parts, start = append(parts, fmt.Sprintf("%s×%d", tasks[start].Component, i-start)), i
		}
	}
	return strings.Join(parts, " ")
}
