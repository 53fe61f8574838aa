package cdc

import (
	"context"
	"errors"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

const (
	// listedEvents is how many of a table's quarantined messages are reported with their places and reasons.
	listedEvents = 10
	// A quarantine with more files or bytes than these has its count saved in the lake.
	largeQuarantineFiles, largeQuarantineBytes = 16, 1 << 20
	// maxQuarantineIDs bounds the memory for one table. Beyond it, a message that is there twice may count twice.
	maxQuarantineIDs = 4 << 20
	// maxDamagedFiles bounds the errors that are reported of one table's files.
	maxDamagedFiles = 10
)

// quarantineCounter counts the messages in one table's quarantine, and reads again only what has changed.
type quarantineCounter struct {
	lake.QuarantineCount
	// latest has the newest message first.
	latest []progress.QuarantinedEvent

	// read has the fingerprint of each file whose messages are in ids or in beyond.
	read map[string]bool
	// ids are sorted hashes, which take a fraction of the memory of a map.
	ids    []uint64
	beyond int64
}

func (c *quarantineCounter) isEmpty() bool { return c.Messages == 0 && len(c.Damaged) == 0 }

// update follows a listing of a table's files, which must not be empty. With save, it may write the count to the lake.
// After an error it begins again.
func (c *quarantineCounter) update(ctx context.Context, l lake.Lake, files []lake.QuarantineFile, save bool) error {
	fingerprint := lake.Fingerprint(files...)
	if fingerprint == c.Files {
		return nil
	}
	err := c.count(ctx, l, files, fingerprint, save)
	if err == nil {
		c.latest, err = latestQuarantined(ctx, l, files)
	}
	if err != nil {
		*c = quarantineCounter{}
	}
	return err
}

func (c *quarantineCounter) count(
	ctx context.Context, l lake.Lake, files []lake.QuarantineFile, fingerprint string, save bool,
) error {
	id, large := files[0].TableID, isLargeQuarantine(files)
	if large && c.read == nil {
		saved, err := l.QuarantineCount(ctx, id)
		if err == nil && saved.Files == fingerprint { // after any error, the files themselves are counted
			c.QuarantineCount = saved
			return nil
		}
	}
	isRead := func(f lake.QuarantineFile) bool { return c.read[lake.Fingerprint(f)] }
	unread := slices.DeleteFunc(slices.Clone(files), isRead)
	if c.read == nil || len(files)-len(unread) < len(c.read) { // a file has been edited, replayed or deleted
		*c, unread = quarantineCounter{read: map[string]bool{}}, files
	}
	for _, file := range unread {
		if err := c.add(ctx, l, file); err != nil {
			return err
		}
	}
	c.compact()
	c.Files, c.Messages = fingerprint, int64(len(c.ids))+c.beyond
	if large && save {
		_ = l.SaveQuarantineCount(ctx, id, c.QuarantineCount) // without it, readers only take longer
	}
	return nil
}

func (c *quarantineCounter) add(ctx context.Context, l lake.Lake, file lake.QuarantineFile) error {
	err := l.ReadQuarantine(ctx, file, func(r lake.Rejected) {
		if c.beyond > 0 {
			c.beyond++
			return
		}
		c.ids = append(c.ids, xxh3.HashString(r.ID))
		if len(c.ids) >= maxQuarantineIDs+maxQuarantineIDs/8 {
			c.compact()
		}
	})
	if errors.Is(err, lake.ErrDamaged) { // as by an edit
		if len(c.Damaged) < maxDamagedFiles {
			c.Damaged = append(c.Damaged, err.Error())
		}
		err = nil
	}
	c.read[lake.Fingerprint(file)] = true
	return err
}

// compact drops the ids of messages that were delivered more than once.
func (c *quarantineCounter) compact() {
	slices.Sort(c.ids)
	c.ids = slices.Compact(c.ids)
	if len(c.ids) > maxQuarantineIDs {
		c.beyond += int64(len(c.ids) - maxQuarantineIDs)
		c.ids = c.ids[:maxQuarantineIDs]
	}
}

func isLargeQuarantine(files []lake.QuarantineFile) bool {
	var size int64
	for _, f := range files {
		size += f.Size
	}
	return len(files) > largeQuarantineFiles || size > largeQuarantineBytes
}

// latestQuarantined reads only as many of the newest files as it needs. It returns the newest message first.
func latestQuarantined(
	ctx context.Context, l lake.Lake, files []lake.QuarantineFile,
) ([]progress.QuarantinedEvent, error) {
	var latest []progress.QuarantinedEvent
	for _, file := range slices.Backward(files[max(len(files)-listedEvents, 0):]) {
		var last []progress.QuarantinedEvent
		err := l.ReadQuarantine(ctx, file, func(r lake.Rejected) {
			last = append(last, progress.QuarantinedEvent{Place: r.Place(), Reason: r.Reason})
			last = last[max(len(last)-listedEvents, 0):]
		})
		if err != nil && !errors.Is(err, lake.ErrDamaged) { // the count reports a damaged file
			return nil, err
		}
		for _, event := range slices.Backward(last) {
			if !slices.Contains(latest, event) {
				latest = append(latest, event)
			}
			if len(latest) == listedEvents {
				return latest, nil
			}
		}
	}
	return latest, nil
}
