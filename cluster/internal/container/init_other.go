//go:build !linux

package container

// Init does nothing, since only Linux has containers.
func Init() {}
