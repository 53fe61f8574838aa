package scratch

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestOnlyAbandonedDirectoriesAreRemoved(t *testing.T) {
	parent := t.TempDir()
	t.Setenv("TMPDIR", parent)
	create := func() *Dir {
		d, err := CreateTemporary()
		if err == nil {
			err = os.WriteFile(filepath.Join(d.Path, "file"), nil, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		return d
	}
	unrelated := filepath.Join(parent, "photos")
	if err := os.Mkdir(unrelated, 0o700); err != nil {
		t.Fatal(err)
	}

	live, killed := create(), create()
	killed.Abandon()
	next := create()
	want := slices.Sorted(slices.Values([]string{live.Path, next.Path}))
	if got := List(parent); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}

	for _, d := range []*Dir{live, next} {
		if err := d.Remove(); err != nil {
			t.Error(err)
		}
	}
	if left, _ := filepath.Glob(filepath.Join(parent, "*")); !slices.Equal(left, []string{unrelated}) {
		t.Errorf("%v are left", left)
	}
}

func TestMemoryIsToldFromADisk(t *testing.T) {
	if _, err := os.Stat("/dev/shm"); err != nil {
		t.Skip(err)
	}
	if !isInMemory("/dev/shm") || isInMemory("/proc") {
		t.Errorf("/dev/shm: %v, /proc: %v", isInMemory("/dev/shm"), isInMemory("/proc"))
	}
}
