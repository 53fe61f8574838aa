package kafka

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology"
)

func (c *committer) transactionalID(state string, task int) string {
	return fmt.Sprintf("gale-%s-%s-%d", state, c.task.Component(), task)
}

func (c *committer) Publish(ctx context.Context, staged topology.Staged) error {
	if staged.Published {
		return nil
	}
	records, err := unstage(staged.Data)
	if err != nil {
		return topology.Permanent(fmt.Errorf("the records of checkpoint %d cannot be read: %w", staged.Checkpoint, err))
	}
	from, _, _ := cutOrigin(staged.Data) // unstage has checked it
	for i, r := range records {
		if i == 0 || r.Topic != records[i-1].Topic {
			c.rulesOf(ctx, r.Topic)
		}
	}
	late := time.AfterFunc(c.access.timeout, func() {
		c.task.Report(fmt.Errorf("kafka at %s has not confirmed a transaction within %v",
			c.access.brokers, c.access.timeout))
	})
	defer late.Stop()

	c.transactorMu.Lock()
	defer c.transactorMu.Unlock()
	id := c.transactionalID(staged.StateID, staged.Task)
	topic := records[0].Topic // an offset must be of a partition that exists
	return c.transact(ctx, id, c.transactionTime(), func(ctx context.Context, t *transactor) error {
		m, err := t.readMarker(ctx, topic)
		if err != nil {
			return err
		}
		if write, err := c.decide(m, staged, from, records); !write {
			return err
		}
		m.set(position{from.run, staged.Checkpoint, staged.Part})
		return t.write(ctx, records, m)
	})
}

// decide reports whether the records are to be written.
func (c *committer) decide(m *marker, s topology.Staged, from origin, records []*kgo.Record) (write bool, _ error) {
	id := c.transactionalID(s.StateID, s.Task)
	switch m.judge(s, from.run, from.run == c.run, from.registeredIn == xxh3.HashString(id)) {
	case written:
		return false, nil
	case unwritten:
		if latest := m.latest(); latest.Run != from.run && latest.Checkpoint >= s.Checkpoint {
			c.task.Warn("the state is older than the topic's output, so records since then may be written again",
				"topic", records[0].Topic, "checkpoint", s.Checkpoint, "written", latest.Checkpoint)
		}
		return true, nil
	case presumablyUnwritten:
		c.task.Warn("Kafka has no note of a checkpoint that the last run took, so its records are written now; "+
			"if the group was deleted since, they may be there twice", "group", id, "checkpoint", s.Checkpoint)
		return true, nil
	case forgotten: // only the user can tell
	}
	switch s.Checkpoint {
	case uint64(c.encoder.ResendCheckpoint):
		c.task.Warn("resend_checkpoint is set, so records that Kafka may have are written", "checkpoint", s.Checkpoint)
		return true, nil
	case uint64(c.encoder.SkipCheckpoint):
		c.task.Warn("skip_checkpoint is set, so records that Kafka may lack are left out", "checkpoint", s.Checkpoint)
		return false, nil
	}
	return false, topology.Permanent(fmt.Errorf(
		"cannot tell whether the records of checkpoint %d, taken at %s, were written to topic %q: the last run stopped "+
			"before it had noted that, and the group %q no longer says, as happens after offsets.retention.minutes or "+
			"when the group or the topic is deleted; look for them in the topic, and set the bolt's option "+
			"skip_checkpoint: %[1]d if they are there, or resend_checkpoint: %[1]d if they are not or may be repeated",
		s.Checkpoint, s.Time.UTC().Format(time.RFC3339), records[0].Topic, id))
}

// register puts the run in a topic's marker before any checkpoint has its records, so a later run that does not
// find it there knows that Kafka has forgotten. It returns the hash of the group's id, or zero if that fails.
func (c *committer) register(topic string) uint64 {
	id := c.transactionalID(c.task.StateID(), c.task.Index())
	if time.Since(c.registered[topic]) < renewEvery {
		return xxh3.HashString(id)
	}
	if !c.rulesOf(c.task.Context(), topic).settled { // the topic is yet to be created, or the brokers do not answer
		return 0
	}
	// The task must not wait for a Publish, which may take as long as an outage.
	free := c.transactorMu.TryLock()
	if !free {
		return 0
	}
	defer c.transactorMu.Unlock()
	err := c.transact(c.task.Context(), id, c.access.timeout, func(ctx context.Context, t *transactor) error {
		m, err := t.readMarker(ctx, topic)
		if err != nil {
			return err
		}
		last, _ := m.find(c.run)
		m.set(last)
		return t.writeMarkerAlone(ctx, topic, m)
	})
	if err != nil { // Publish waits out the outage, and reports it
		return 0
	}
	if c.registered == nil || len(c.registered) == mostRules {
		c.registered = map[string]time.Time{}
	}
	c.registered[topic] = time.Now()
	return xxh3.HashString(id)
}
