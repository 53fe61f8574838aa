package keyed

import (
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/running"
	"github.com/gale-stream/gale/topology/tuple"
)

// EmitOptions say when a bolt that updates its results emits them.
type EmitOptions struct {
	Emit      string        `yaml:"emit" default:"updates" enum:"updates,each,final" help:"With updates, the keys that have changed are emitted at the interval in emit_every. With each, that happens after each tuple. With final, a key is emitted only when it closes or expires, or the input ends, and the output has no updates."`
	EmitEvery time.Duration `yaml:"emit_every" min:"1ms" help:"How often updates are emitted, apart from at each checkpoint. The default is 100ms."`
	Until     string        `yaml:"until" help:"A field of the key that has a time, such as window_end. When the watermark passes it, the key closes: its results stay, its state is deleted, and further tuples become dead letters."`
}

// runningBolt has what aggregate, top and dedupe have in common while they are added.
type runningBolt struct {
	builder *topology.Builder
	name    string
	by      keyFields
	options running.Options[key]
	times   tuple.TimeFormat

	inputs  []flux.Input
	updates topology.Updates
	// declared has the fields of the input's rows, without the kind of change. It is nil if they are not known.
	declared []string
}

func newRunningBolt(b *topology.Builder, name string, by keyFields, ttl time.Duration, emit EmitOptions,
	times flux.TimeOptions, inputs []flux.Input,
) *runningBolt {
	r := &runningBolt{builder: b, name: name, by: by, inputs: inputs}
	r.updates, r.declared = change.Of(b, name, inputs...), flux.DeclaredFields(inputs)
	if r.updates.IsUpdating() {
		r.declared = slices.DeleteFunc(r.declared, func(field string) bool { return field == change.Field })
	}
	if slices.Contains(by, change.Field) {
		r.reject("by", fmt.Errorf("%s cannot be part of the key, because it has the kind of change", change.Field))
	}
	r.times = times.ParseTimeOptions(r.reject)
	r.options = running.Options[key]{
		Every: emit.EmitEvery, Each: emit.Emit == "each", Final: emit.Emit == "final", TTL: ttl,
		FollowsWatermark: emit.Until == "" && slices.Contains(by, "window_end"),
	}
	if emit.Until != "" {
		r.closeAt(emit.Until)
	}
	return r
}

func (r *runningBolt) reject(option string, err error) { r.builder.Reject(r.name, option, err) }

func (r *runningBolt) closeAt(field string) {
	if !slices.Contains(r.by, field) {
		r.reject("until", fmt.Errorf("%q must be one of the fields in by, %s", field, r.by))
	}
	reader, _ := flux.NewTimeReader(field, r.times, r.by) // Its only error is the one above.
	r.options.Until = func(k key) (time.Time, error) { return reader.Read(r.by.tuple(k, 0)) }
}

// addOldRows turns an input of upserts into one with retractions, by putting the bolt NAME.rows before this one.
func (r *runningBolt) addOldRows() {
	if r.updates.Mode != topology.Upserts {
		return
	}
	options := DedupeOptions{By: r.updates.Key, EmitOptions: EmitOptions{Emit: "each"}}
	rows := addLast(r.builder, r.name+".rows", options, []flux.Input{r.inputs[0].Stream().None()})
	r.inputs = []flux.Input{rows.None()}
	r.updates = r.inputs[0].Updates()
}

func (r *runningBolt) groupedInputs() []flux.Input {
	return grouped(r.builder, r.name, "by", r.by, r.inputs...)
}

// read returns a tuple's key and change. A tuple of an append-only input is an insert.
func (r *runningBolt) read(t tuple.Tuple) (k key, row change.Row[tuple.Tuple], err error) {
	row.Value = t
	if r.updates.IsUpdating() {
		if row, err = change.FromTuple(t); err != nil {
			return "", row, err
		}
	}
	k, err = r.by.key(row.Value)
	return k, row, r.readError(row.Kind, err)
}

// output returns the tuple for a change to the results.
func (r *runningBolt) output(kind change.Kind, row tuple.Tuple) tuple.Tuple {
	if r.options.Final {
		return row
	}
	return change.Tuple(kind, row)
}

// readError returns the error for a tuple whose row is not valid. The retraction of such a row must not fail, because
// the record that has corrected the row would become a dead letter.
func (r *runningBolt) readError(kind change.Kind, err error) error {
	if err != nil && r.updates.Mode == topology.Retracting && !kind.Adds() {
		return running.ErrNeverAdded
	}
	return err
}
