package redis

import (
	"context"
	"slices"

	goredis "github.com/redis/go-redis/v9"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/tuple"
)

type bolt struct {
	boltClient
	encoder
	// progress outlasts an outage, after which the engine gives Write the same batch,
	// so that a node which is down does not make the others count twice.
	progress []progress
	commands []goredis.Cmder
	sent     []int
}

// progress is what is known of one record.
type progress struct {
	done, fractional bool
	fault            error
}

func (b *bolt) Open(task *topology.Task) error { return b.connect(task, b.options.Connection) }

func (b *bolt) Write(ctx context.Context, records []tuple.Tuple) error {
	if len(b.progress) == 0 {
		b.progress = append(b.progress, make([]progress, len(records))...)
	}
	// There are at most three rounds: the script is sent in full from the second on, and a record turns fractional once.
	for round, again := 0, true; again; round++ {
		b.encode(ctx, records, round > 0)
		b.client.send(ctx, b.commands)
		var outage error
		if again, outage = b.readAnswers(records, round > 0); outage != nil {
			return b.client.explain(outage)
		}
	}
	failed := topology.RecordErrors{}
	for i, p := range b.progress {
		if p.fault != nil {
			failed[i] = p.fault
		}
	}
	if b.progress = b.progress[:0]; len(failed) > 0 {
		return failed
	}
	return nil
}

// encode leaves out what would count twice. Other records are all sent again from the first that is not done, which keeps their order.
// That one must lead, since the library leaves a master that has become a replica only if a pipeline's first answer is READONLY.
func (b *bolt) encode(ctx context.Context, records []tuple.Tuple, fullScript bool) {
	b.commands, b.sent = slices.Delete(b.commands, 0, len(b.commands)), b.sent[:0]
	for i, in := range records {
		p := &b.progress[i]
		if p.fault != nil || p.done && (len(b.sent) == 0 || b.options.accumulates()) {
			continue
		}
		p.done = false
		args, err := b.command(in, p.fractional)
		if err != nil {
			p.fault = topology.Permanent(err)
			continue
		}
		if fullScript && args[0] == "evalsha" {
			args[0], args[1] = "eval", script
		}
		b.commands, b.sent = append(b.commands, goredis.NewCmd(ctx, args...)), append(b.sent, i)
	}
}

func (b *bolt) readAnswers(records []tuple.Tuple, fullScript bool) (again bool, outage error) {
	for n, i := range b.sent {
		switch p, err := &b.progress[i], b.commands[n].Err(); {
		case err == nil:
			p.done = true
		case !fullScript && says(err, "NOSCRIPT"):
			again = true
		case !p.fractional && says(err, "not an integer"): // a whole amount, for a total that has a fraction
			p.fractional, again = true, true
		case says(err, recordFaults...):
			key, _, _ := b.target.render(records[i])
			p.fault = keyError(key, err)
		case outage == nil:
			outage = err
		}
	}
	return again, outage
}
