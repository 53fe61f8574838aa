package topology

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gale-stream/gale/topology/deadletter"
)

const (
	// How often a source looks for letters to replay, in a folder and in an archive.
	folderPoll, archivePoll = 500 * time.Millisecond, time.Second
	// archiveWait bounds a call to an archive. shortArchiveWait is for the first and the last, which would otherwise
	// hold up a task's start and end during an outage.
	archiveWait, shortArchiveWait = 30 * time.Second, 3 * time.Second
	// ticketsPerFetch is how many batches are read at once.
	ticketsPerFetch = 16
)

// letterQueue gives a source task the letters that are queued for replay, and removes them once they are settled.
// A watcher goroutine polls the queue, and makes the removals from an archive.
type letterQueue struct {
	// pending says that there may be letters to store or to replay.
	pending atomic.Bool
	task    *Task
	// The letters come from archive, unless that is nil. Any that are queued in files are then moved there.
	archive  *deadletter.Archive
	files    deadletter.Store
	hasFiles bool
	// replays says that this task emits letters. Only the first does if they cannot be locked, or if its checkpoints
	// must know of all that were emitted.
	replays bool

	// latest is the watcher's last look at the queue, until the task takes it.
	latest           atomic.Pointer[queueView]
	settled, stopped chan struct{}

	// The rest belongs to the task's goroutine, up to mu.
	hasLooked bool
	view      queueView
	// claims are all that are not yet removed, and unread those of them that have letters to emit.
	claims map[*openClaim]bool
	unread []*openClaim
	// restored and removed are for the journal's notes of letters, by their ids.
	restored map[string]int
	removed  map[string]bool

	mu sync.Mutex
	// toRemove has the settled claims on the archive, and wereRemoved those that the watcher has removed.
	toRemove, wereRemoved []*openClaim
}

// queueView is what one look at the queue found.
type queueView struct {
	inFiles bool
	tickets []deadletter.Ticket
	empty   bool
}

// openClaim is a batch of letters that the task is replaying, from a file or from the archive.
type openClaim struct {
	letters []deadletter.Letter
	file    *deadletter.Claim
	fetched *deadletter.Replay

	next, settled int
	// keep says that a letter could be neither processed nor stored again.
	keep bool
}

// replayedLetter is where a record came from, if not from the source.
type replayedLetter struct {
	claim        *openClaim
	id, position string
}

func (q *letterQueue) startWatching() {
	q.archive = q.task.host.Plan().DeadLetters
	q.files, q.hasFiles = letterFiles(q.task.host)
	q.replays = q.task.Index() == 0 || q.archive == nil && !q.task.Checkpointed()
	q.claims, q.settled, q.stopped = map[*openClaim]bool{}, make(chan struct{}, 1), make(chan struct{})
	q.pending.Store(true)
	go q.watch(q.task.ctx)
}

func (q *letterQueue) stopWatching() {
	<-q.stopped
	for c := range q.claims {
		if c.file != nil {
			_ = c.file.Release() // it was only read
		}
	}
	if q.archive == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), shortArchiveWait)
	defer cancel()
	q.removeSettled(ctx)
	q.archive.Close()
}

func (q *letterQueue) watch(ctx context.Context) {
	defer close(q.stopped)
	var attendance io.Closer
	every, wasEmpty := folderPoll, true
	if q.archive != nil {
		every = archivePoll
	}
	unmeasured := q.task.Index() == 0
	for tick := time.Tick(every); ctx.Err() == nil; {
		if attendance == nil && q.hasFiles {
			attendance, _ = q.files.Attend()
		}
		select {
		case <-ctx.Done():
		case <-q.settled:
			q.removeSettled(ctx)
		case <-tick:
			q.removeSettled(ctx)
			view, err := q.look(ctx, archiveWait)
			if deadletter.IsMistake(err) { // an outage matters only once there are letters to store
				q.warnUnreadable(err)
			}
			if err == nil && unmeasured { // an earlier run may have left letters
				unmeasured = false
				q.task.letterSpace.measure(ctx)
			}
			if err == nil && q.replays && (!view.empty || !wasEmpty) {
				wasEmpty = view.empty
				q.latest.Store(&view)
				q.pending.Store(true)
				q.task.Wake()
			}
		}
	}
	if attendance != nil {
		_ = attendance.Close()
	}
}

func (q *letterQueue) look(ctx context.Context, within time.Duration) (view queueView, err error) {
	spout := q.task.Component()
	inFiles := q.hasFiles && len(q.files.Queued(spout)) > 0
	if q.archive == nil {
		return queueView{inFiles: inFiles, empty: !inFiles}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, within)
	defer cancel()
	if inFiles {
		_, err = deadletter.Move(ctx, q.files, q.archive, []string{spout})
	}
	if err == nil && q.replays {
		view.tickets, err = q.archive.Tickets(ctx, spout)
	}
	view.empty = err == nil && !inFiles && len(view.tickets) == 0
	return view, err
}

func (q *letterQueue) warnUnreadable(err error) {
	if q.task.ctx.Err() != nil {
		return
	}
	if q.task.Config().DeadLettersOnly { // the run would otherwise succeed without having done its job
		q.task.host.Defect(fmt.Errorf("dead letters that wait for replay cannot be read: %w", err))
		return
	}
	q.task.Warn("dead letters that wait for replay cannot be read", "error", err)
}

