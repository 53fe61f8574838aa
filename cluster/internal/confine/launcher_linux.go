package confine

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const launchVariable = "GALE_CONFINED_LAUNCH"

// launch is what a launcher is asked to do. With no Program it only tries the means.
type launch struct {
	Means        Means
	Policy       Policy
	Program, Dir string
}

// The launcher runs during initialization, so that the main function of a user's own gale never runs unconfined.
// Go keeps initialization on one thread, which matters because Landlock and capabilities belong to a thread.
func init() {
	request, ok := os.LookupEnv(launchVariable)
	if !ok {
		return
	}
	var l launch
	err := errors.Join(json.Unmarshal([]byte(request), &l), os.Unsetenv(launchVariable))
	if err == nil {
		err = l.run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the worker cannot be started:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

func (l launch) run() error {
	if l.Means.Mounts {
		if err := mountAll(l.Policy.rules()); err != nil {
			return err
		}
		l.Policy = Policy{} // the mounts have left nothing for Landlock to hide
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	if l.Means.Landlock {
		if err := restrict(l.Policy); err != nil {
			return fmt.Errorf("apply Landlock: %w", err)
		}
	}
	if err := dropPrivileges(l.Means.User); err != nil {
		return fmt.Errorf("drop privileges: %w", err)
	}
	// A working folder that was entered before the mounts would lead beneath them.
	if err := os.Chdir(l.Dir); err != nil || l.Program == "" {
		return err
	}
	// A process that was forked while the binary was being written keeps it busy for a moment.
	for tries := 1; ; tries++ {
		err := syscall.Exec(l.Program, os.Args, os.Environ())
		if !errors.Is(err, syscall.ETXTBSY) || tries == 20 {
			return fmt.Errorf("execute %s: %w", l.Program, err)
		}
		time.Sleep(time.Duration(tries) * time.Millisecond)
	}
}
