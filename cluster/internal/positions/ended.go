package positions

import pb "github.com/gale-stream/gale/cluster/internal/clusterpb"

// This file remembers the tasks that have ended, so that a worker which restarts does not run them again.

// Ended reports whether a task has ended, and if so whether that was at the end of its input.
func (s *Store) Ended(task int) (ended, inputEnded bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	inputEnded, ended = s.file.Own.Ended.GetInputEnded()[uint32(task)]
	return ended, inputEnded
}

// Defects returns what had failed for good when the last task ended.
func (s *Store) Defects() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.file.Own.Ended.GetDefects()
}

// NoteEnd writes at once, since the tasks downstream hear of the end next.
func (s *Store) NoteEnd(task int, inputEnded bool, defects string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forgot {
		return
	}
	own := s.file.Own
	if own.Ended.GetInputEnded() == nil {
		own.Ended = &pb.EndedTasks{Deployment: own.Deployment, InputEnded: map[uint32]bool{}}
	}
	own.Ended.InputEnded[uint32(task)], own.Ended.Defects = inputEnded, defects
	s.noteChange()
	s.write()
}

// ForgetEnds makes the worker's next process open all tasks, and asks for that process.
func (s *Store) ForgetEnds() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.forgot {
		return
	}
	s.forgot, s.file.Own.Ended = true, &pb.EndedTasks{Deployment: s.file.Own.Deployment}
	s.noteChange()
	s.write()
	close(s.forgotten)
}

// Forgotten is closed after ForgetEnds.
func (s *Store) Forgotten() <-chan struct{} { return s.forgotten }