// replaying reports whether letters are known to wait for their emit.
func (q *letterQueue) replaying() bool {
	return len(q.unread) > 0 || q.view.inFiles || len(q.view.tickets) > 0
}

func (q *letterQueue) nextQueued() (*deadletter.Letter, *replayedLetter) {
	if !q.replays {
		return nil, nil
	}
	if len(q.unread) == 0 {
		q.updateView()
	}
	for len(q.unread) == 0 && q.view.inFiles {
		q.claimFile()
	}
	for len(q.unread) == 0 && len(q.view.tickets) > 0 {
		q.fetch()
	}
	if len(q.unread) == 0 {
		return nil, nil
	}
	c := q.unread[0]
	l := &c.letters[c.next]
	c.next++
	if c.next == len(c.letters) {
		q.unread = q.unread[1:]
	}
	return l, &replayedLetter{c, l.ID, l.Position}
}

// updateView makes the first look itself, or a source with little input would finish before the watcher's.
func (q *letterQueue) updateView() {
	q.noteRemoved()
	if view := q.latest.Swap(nil); view != nil {
		q.view, q.hasLooked = *view, true
	}
	if q.hasLooked {
		return
	}
	within := shortArchiveWait
	if q.task.Config().DeadLettersOnly {
		within = archiveWait
	}
	var err error
	q.view, err = q.look(q.task.ctx, within)
	q.hasLooked = true
	if err != nil {
		q.warnUnreadable(err)
	}
}

func (q *letterQueue) claimFile() {
	file, err := q.files.Claim(q.task.Component())
	if err != nil {
		q.warnUnreadable(err)
	}
	q.view.inFiles = file != nil
	if file != nil {
		q.begin(&openClaim{letters: file.Letters, file: file})
	}
}

func (q *letterQueue) fetch() {
	claimed := map[string]bool{}
	for c := range q.claims {
		claimed[c.fetched.Batch()] = true
	}
	var tickets []deadletter.Ticket
	for ; len(q.view.tickets) > 0 && len(tickets) < ticketsPerFetch; q.view.tickets = q.view.tickets[1:] {
		if t := q.view.tickets[0]; !claimed[t.Batch()] {
			tickets = append(tickets, t)
		}
	}
	ctx, cancel := context.WithTimeout(q.task.ctx, archiveWait)
	defer cancel()
	fetched, err := q.archive.Fetch(ctx, tickets)
	if err != nil {
		q.warnUnreadable(err)
	}
	if err != nil && !deadletter.IsMistake(err) { // the watcher brings the tickets again once the outage is over
		q.view.tickets = nil
	}
	for _, replay := range fetched {
		q.begin(&openClaim{letters: replay.Letters, fetched: replay})
	}
}

func (q *letterQueue) begin(c *openClaim) {
	q.claims[c] = true
	if len(c.letters) > 0 {
		q.unread = append(q.unread, c)
	}
	q.finishIfSettled(c)
}

// settle notes that a replayed letter is needed no more, or if it is not safe, that it is.
func (q *letterQueue) settle(replay *replayedLetter, safe bool) {
	replay.claim.settled++
	replay.claim.keep = replay.claim.keep || !safe
	q.finishIfSettled(replay.claim)
}

// A batch that must be kept stays claimed until the task ends, or it would be replayed without end.
func (q *letterQueue) finishIfSettled(c *openClaim) {
	if c.settled < len(c.letters) || c.keep {
		return
	}
	if c.fetched != nil {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.toRemove = append(q.toRemove, c)
		nudge(q.settled)
		return
	}
	if err := c.file.Done(); err != nil {
		q.task.Warn("replayed dead letters cannot be deleted, and stay queued", "error", err)
		return
	}
	q.release(c)
	q.pending.Store(true)
}

// removeSettled is called by the watcher, and once more after it has ended.
func (q *letterQueue) removeSettled(ctx context.Context) {
	q.mu.Lock()
	claims := slices.Clone(q.toRemove)
	q.mu.Unlock()
	for some := range slices.Chunk(claims, ticketsPerFetch) {
		var replays []*deadletter.Replay
		for _, c := range some {
			replays = append(replays, c.fetched)
		}
		if err := q.archive.Done(ctx, replays); err != nil {
			q.task.Warn("replayed dead letters cannot be deleted yet, and stay queued", "error", err)
			return
		}
		q.mu.Lock()
		q.toRemove, q.wereRemoved = q.toRemove[len(some):], append(q.wereRemoved, some...)
		q.mu.Unlock()
		q.pending.Store(true)
	}
}

func (q *letterQueue) noteRemoved() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, c := range q.wereRemoved {
		q.release(c)
	}
	q.wereRemoved = nil
}

func (q *letterQueue) release(c *openClaim) {
	delete(q.claims, c)
	if !q.task.Checkpointed() {
		return
	}
	if q.removed == nil {
		q.removed = map[string]bool{}
	}
	for _, l := range c.letters {
		q.removed[l.ID] = true
	}
}

// takeRemoved returns the ids of the letters that have left the queue since the last call, and whether all have.
func (q *letterQueue) takeRemoved() (ids map[string]bool, all bool) {
	ids, all = q.removed, q.view.empty && len(q.claims) == 0
	q.removed, q.view.empty = nil, q.view.empty && !all
	return ids, all
}
