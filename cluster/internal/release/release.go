// Package release names the release of Gale that is compiled into this program.
package release

import "runtime/debug"

// Name returns the module's version, or "(devel)" for a build from a checkout.
func Name() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "unknown"
	}
	for _, m := range append(info.Deps, &info.Main) {
		if m.Path == "github.com/gale-stream/gale" && m.Version != "" {
			return m.Version
		}
	}
	return "(devel)"
}
