package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/gale-stream/gale/topology"
)

const standardInput = "-"

// files is the source. Reading can block, so a goroutine does it and wakes the task.
type files struct {
	paths    []string
	task     *topology.Task
	passages chan located
	// err and flaws are written before passages is closed.
	err     error
	flaws   []error
	readAll bool
}

type located struct {
	Passage
	at place
}

func (f *files) Open(task *topology.Task) error {
	var errs []error
	for _, path := range f.paths {
		if info, err := os.Stat(path); path != standardInput && err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", path, errors.Unwrap(err)))
		} else if path != standardInput && info.IsDir() {
			errs = append(errs, fmt.Errorf("%s is a directory", path))
		}
	}
	if err := errors.Join(errs...); err != nil {
		return topology.Permanent(err)
	}
	f.task, f.passages = task, make(chan located, 16)
	go func() {
		defer task.Wake()
		defer close(f.passages)
		for i := 0; i < len(f.paths) && f.err == nil; i++ {
			f.err = f.readFile(f.paths[i])
		}
	}()
	return nil
}

func (f *files) readFile(path string) (err error) {
	file, name := os.Stdin, "standard input"
	if path != standardInput {
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
		name = path
	}
	flaw, err := readPassages(name, file, func(p located) error {
		select {
		case f.passages <- p:
			f.task.Wake()
			return nil
		case <-f.task.Context().Done():
			return f.task.Context().Err()
		}
	})
	f.flaws = append(f.flaws, flaw)
	return err
}

func (f *files) Read() (Passage, place, error) {
	select {
	case p, ok := <-f.passages:
		if ok {
			return p.Passage, p.at, nil
		}
		if f.readAll = true; f.err != nil {
			return Passage{}, place{}, topology.Permanent(f.err)
		}
		return Passage{}, place{}, topology.ErrFinished
	default:
		return Passage{}, place{}, topology.ErrIdle
	}
}

// Close reports bad bytes only now, so that the counts of the good ones are still printed.
func (f *files) Close() error {
	if !f.readAll {
		return nil
	}
	return errors.Join(f.flaws...)
}
