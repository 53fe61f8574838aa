package objects

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
)

func TestALargeStoreInMemoryMovesToFiles(t *testing.T) {
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	wantFiles := func(pattern string, want int) {
		t.Helper()
		if files, _ := filepath.Glob(filepath.Join(temporary, pattern)); len(files) != want {
			t.Fatalf("there are %d files, and there should be %d: %v", len(files), want, files)
		}
	}
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	const size, inMemory = 1 << 20, maxMemoryBytes >> 20
	content := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, size) }

	store := NewMemory()
	for i := range inMemory + 3 {
		if i == inMemory {
			wantFiles("*", 0)
		}
		check(store.Put(t.Context(), fmt.Sprint(i), content(i), false))
	}
	last := fmt.Sprint(inMemory + 2)
	check(store.Put(t.Context(), last, content(inMemory+2), true))
	if err := store.Put(t.Context(), last, content(0), false); !errors.Is(err, ErrExists) {
		t.Errorf("a second write gave %v", err)
	}
	wantFiles("*/*", 3)
	for i := range inMemory + 3 {
		if data, err := store.Get(t.Context(), fmt.Sprint(i)); err != nil || !bytes.Equal(data, content(i)) {
			t.Errorf("object %d has %d bytes: %v", i, len(data), err)
		}
	}

	check(store.Delete(t.Context(), last))
	wantFiles("*/*", 2)
	store.Close()
	check(store.Put(t.Context(), "late", content(0), false))
	wantFiles("*", 0)
}
