// Package spelling checks names, and finds the one that a mistyped one was meant to be.
package spelling

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// longestName bounds the quadratic comparison; nothing longer is a typo.
const longestName = 256

// Nearest returns the candidate fewest edits away from name, ignoring case, and that number of edits.
func Nearest(name string, candidates []string) (nearest string, edits int) {
	name = strings.ToLower(name[:min(len(name), longestName)])
	edits = longestName
	for _, c := range candidates {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(c)); d < edits {
			nearest, edits = c, d
		}
	}
	return nearest, edits
}
