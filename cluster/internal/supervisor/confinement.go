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
	// publicFolder has what all workers may read. A file that is replaced can be shared only by way of its folder.
	publicFolder = "public"
	// launchesFolder has the supervisor's own copy of each launch file, since a worker can change the one in its folder.
	launchesFolder = "launches"
)

// confinement is what a keeper remembers of the files that its worker may and may not see.
type confinement struct {
	// copies has the content of the files that were copied for the worker, by the names of their settings.
	copies map[string][]byte
	// covered has the hidden files that the worker would see if they were replaced.
	covered map[string]fs.FileInfo
}

// prepareConfinement finds out how workers can be confined here, and logs what is lacking.
func (s *supervisor) prepareConfinement() error {
	s.means = confine.Detect()
	m := s.means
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
	}
	return errors.Join(os.MkdirAll(s.path(publicFolder), 0o700), os.MkdirAll(s.path(launchesFolder), 0o700))
}

func (s *supervisor) privatePaths() confine.Policy {
	p := confine.Private(s.StateDir, s.DaemonData)
	p.Hidden = append(p.Hidden, s.Data, s.deadLetterDir())
	devices, _ := os.ReadDir("/dev") // a disk would yield every file on it
	for _, d := range devices {
		if d.Type() == fs.ModeDevice {
			p.Hidden = append(p.Hidden, filepath.Join("/dev", d.Name()))
		}
	}
	return p
}

// policy creates the worker's own folders, since only those that exist can be allowed.
func (k *keeper) policy(binary string) (confine.Policy, error) {
	p, l := k.privatePaths(), k.launch
	p.ReadOnly = append(p.ReadOnly, binary, l.BundleFile, k.path(publicFolder))
	p.Writable = []string{k.dir, filepath.Dir(k.logFile()), l.StateFolder}
	for _, folder := range p.Writable {
		if err := os.MkdirAll(folder, 0o700); err != nil {
			return p, err
		}
	}
	letters := filepath.Join(k.deadLetterDir(), l.Topology)
	_ = os.MkdirAll(letters, 0o700) // the worker reports it, if it ever needs the folder
	p.Writable = append(p.Writable, letters)

	k.confinement.covered = map[string]fs.FileInfo{}
	for _, path := range p.Hidden {
		if info, err := os.Stat(path); k.means.Mounts && err == nil && info.Mode().IsRegular() && p.HidesOnlyFile(path) {
			k.confinement.covered[path] = info
		}
	}
	return p, nil
}

func (k *keeper) warnOfUncoveredFiles() {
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
func (k *keeper) copyFiles() (settings map[string]string, _ error) {
	settings = workerSettings(k.Config)
	if k.confinement.copies == nil {
		k.confinement.copies = map[string][]byte{}
	}
	for key, original := range settings {
		if !k.means.HidesFiles() || !strings.HasSuffix(key, ".file") {
			continue
		}
		content, err := os.ReadFile(original)
		if err != nil {
			continue // the worker reports it under the path that the user gave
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

// refuseLinks keeps a worker from having the supervisor read a hidden file for it, by a link in a folder of its own.
func refuseLinks(folder string) error {
	return filepath.WalkDir(folder, func(path string, d fs.DirEntry, err error) error {
		if err == nil && path != folder && !d.IsDir() && !d.Type().IsRegular() {
			return errors.New(path + " is not a regular file; remove it")
		}
		return nil
	})
}
