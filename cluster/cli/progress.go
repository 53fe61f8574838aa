package cli

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/local"
)

const (
	progressEvery = 250 * time.Millisecond
	eraseLine     = "\r\x1b[K"
)

// screen is standard error with a line of progress that makes way for whatever else is written.
type screen struct {
	w io.Writer

	mu           sync.Mutex
	shown, ended bool
}

func (s *screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	return s.w.Write(p)
}

func (s *screen) erase() {
	if s.shown {
		s.shown = false
		fmt.Fprint(s.w, eraseLine)
	}
}

func (s *screen) endProgress() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.erase()
	s.ended = true
}

// hasTerminalToItself is false if tuples are typed on the terminal or printed there.
func hasTerminalToItself(types []string) bool {
	isTerminal := func(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
	shared := slices.Contains(types, "stdout") && isTerminal(os.Stdout) || slices.Contains(types, "stdin") && isTerminal(os.Stdin)
	return isTerminal(os.Stderr) && !shared && os.Getenv("TERM") != "dumb"
}

func (s *screen) showProgress(run *local.Run, began time.Time) {
	go func() {
		for range time.Tick(progressEvery) {
			line := progressLine(run.Measure(), time.Since(began))
			if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 {
				line = clip(line, width-1)
			}
			if !s.draw(line) {
				return
			}
		}
	}()
}

func progressLine(m api.Metrics, elapsed time.Duration) string {
	elapsed = elapsed.Round(time.Second)
	if m.Stall != nil { // the figures stand still, and the cause needs their room
		_, cause, _ := strings.Cut(m.Stall.Reason, ", because ")
		return fmt.Sprintf("%s  stalled: %s", elapsed, oneLine(cause))
	}
	total := m.Spouts.Total
	line := fmt.Sprintf("%s  %d read  %d acked  %.0f/s  %d failed  %d dead-lettered", elapsed,
		total.Emitted-min(total.Replayed, total.Emitted), total.Acked, m.Spouts.PerSecond.Acked,
		total.Failed, total.DeadLettered)
	if total.Retried > 0 {
		line += fmt.Sprintf("  %d retried", total.Retried)
	}
	if m.Bottleneck != nil {
		line += "  slowest: " + m.Bottleneck.Component
	}
	return line
}

func (s *screen) draw(line string) (goOn bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.shown = !s.ended; s.shown {
		fmt.Fprint(s.w, eraseLine, line)
	}
	return s.shown
}
