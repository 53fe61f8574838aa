package file

import (
	"cmp"
	"errors"
	"io/fs"
	"iter"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// mostOpen bounds the files that a task has open. Others are closed, and opened again when they change.
	mostOpen = 1024
	// A file that no longer matches is let go after this many polls without growth,
	// since its writer may still have it open.
	lingerPolls = 20
)

// follower reads its files in turn, oldest first. Each has a coroutine, which keeps its decoder's place.
type follower struct {
	*spout
	mostOpen int
	files    []*followed
	// open is a copy of files, for reportLag.
	open atomic.Pointer[[]*followed]
	// lookAgain is set when a file was truncated, since what follows that need not wait for a poll.
	lookAgain bool
}

type followed struct {
	*tail
	id identity
	// through is the size up to which it has been read.
	through int64
	// resume reads what the file has.
	resume func() (struct{}, bool)
	stop   func()
	// quiet counts the polls since the file last matched or grew.
	quiet int
	// sinceDeleted counts the polls that have found it deleted.
	sinceDeleted int
	// suspended is set when the file is closed before its end, so that a cut in a line is not taken for an error.
	suspended bool
}

func (f *follower) run() {
	defer func() {
		for _, file := range f.files {
			f.suspend(file)
		}
	}()
	ticker := time.NewTicker(f.options.PollEvery)
	defer ticker.Stop()
	f.open.Store(new([]*followed))
	if f.lines == nil {
		go f.reportLag()
	}
	for start := true; f.task.Context().Err() == nil; start = false {
		f.lookAgain = false
		changed, problems := f.survey(start)
		f.readInTurn(changed, start)
		if f.lookAgain {
			continue
		}
		if f.once() {
			f.closeOldest(len(f.files))
		}
		f.reportProblems(problems)
		f.feed.Flush()
		if f.once() {
			return
		}
		select {
		case <-ticker.C:
		case <-f.task.Context().Done():
		}
	}
}

// readInTurn reads the open files, and then those that are waiting to be opened.
func (f *follower) readInTurn(waiting []*known, start bool) {
	for f.task.Context().Err() == nil {
		for ; len(waiting) > 0 && len(f.files) < f.mostOpen; waiting = waiting[1:] {
			f.adopt(waiting[0])
		}
		if start && len(waiting) == 0 {
			f.feed.Then(func() { f.unfinished = nil })
		}
		f.open.Store(new(slices.Clone(f.files)))
		// Measuring the newest first means that whatever was written to an older file before is read before.
		for _, file := range slices.Backward(f.files) {
			file.measure()
		}
		f.files = slices.DeleteFunc(f.files, f.poll)
		if len(waiting) == 0 {
			return
		}
		f.closeOldest(len(waiting) + len(f.files) - f.mostOpen)
	}
}

// adopt opens a file. If that fails, the next poll tries again.
func (f *follower) adopt(k *known) {
	t, err := f.begin(k)
	switch {
	case errors.Is(err, errReplaced), errors.Is(err, fs.ErrNotExist):
		f.lookAgain = f.once()
		return
	case err != nil:
		k.failure = err
		if f.lines == nil {
			f.task.Warn("a file cannot be followed and will be tried again", "file", k.Name, "error", err)
		}
		return
	}
	file := &followed{tail: t, id: identify(k.home.info), through: -1}
	if k.home.stray {
		file.quiet = 1
	}
	file.resume, file.stop = iter.Pull(func(yield func(struct{}) bool) {
		file.pause = func() bool { return yield(struct{}{}) }
		if err := f.feed.Decode(t, t.input, f.reading); !file.suspended && f.task.Context().Err() == nil {
			k.failure = err
			f.report(err)
		}
		file.skipToEnd()
	})
	k.open, f.files = file, append(f.files, file)
	f.feed.Then(func() { f.following = append(f.following, t.shown) })
}

// poll reads a file up to the size that it was last seen to have, and reports whether it has been closed.
func (f *follower) poll(file *followed) (closed bool) {
	k, before := file.known, file.offset
	file.resume()
	if file.offset != before {
		file.quiet = min(file.quiet, 1)
	}
	if file.truncated {
		f.closeTruncated(file)
		return true
	}
	file.noteProgress(k.failure == nil && !file.input.InGzipMember())
	if size := file.size; size != file.through {
		file.through = size
		f.feed.Then(func() { file.shown.through = size })
	}
	switch {
	case k.hasIOError() && f.lines != nil: // the next poll tries again
		f.suspend(file)
	case file.quiet > lingerPolls, file.quiet > 0 && k.Failed:
		f.finish(file)
	default:
		return false
	}
	return true
}

// closeTruncated leaves it to the next survey to read the file from its top, after any copy of what it had.
func (f *follower) closeTruncated(file *followed) {
	f.lookAgain = true
	if f.newSearch(nil, f.ownsFile).copyOf(file.known) != nil {
		f.suspend(file) // the copy may have the rest of the last line
	} else {
		f.close(file)
	}
}

// closeOldest closes the files that have gone unchanged for longest.
func (f *follower) closeOldest(count int) {
	files := slices.Clone(f.files)
	slices.SortStableFunc(files, func(a, b *followed) int { return cmp.Compare(a.modified, b.modified) })
	for _, file := range files[:max(0, min(count, len(files)))] {
		if file.quiet > 0 || f.once() {
			f.finish(file)
		} else {
			f.suspend(file)
		}
		file.known.examined = true
	}
	f.files = slices.DeleteFunc(f.files, func(file *followed) bool { return file.known.open == nil })
}

// finish closes a file of which no more is expected in this run.
func (f *follower) finish(file *followed) {
	k, deleted := file.known, file.isDeleted()
	f.close(file)
	if file.quiet == 0 || k.failure != nil && f.once() { // a single run ends with the failure
		return
	}
	if k.failure != nil && f.lines != nil {
		f.task.Warn("a file that no longer matches could not be read to its end", "error", k.failure)
	}
	f.retire(k, deleted)
}

// suspend closes a file and drops what its decoder holds, which is read again when the file is next opened.
func (f *follower) suspend(file *followed) {
	file.suspended = true
	f.feed.Discard(func() { f.close(file) })
}

// close ends the input, so that a last line without a newline is a record.
func (f *follower) close(file *followed) {
	file.stop()
	file.file.Close()
	k := file.known
	k.open, k.Mark, k.Failed = nil, file.input.Flushed, k.isUndecodable()
	f.publish(k, nil)
	f.feed.Then(func() {
		f.following = slices.DeleteFunc(f.following, func(p *progress) bool { return p == file.shown })
	})
}
