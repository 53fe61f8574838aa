package confine

import (
	"encoding/json"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"syscall"

	landlocksys "github.com/landlock-lsm/go-landlock/landlock/syscall"
	"golang.org/x/sys/unix"
)

const (
	// workerUser is used if the machine has it, and otherwise nobody.
	workerUser = "gale-worker"
	nobody     = 65534
	// separateUserNeeds lets a supervisor change a worker's user, stop it, and share files with it.
	separateUserNeeds = 1<<unix.CAP_SETUID | 1<<unix.CAP_KILL | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
)

// Detect tries each protection in a child process, since a container or a security module may refuse any of them.
func Detect() (m Means) {
	held := capabilities()
	// The first version of Landlock forbids all renames between folders, which sinks need.
	m.Landlock = landlockVersion() >= 2 && Means{Landlock: true}.works()
	// In a user namespace, a worker would lose the capabilities by which it reaches its files.
	if mounts := (Means{Mounts: true, UserNamespace: held == 0}); mounts.works() {
		m.Mounts, m.UserNamespace = true, mounts.UserNamespace
	}
	id := nobody
	if u, err := user.Lookup(workerUser); err == nil {
		id, _ = strconv.Atoi(u.Uid) // it is a number on Linux
	}
	if held&separateUserNeeds == separateUserNeeds && id != os.Getuid() && (Means{User: id}).works() {
		m.User = id
	}
	return m
}

func landlockVersion() int {
	version, err := landlocksys.LandlockGetABIVersion()
	if err != nil {
		return 0
	}
	return version
}

func (m Means) works() bool {
	cmd := &exec.Cmd{Args: []string{"gale"}, Dir: "/"}
	m.Apply(cmd, Policy{Hidden: []string{"/sys", "/dev/zero"}, ReadOnly: []string{"/sys/kernel"}})
	return cmd.Run() == nil
}

// Apply changes a command that has not started, so that its program runs under a policy.
// The command must have its Env. The process keeps its ID.
// If it cannot be confined, it says why on its standard error and exits with 1.
func (m Means) Apply(cmd *exec.Cmd, p Policy) {
	if m == (Means{}) {
		return
	}
	request, _ := json.Marshal(launch{Means: m, Policy: p, Program: cmd.Path, Dir: cmd.Dir}) // these types always can be
	// This path is the running binary even after an upgrade has replaced the file.
	cmd.Path, cmd.Dir = "/proc/self/exe", "/"
	cmd.Env = append(slices.Clip(cmd.Env), launchVariable+"="+string(request))
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	attr := cmd.SysProcAttr
	if m.Mounts {
		attr.Cloneflags |= unix.CLONE_NEWNS
	}
	if m.UserNamespace {
		attr.Cloneflags |= unix.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attr.AmbientCaps = []uintptr{unix.CAP_SYS_ADMIN}
	}
}
