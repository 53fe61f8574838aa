package container

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const roleVariable = "CONTAINER_TEST_PROGRAM"

func TestMain(m *testing.M) {
	if os.Getenv(roleVariable) == "" {
		os.Exit(m.Run())
	}
	Init()
	if os.Args[1] == "exit" {
		os.Exit(7)
	}
	// The shell ends first, so its child becomes an orphan. A zombie would go on taking signals.
	out, err := exec.Command("sh", "-c", "sleep 0.1 & echo $!").Output()
	var orphan int
	_, _ = fmt.Sscan(string(out), &orphan)
	for began := time.Now(); syscall.Kill(orphan, 0) == nil && time.Since(began) < 30*time.Second; {
		time.Sleep(10 * time.Millisecond)
	}
	fmt.Println(err, syscall.Kill(orphan, 0))
	time.Sleep(time.Minute)
}

func startAsInit(t *testing.T, argument string) (*exec.Cmd, *bufio.Reader) {
	cmd := exec.CommandContext(t.Context(), os.Args[0], argument)
	cmd.Env = append(os.Environ(), roleVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID}
	out, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if os.IsPermission(err) {
		t.Skip("a PID namespace needs root:", err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return cmd, bufio.NewReader(out)
}

func TestInitExitsWithTheProgramsStatus(t *testing.T) {
	cmd, _ := startAsInit(t, "exit")
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("it ended with %v", err)
	}
}

func TestInitReapsOrphansHidesArgumentsAndForwardsSignals(t *testing.T) {
	cmd, out := startAsInit(t, "--token=secret")
	if line, _ := out.ReadString('\n'); strings.TrimSpace(line) != "<nil> no such process" {
		t.Errorf("the errors of the shell and of a signal to its orphan are %q", line)
	}
	arguments, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", cmd.Process.Pid))
	if err != nil || bytes.Contains(arguments, []byte("secret")) {
		t.Errorf("PID 1 shows %q, %v", arguments, err)
	}
	if err := cmd.Process.Signal(syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); cmd.ProcessState.ExitCode() != 128+int(syscall.SIGTERM) {
		t.Errorf("it ended with %v", err)
	}
}
