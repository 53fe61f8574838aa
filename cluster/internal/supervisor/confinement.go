package supervisor

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gale-stream/gale/cluster/internal/confine"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/worker"
)

const (
	// publicFolder holds the files that all workers may read. They need a folder because they are replaced by
	// renaming, and access to a single file would not cover its replacement.
	publicFolder = "public"
	// launchesFolder has the supervisor's own copy of each launch file, since a worker can change the one in its
	// folder.
	launchesFolder = "launches"
)

// confinement is a monitor's record of the files that its worker may and may not see.
type confinement struct {
	// copies has the content of the files that were copied for the worker, by the names of their settings.
	copies map[string][]byte
	// covered has the hidden files that are masked individually. The worker can read one once it is replaced.
	covered map[string]fs.FileInfo
	// policy is that of the last process that this supervisor started.
	policy confine.Policy
}

// prepareConfinement detects how workers can be confined on this machine, and logs each missing protection.
func (s *supervisor) prepareConfinement() error {
	s.protections = confine.Detect()
	m := s.protections
	s.Log.Info("the protections for workers",
		"landlock", m.Landlock, "mount_namespace", m.Mounts, "separate_user", m.User != 0)
	switch {
	case !m.HidesFiles():
		s.Log.Warn("this machine lacks Landlock and mount namespaces, so a topology can read the daemons' " +
			"credentials and other topologies' secrets; both need Linux 5.19 or later")
	case !m.Landlock:
		s.Log.Warn("this machine lacks Landlock, so a worker may be able to read the secrets of other workers " +
			"through /proc; it needs Linux 5.19 or later")
	case !m.Mounts:
		s.Log.Warn("this machine lacks mount namespaces for workers, so they cannot create anything directly in "+
			"these folders, or use what appears there after they start", "folders", s.privatePaths().FoldersAbove())
	}
	if m.User == 0 {
		s.Log.Info("this machine lacks a separate user for workers, since the supervisor may not change users")
	} else {
		s.Log.Warn("workers run as a separate user, but can still read and write every file that is not hidden, "+
			"as root can; to limit that, run the supervisor as a user of its own", "user", m.User)
	}
	return errors.Join(os.MkdirAll(s.path(publicFolder), 0o700), os.MkdirAll(s.path(launchesFolder), 0o700))
}

// privatePaths returns the part of the policy that is the same for all workers.
func (s *supervisor) privatePaths() confine.Policy {
	p := confine.Private(s.StateDir, s.DaemonData)
	p.Hidden = append(p.Hidden, s.Data, s.deadLetterDir())
	devices, _ := os.ReadDir("/dev") // Reading a block device would expose every file on it.
	for _, d := range devices {
		if d.Type() == fs.ModeDevice {
			p.Hidden = append(p.Hidden, filepath.Join("/dev", d.Name()))
		}
	}
	return p
}

// policy returns the worker's access policy. It creates the worker's folders, since only existing ones can be allowed.
func (k *monitor) policy(binary string) (confine.Policy, error) {
	p, l := k.privatePaths(), k.launch
	p.ReadOnly = append(p.ReadOnly, binary, l.BundleFile, k.path(publicFolder))
	p.Writable = []string{k.dir, filepath.Dir(k.logFile()), l.StateFolder, l.LocalStateFolder}
	for _, folder := range p.Writable {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return p, err
		}
	}
	letters := filepath.Join(k.deadLetterDir(), l.Topology)
	_ = os.MkdirAll(letters, 0o700) // The worker reports a failure if it ever needs the folder.
	p.Writable = append(p.Writable, letters)

	k.confinement.covered = map[string]fs.FileInfo{}
	for _, path := range p.Hidden {
		if !k.protections.Mounts || !p.HidesOnlyFile(path) {
			continue
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			k.confinement.covered[path] = info
		}
	}
	k.confinement.policy = p
	return p, nil
}

// explain adds the cause to a worker's error about a file, if that cause is its confinement.
func (k *monitor) explain(errorText string) string {
	if errorText == "" {
		return ""
	}
	if cause := k.protections.Explain(k.confinement.policy, errorText); cause != "" {
		return worker.Excerpt(errorText + "; " + cause)
	}
	return errorText
}

func (k *monitor) warnOfUncoveredFiles() {
	for path, old := range k.confinement.covered {
		if now, err := os.Stat(path); err == nil && !os.SameFile(old, now) {
			k.log.Warn("a hidden file was replaced, so this worker can read it until the topology is rebalanced; "+
				"keep such files in /etc/gale, in a data folder, or in a folder that --hide names", "file", path)
			delete(k.confinement.covered, path)
		}
	}
}

// copyFiles keeps copies of the TLS files and the like in the worker's folder, and returns the settings that name them.
// The originals may be in a hidden folder, and may be replaced while the worker runs.
func (k *monitor) copyFiles() (settings map[string]string, _ error) {
	settings = workerSettings(k.Config)
	if k.confinement.copies == nil {
		k.confinement.copies = map[string][]byte{}
	}
	for key, original := range settings {
		if !k.protections.HidesFiles() || !strings.HasSuffix(key, ".file") {
			continue
		}
		content, err := os.ReadFile(original)
		if err != nil {
			continue // The worker reports the error, with the path that the user gave.
		}
		settings[key] = filepath.Join(k.dir, key)
		if old, ok := k.confinement.copies[key]; ok && bytes.Equal(old, content) {
			continue
		}
		if err := disk.Write(settings[key], content); err != nil {
			return nil, err
		}
		k.confinement.copies[key] = content
	}
	return settings, nil
}

// trustedLaunchFile falls back on the worker's own file only for a worker that an earlier release started.
func (s *supervisor) trustedLaunchFile(folder string) string {
	if path := s.path(launchesFolder, folder); sizeOf(path) > 0 {
		return path
	}
	return s.path("workers", folder, worker.LaunchFile)
}

// refuseLinks returns an error if a worker's folder holds anything but folders and regular files. Otherwise a worker
// could make the supervisor read a hidden file for it through a symbolic link.
func refuseLinks(folder string) error {
	return filepath.WalkDir(folder, func(path string, d fs.DirEntry, err error) error {
		if err == nil && path != folder && !d.IsDir() && !d.Type().IsRegular() {
			return errors.New(path + " is not a regular file; remove it")
		}
		return nil
	})
}
