package worker

import (
	"errors"
	"os"
	"path/filepath"
)

// noteDismissal keeps a supervisor that is out of touch from starting the worker again from its cache.
// It returns the cause of the worker's end.
func (p *process) noteDismissal(cause error) error {
	if errors.Is(cause, errDismissed) {
		return errors.Join(cause, os.WriteFile(filepath.Join(p.dir, DismissedFile), nil, 0o600))
	}
	return cause
}
