package objects

import (
	"context"
	"errors"
	"os"
	"strings"
	"sync"

	"github.com/gale-stream/gale/topology/support/scratch"
)

// Once a store has maxMemoryBytes in memory, objects of at least minFileBytes go to temporary files.
const (
	maxMemoryBytes = 16 << 20
	minFileBytes   = 16 << 10
)

// memory is a store in a map. It does not copy the bytes that it is given or those that it returns.
type memory struct {
	mu      sync.Mutex
	objects map[string]memoryObject
	// bytes is the size of the objects that are in memory.
	bytes int
	// dir is nil until a file is needed.
	dir    *scratch.Dir
	closed bool
}

// memoryObject has either data or a file.
type memoryObject struct {
	size int
	data []byte
	file string
}

// NewMemory returns a store that lasts until it is closed. A small one touches no file.
func NewMemory() Store { return &memory{objects: map[string]memoryObject{}} }

func (*memory) Check(context.Context) error { return nil }

func (m *memory) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.dir != nil {
		_ = m.dir.Remove() // A later process deletes what remains.
	}
	m.dir, m.closed = nil, true
}

func (m *memory) Put(_ context.Context, key string, data []byte, replace bool) error {
	object, err := m.newObject(data)
	if err != nil {
		return err
	}
	m.mu.Lock()
	old, taken := m.objects[key]
	if taken && !replace {
		m.mu.Unlock()
		return errors.Join(ErrExists, object.removeFile())
	}
	m.objects[key] = object
	m.bytes += len(object.data) - len(old.data)
	m.mu.Unlock()
	return old.removeFile()
}

func (m *memory) newObject(data []byte) (memoryObject, error) {
	dir, err := m.dirFor(len(data))
	if dir == "" {
		return memoryObject{size: len(data), data: data}, err
	}
	file, err := os.CreateTemp(dir, "")
	if err != nil {
		return memoryObject{}, err
	}
	object := memoryObject{size: len(data), file: file.Name()}
	_, err = file.Write(data)
	if err = errors.Join(err, file.Close()); err != nil {
		return memoryObject{}, errors.Join(err, object.removeFile())
	}
	return object, nil
}

// dirFor returns the directory for a new object, or "" if it stays in memory. All do on a machine that has no place
// for temporary files.
func (m *memory) dirFor(size int) (_ string, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if size < minFileBytes || m.bytes+size <= maxMemoryBytes || m.closed {
		return "", nil
	}
	if m.dir == nil {
		m.dir, err = scratch.CreateTemporary()
	}
	switch {
	case IsPermanent(classifyFileError(err)):
		return "", nil
	case err != nil:
		return "", err
	}
	return m.dir.Path, nil
}

func (o memoryObject) removeFile() error {
	if o.file == "" {
		return nil
	}
	return os.RemoveAll(o.file)
}

func (m *memory) Get(_ context.Context, key string) ([]byte, error) {
	m.mu.Lock()
	object, ok := m.objects[key]
	m.mu.Unlock()
	if !ok {
		return nil, ErrNotFound
	}
	if object.file == "" {
		return object.data, nil
	}
	data, err := os.ReadFile(object.file)
	if isAbsent(err) {
		return nil, ErrNotFound
	}
	return data, err
}

func (m *memory) List(_ context.Context, prefix string) (found []Object, _ error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, object := range m.objects {
		if strings.HasPrefix(key, prefix) {
			found = append(found, Object{Key: key, Size: int64(object.size)})
		}
	}
	return found, nil
}

func (m *memory) Delete(_ context.Context, key string) error {
	m.mu.Lock()
	object := m.objects[key]
	delete(m.objects, key)
	m.bytes -= len(object.data)
	m.mu.Unlock()
	return object.removeFile()
}
