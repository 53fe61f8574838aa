// Package blob keeps topologies' binaries in a folder, each named by its SHA-256.
package blob

import (
	"crypto/sha256"
	"debug/buildinfo"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/gale-stream/gale/cluster/internal/disk"
)

const (
	// MaxBytes is the largest binary.
	MaxBytes = 1 << 30
	// unclaimedFor is how long a binary may wait for the submit or the restore that will refer to it.
	unclaimedFor = 10 * time.Minute

	module = "github.com/gale-stream/gale"
)

var digestForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

// ErrBadContent marks a failure that is the sender's and not the disk's.
var ErrBadContent = errors.New("the code is refused")

// IsDigest reports whether a name has the form of a digest, and so is safe in a path.
func IsDigest(name string) bool { return digestForm.MatchString(name) }

// Folder is safe for concurrent use.
type Folder struct {
	dir string

	mu sync.Mutex
	// claimed has the binaries that were in use at some sweep since they last arrived.
	claimed map[string]bool
}

// Open creates the folder if need be.
func Open(dir string) (*Folder, error) {
	return &Folder{dir: dir, claimed: map[string]bool{}}, os.MkdirAll(dir, 0o700)
}

// Path returns where a binary is or would be.
func (f *Folder) Path(digest string) string { return filepath.Join(f.dir, digest) }

// Has reports whether a binary is here.
func (f *Folder) Has(digest string) bool {
	_, err := os.Stat(f.Path(digest))
	return IsDigest(digest) && err == nil
}

// Keep reports whether a binary is here, and protects it as if it had just arrived.
func (f *Folder) Keep(digest string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.claimed, digest)
	return IsDigest(digest) && os.Chtimes(f.Path(digest), time.Time{}, time.Now()) == nil
}

// Put stores a binary, if it has that digest.
func (f *Folder) Put(digest string, content io.Reader) error {
	if !IsDigest(digest) {
		return fmt.Errorf("%w: %q is not a SHA-256", ErrBadContent, digest)
	}
	defer f.Keep(digest)
	return disk.WriteDurably(f.Path(digest), 0o700, func(w io.Writer) error {
		got, size, err := Digest(io.TeeReader(io.LimitReader(content, MaxBytes+1), w))
		switch {
		case err != nil:
			return err
		case size > MaxBytes:
			return fmt.Errorf("%w: it has more than %d bytes", ErrBadContent, MaxBytes)
		case got != digest:
			return fmt.Errorf("%w: its SHA-256 is %s and not %s", ErrBadContent, got, digest)
		}
		return nil
	})
}

// Verify reports whether a binary is here and intact, and removes a damaged one.
func (f *Folder) Verify(digest string) bool {
	if !IsDigest(digest) {
		return false
	}
	got, _, err := DigestFile(f.Path(digest))
	if err == nil && got != digest {
		_ = os.Remove(f.Path(digest)) // a fetch replaces it in any case
	}
	return err == nil && got == digest
}

// Sweep removes what is no longer used.
func (f *Folder) Sweep(used map[string]bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	entries, _ := os.ReadDir(f.dir) // the next sweep tries again
	for _, e := range entries {
		info, err := e.Info()
		if name := e.Name(); used[name] {
			f.claimed[name] = true
		} else if err == nil && (f.claimed[name] || time.Since(info.ModTime()) > unclaimedFor) {
			_ = os.Remove(f.Path(name))
			delete(f.claimed, name)
		}
	}
}

// Digest returns the SHA-256 and the size of a stream.
func Digest(r io.Reader) (digest string, size int64, err error) {
	sum := sha256.New()
	size, err = io.Copy(sum, r)
	return hex.EncodeToString(sum.Sum(nil)), size, err
}

// DigestFile is Digest for a file.
func DigestFile(path string) (digest string, size int64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer file.Close()
	return Digest(file)
}

// Platform returns the system that a binary is for, such as linux/amd64, if it is a Gale program.
func Platform(path string) (string, error) {
	info, err := buildinfo.ReadFile(path)
	if err != nil {
		return "", errors.New("it is not a Go program")
	}
	if info.Main.Path != module && !slices.ContainsFunc(info.Deps, func(m *debug.Module) bool { return m.Path == module }) {
		return "", errors.New("it is not built with Gale")
	}
	settings := map[string]string{}
	for _, s := range info.Settings {
		settings[s.Key] = s.Value
	}
	return settings["GOOS"] + "/" + settings["GOARCH"], nil
}
