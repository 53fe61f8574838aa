package pgsource

import (
	"context"
	"fmt"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

func (s *server) judgeServer() *Finding {
	switch {
	case s.Version < leastVersion:
		return mend("", "it is PostgreSQL %d, and Gale needs %d or later", s.Version/10000, leastVersion/10000)
	case s.Standby:
		return mend("", "it is a standby; give the primary's url")
	case s.WALLevel != "logical":
		return mend("ALTER SYSTEM SET wal_level = logical; -- then restart the server", "wal_level is %s, and not logical", s.WALLevel)
	}
	return nil
}

// checkup gathers findings.
type checkup struct {
	catalogue
	found []Finding
}

// note adds a problem, or else that the subject is fine.
func (c *checkup) note(subject string, problem *Finding, format string, args ...any) {
	if problem != nil {
		c.found = append(c.found, problem.about(subject, Problem))
	} else {
		c.found = append(c.found, Finding{Subject: subject, Text: fmt.Sprintf(format, args...)})
	}
}

func (c *checkup) warn(subject string, f *Finding) {
	if f != nil {
		c.found = append(c.found, f.about(subject, Warning))
	}
}

// Check says whether a source can be read, and changes nothing. Its fixes are in the order in which to run them.
func Check(ctx context.Context, config Config, l lake.Lake) []Finding {
	c := &checkup{catalogue: catalogue{Config: &config}}
	if err := c.run(ctx, l); err != nil {
		c.note("server", mend("", "%v", err), "")
	}
	return c.found
}

func (c *checkup) run(ctx context.Context, l lake.Lake) error {
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	defer hangUp(conn)
	if c.server, err = describeServer(ctx, conn); err != nil {
		return err
	}
	if c.note("server", c.judgeServer(), "PostgreSQL %d, with wal_level logical", c.Version/10000); c.Version < leastVersion || c.Standby {
		return nil
	}
	if c.KeepsAnyWAL {
		c.warn("server", mend("", "max_slot_wal_keep_size is not set, so the log can fill the disk while the pipeline is stopped"))
	}
	if c.AnyStandbyHoldsCommits {
		c.warn("server", mend("", "synchronous_standby_names has *, so commits may wait for the lake; name the standbys there"))
	}
	c.note("privileges", c.tryReplication(ctx), "%s may replicate", c.User)
	s, stored, err := c.standing(ctx, conn, l)
	if err != nil {
		return err
	}
	if c.probe, err = newProber(ctx, conn); err != nil {
		return err
	}
	seen, err := c.survey(ctx, conn)
	if err != nil {
		return err
	}
	c.note("publication", c.judgePublication(seen.publication), "%s %s", c.names.Publication, existence(seen.OID != 0))
	for _, t := range seen.tables {
		c.judgeMembership(t, seen.publication)
	}
	absent, err := c.absences(ctx, conn, seen.tables, stored.copyTables())
	if err != nil {
		return err
	}
	c.found = append(c.found, c.findings(seen.tables, absent)...)
	for _, t := range seen.tables {
		if r := stored.Tables[t.Name]; r != nil {
			c.found = append(c.found, r.rowFindings(t.Name)...)
		}
	}
	requests, err := l.SnapshotRequests(ctx, c.Source)
	c.checkSlot(s, &stored, requests)
	return err
}

func existence(exists bool) string {
	if exists {
		return "exists"
	}
	return "will be made"
}

// tryReplication goes by a real connection, since a managed server grants the right by a role of its own.
func (c *checkup) tryReplication(ctx context.Context) *Finding {
	conn, err := c.replicate(ctx)
	switch {
	case err == nil:
		hangUp(conn)
		return nil
	case !c.MayReplicate:
		return mend(fmt.Sprintf("ALTER ROLE %s REPLICATION;", printedName(c.User)), "%s may not replicate", c.User)
	}
	return mend("", "%v", err)
}

func (c *checkup) checkSlot(s slot, stored *record, requests []lake.SnapshotRequest) {
	// A snapshot needs a slot and a sender beside the stream's. The room comes first, since a fix may create a slot.
	slots, senders := 2, 2
	if s.exists {
		slots--
	}
	if s.holder != 0 {
		senders--
	}
	c.checkRoom("max_replication_slots", c.MaxSlots, c.FreeSlots, slots)
	c.checkRoom("max_wal_senders", c.MaxSenders, c.FreeSenders, senders)

	problem := c.judgeSlot(s)
	if lost := c.evidentLoss(stored, s); lost != nil {
		problem = c.obstacle(lost, s, requests)
		if problem == nil {
			c.warn("slot", lost.finding())
			return
		}
	}
	state := existence(s.exists)
	if s.exists {
		state = fmt.Sprintf("retains %d MiB of the log", s.retained>>20)
	}
	c.note("slot", problem, "%s %s", c.names.Slot, state)
	c.warn("slot", c.judgeRetention(s))
}

func (c *checkup) checkRoom(setting string, most, free, needed int) {
	if free < needed {
		fix := fmt.Sprintf("ALTER SYSTEM SET %s = %d; -- then restart the server", setting, most+needed-free)
		c.note("server", mend(fix, "%s leaves %d free, and the source needs %d more", setting, free, needed), "")
	}
}
