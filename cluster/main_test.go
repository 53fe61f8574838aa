package cluster_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gale-stream/gale/cluster"
	"github.com/gale-stream/gale/topology"
)

// programVariable makes the test binary run one of the programs instead of the tests.
const programVariable = "CLUSTER_TEST_PROGRAM"

var programs = map[string]func(*topology.Builder){
	"finite":  oneRecord(topology.ErrFinished, func() {}),
	"endless": oneRecord(topology.ErrIdle, func() {}),
	"stuck":   oneRecord(topology.ErrIdle, func() { select {} }),
	"failing": oneRecord(topology.Permanent(errors.New("the disk is gone")), func() {}),
	"invalid": func(*topology.Builder) {},
}

func TestMain(m *testing.M) {
	if name := os.Getenv(programVariable); name != "" {
		cluster.Main(name, programs[name])
		fmt.Println("main returned")
		return
	}
	m.Run()
}

// oneRecord is a source that reads one record and from then on returns rest, and a bolt that calls work.
func oneRecord(rest error, work func()) func(*topology.Builder) {
	return func(b *topology.Builder) {
		records := topology.AddSource(b, "source", func() *source { return &source{rest: rest} })
		topology.AddBolt(b, "bolt", func() bolt { return work }, records.Shuffle())
	}
}

type source struct {
	rest error
	read bool
}

func (s *source) Read() (string, int, error) {
	if s.read {
		return "", 0, s.rest
	}
	s.read = true
	return "record", 1, nil
}

func (*source) Ack(int) { fmt.Println("record acked") }

type bolt func()

func (work bolt) Execute(string, *topology.Emitter[topology.None]) error {
	fmt.Println("bolt working")
	work()
	return nil
}

func (bolt) Finish(*topology.Emitter[topology.None]) error {
	fmt.Println("bolt finished")
	return nil
}

type process struct {
	t     *testing.T
	cmd   *exec.Cmd
	lines *bufio.Scanner
	// output is what has been read so far, of both streams.
	output string
}

func start(t *testing.T, program string, variables ...string) *process {
	t.Helper()
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute) // only ends a hang
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self)
	cmd.Dir = t.TempDir()
	cmd.Env = append([]string{programVariable + "=" + program, "GORACE=atexit_sleep_ms=0"}, variables...)
	output, err := cmd.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	cmd.Stderr = cmd.Stdout
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return &process{t: t, cmd: cmd, lines: bufio.NewScanner(output)}
}

func (p *process) readLine() bool {
	more := p.lines.Scan()
	p.output += p.lines.Text() + "\n"
	return more
}

func (p *process) await(text string) {
	p.t.Helper()
	for !strings.Contains(p.output, text) {
		if !p.readLine() {
			p.t.Fatalf("the output ended without %q:\n%s", text, p.output)
		}
	}
}

func (p *process) signal(s os.Signal) {
	p.t.Helper()
	if err := p.cmd.Process.Signal(s); err != nil {
		p.t.Fatal(err)
	}
}

func (p *process) wantExit(status int, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.await(text)
	}
	for more := true; more; {
		more = p.readLine()
	}
	if err := p.cmd.Wait(); p.cmd.ProcessState.ExitCode() != status {
		p.t.Errorf("the process ended with %v, want status %d:\n%s", err, status, p.output)
	}
}

func TestMainReturnsWhenTheSpoutsFinish(t *testing.T) {
	start(t, "finite").wantExit(0, "record acked", "bolt finished", "main returned")
}

func TestFirstSignalDrains(t *testing.T) {
	for _, s := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(s.String(), func(t *testing.T) {
			p := start(t, "endless")
			p.await("bolt working")
			p.signal(s)
			p.wantExit(0, "endless: draining", "record acked", "bolt finished", "main returned")
		})
	}
}

func TestSecondSignalExitsThoughABoltIsStuck(t *testing.T) {
	p := start(t, "stuck")
	p.await("bolt working")
	p.signal(os.Interrupt)
	p.await("interrupt again to stop at once")
	p.signal(os.Interrupt)
	p.wantExit(130, "stuck: stopped without draining")
}

func TestInvalidTopologyExitsWithOne(t *testing.T) {
	start(t, "invalid").wantExit(1, "invalid: ", "it has no spout")
}

func TestBadSettingExitsWithOne(t *testing.T) {
	start(t, "finite", "GALE_LOG_LEVEL=loud").wantExit(1, `finite: GALE_LOG_LEVEL: log.level: "loud"`)
}

func TestFailedRunExitsWithOne(t *testing.T) {
	start(t, "failing").wantExit(1, "failing: ", "the disk is gone")
}
