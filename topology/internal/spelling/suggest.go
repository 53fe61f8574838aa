package spelling

import (
	"fmt"
	"slices"
	"strings"
)

// Meant returns the candidate that name is likely a slip for, if any is.
func Meant(name string, candidates []string) string {
	if nearest, edits := Nearest(name, candidates); edits <= max(2, len(nearest)/3) && edits < len(nearest) {
		return nearest
	}
	return ""
}

// DidYouMean ends a message with what [Meant] finds, and is otherwise empty.
func DidYouMean(name string, candidates []string) string {
	if nearest := Meant(name, candidates); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

// HasField reports whether a name is that of a declared field, or may be nested in one.
func HasField(name string, declared []string) bool {
	return slices.ContainsFunc(declared, func(field string) bool {
		return name == field || strings.HasPrefix(name, field+".")
	})
}

// CheckField refuses a name that is not among a stream's declared fields. Nil stands for fields that are not known.
func CheckField(name string, declared []string) error {
	if declared == nil || HasField(name, declared) {
		return nil
	}
	if guess := DidYouMean(name, declared); guess != "" {
		return fmt.Errorf("unknown field %q%s", name, guess)
	}
	return fmt.Errorf("unknown field %q; the fields are %q", name, declared)
}
