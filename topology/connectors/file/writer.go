package file

import (
	"slices"

	"github.com/gale-stream/gale/topology"
)

// mostAbandoned bounds the times that a writer is remembered to have gone back.
const mostAbandoned = 8

// writer is a journal's entry for a sink with one state folder.
type writer struct {
	State     string `json:"state"`
	Component string `json:"component"`
	published
	// Abandoned has where it was each time that an older copy of the state was put back, oldest first.
	Abandoned []published `json:"abandoned,omitempty"`
}

// published is what has been published of one checkpoint. All tasks have published those before it.
type published struct {
	Checkpoint uint64 `json:"checkpoint"`
	// Tasks have published their first part, and LastParts has the last of those that have published more.
	Tasks     []int       `json:"tasks"`
	LastParts map[int]int `json:"last_parts,omitempty"`
	// Step is the one that brought the writer to this checkpoint.
	Step uint64 `json:"step"`
}

func (p *published) has(s topology.Staged) bool {
	return slices.Contains(p.Tasks, s.Task) && s.Part <= p.LastParts[s.Task]
}

func (p *published) add(s topology.Staged) {
	if !slices.Contains(p.Tasks, s.Task) {
		p.Tasks = append(p.Tasks, s.Task)
	}
	if s.Part == 0 {
		return
	}
	if p.LastParts == nil {
		p.LastParts = map[int]int{}
	}
	p.LastParts[s.Task] = s.Part
}

func (w *writer) moveTo(checkpoint, step uint64) {
	if checkpoint <= w.Checkpoint {
		w.Abandoned = append(w.Abandoned[max(0, len(w.Abandoned)+1-mostAbandoned):], w.published)
	}
	w.published = published{Checkpoint: checkpoint, Step: step}
}

// hadBeforeGoingBack recognises published output from a later copy of the state, which was put back after an older one.
func (w *writer) hadBeforeGoingBack(s topology.Staged, seen uint64) bool {
	for _, p := range w.Abandoned {
		if seen < p.Step {
			return s.Checkpoint < p.Checkpoint || s.Checkpoint == p.Checkpoint && p.has(s)
		}
	}
	return false
}
