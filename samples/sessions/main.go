// Command sessions shows a plain Proto.Actor actor as a bolt. It groups the clicks
// on standard input, one "user page" to a line, into sessions, and prints each
// session when its user has been quiet for --gap or the input ends.
//
//	printf 'ana /home\nben /home\nana /cart\n' | sessions
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/gale-stream/gale/actors"
	"github.com/gale-stream/gale/cluster"
	"github.com/gale-stream/gale/topology"
)

func main() {
	gap := flag.Duration("gap", 2*time.Second, "how long a user may be quiet within one session")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		refuse("it takes no files; give the clicks on standard input")
	case *gap <= 0:
		refuse("--gap must be above zero")
	}

	cluster.Main("sessions", func(b *topology.Builder) {
		clicks := topology.AddSource(b, "clicks", func() *input { return &input{} })
		sessions := actors.AddActor[Session](b, "sessions",
			func() actor.Actor { return newSessionizer(*gap) }, clicks.Fields("User")).Parallelism(2)
		topology.AddSink(b, "print", func() printer { return printer{} }, sessions.Global())
	})
}

func refuse(why string) {
	fmt.Fprintln(os.Stderr, "sessions:", why)
	os.Exit(2)
}

// input is the source of clicks. A record's position is its line number.
type input struct {
	lines chan string
	err   error
	line  int
}

func (in *input) Open(task *topology.Task) error {
	in.lines = make(chan string, 64)
	go func() {
		defer task.Wake()
		defer close(in.lines)
		scanner := bufio.NewScanner(os.Stdin)
		for scanner.Scan() {
			select {
			case in.lines <- strings.TrimPrefix(scanner.Text(), "\ufeff"):
				task.Wake()
			case <-task.Context().Done():
				return
			}
		}
		in.err = scanner.Err()
	}()
	return nil
}

func (in *input) Read() (Click, int, error) {
	for {
		select {
		case line, ok := <-in.lines:
			in.line++
			switch fields := strings.Fields(line); {
			case !ok && in.err != nil:
				return Click{}, 0, topology.Permanent(fmt.Errorf("line %d: %w", in.line, in.err))
			case !ok:
				return Click{}, 0, topology.ErrFinished
			case len(fields) > 0:
				return Click{fields[0], strings.Join(fields[1:], " ")}, in.line, nil
			}
		default:
			return Click{}, 0, topology.ErrIdle
		}
	}
}

type printer struct{}

func (printer) Write(_ context.Context, sessions []Session) error {
	for _, s := range sessions {
		if _, err := fmt.Printf("%s\t%s\n", s.User, strings.Join(s.Pages, " > ")); err != nil {
			return topology.Permanent(err)
		}
	}
	return nil
}
