//go:build !linux

package confine

import "os/exec"

// Detect finds no protections, since all of them are Linux's.
func Detect() Means { return Means{} }

// Apply leaves the command as it is.
func (Means) Apply(*exec.Cmd, Policy) {}
