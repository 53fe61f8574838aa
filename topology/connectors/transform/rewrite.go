package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/expression"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

var errUsesKind = errors.New("it uses _op, so a row and its retraction would no longer match; " +
	"first make the changes plain rows, with a map that has {set: {op: _op}, drop: [_op]}")

type rewriteFunc func(tuple.Tuple) (tuple.Tuple, error)

// rewriter describes a bolt that emits one tuple for each that it gets.
type rewriter struct {
	// newFunc is called once for each task.
	newFunc func() rewriteFunc
	// fields are those of the output, or nil if they are not known.
	fields []string
	// keyAfter returns the field of the output that has the value of a field of the input, if there is one.
	keyAfter func(field string) (string, bool)
	// readsClock is set if a row may be rewritten in another way when it is retracted.
	readsClock bool
	// layout describes the options that decide the output.
	layout string
}

// add adds the bolt. If its input is updating, the function gets the rows without their kind of change.
func (r rewriter) add(b *topology.Builder, name string, in topology.Updates, inputs []flux.Input) *component {
	if !in.IsUpdating() {
		c := topology.AddBolt(b, name, func() *rewriteBolt { return &rewriteBolt{rewrite: r.newFunc()} }, inputs...)
		c.Declare(r.fields...)
		return c
	}
	out, err := r.updatesAfter(in)
	b.Reject(name, "", err)
	out.Layout = r.layout
	out.ShortDeletes = out.Mode == topology.Upserts
	c := topology.AddBolt(b, name, func() *changeRewriter {
		return &changeRewriter{rewrite: r.newFunc(), in: in, out: out, heldRetractions: heldRetractions{}}
	}, change.InOrder(b, name, inputs...)...)
	change.Declare(c.Stream, out, r.fields...)
	if in.Mode == topology.Retracting {
		c.Filters()
	}
	return c.TakesUpdates()
}

func (r rewriter) updatesAfter(in topology.Updates) (topology.Updates, error) {
	out := topology.Updates{Mode: in.Mode, Keyed: in.Keyed, Paired: in.Paired}
	for _, field := range in.Key {
		renamed, isKept := r.keyAfter(field)
		if !isKept && in.Mode == topology.Upserts {
			return in, fmt.Errorf("its input has upserts, which need their key, and it changes or drops %q; "+
				"keep that field, or put a dedupe with keep: last before it, which adds the old rows", field)
		}
		if !isKept {
			out = topology.Updates{Mode: in.Mode}
			break
		}
		out.Key = append(out.Key, renamed)
	}
	if !r.readsClock {
		return out, nil
	}
	if !out.Keyed {
		return out, errors.New("it calls now, so a row and its retraction would no longer match, " +
			"and its output has no key to match them by; keep the fields of the input's key")
	}
	return topology.Updates{Mode: topology.Upserts, Key: out.Key}, nil
}

type rewriteBolt struct{ rewrite rewriteFunc }

func (r *rewriteBolt) Execute(in tuple.Tuple, out *emitter) error {
	t, err := r.rewrite(in)
	if err == nil {
		out.Emit(t)
	}
	return err
}

// changeRewriter is the bolt for an updating input.
type changeRewriter struct {
	rewrite rewriteFunc
	in, out topology.Updates
	heldRetractions
}

func (r *changeRewriter) Execute(in tuple.Tuple, out *emitter) error {
	row, err := change.FromTuple(in)
	if err != nil {
		return err
	}
	if r.out.Mode == topology.Upserts && !row.Kind.Adds() {
		if row.Kind == change.Delete || !r.in.Paired {
			out.Emit(deleteOf(row.Value, r.in.Key, r.out.Key))
		}
		return nil
	}
	t, err := r.rewrite(row.Value)
	switch {
	case retractsFailedRow(r.in, row.Kind, err):
		r.pass(row.Kind, nil, false, out)
		return nil
	case err != nil && r.out.Mode == topology.Upserts:
		return rejectUpsert(in, deleteOf(row.Value, r.in.Key, r.out.Key), err, out)
	case err != nil:
		r.noteFailure(out)
	case r.out.Paired:
		r.pass(row.Kind, change.Tuple(row.Kind, t), true, out)
	default:
		out.Emit(change.Tuple(row.Kind, t))
	}
	return err
}

// rejectUpsert makes a dead letter of an upsert that has failed for good, and deletes the row that it was to replace.
// Returning the error would discard that delete.
func rejectUpsert(in, deletion tuple.Tuple, why error, out *emitter) error {
	if !topology.IsPermanent(why) {
		return why
	}
	out.Emit(deletion)
	out.RejectStored(in, topology.CauseError, why)
	return nil
}

// deleteOf returns the delete of a row in a stream of upserts. It has the fields in key, under the names in as.
func deleteOf(row tuple.Tuple, key, as []string) tuple.Tuple {
	fields := make(tuple.Tuple, len(key))
	for i := range key {
		fields[i] = tuple.Field{Name: as[i], Value: row.Get(key[i])}
	}
	return change.Tuple(change.Delete, fields)
}

// isWithin reports whether a field is the outer one, or is nested in it.
func isWithin(field, outer string) bool { return field == outer || strings.HasPrefix(field, outer+".") }

// addChangeMap adds a map whose input and output are updating.
func addChangeMap(
	b *topology.Builder, name string, options MapOptions, m *mapper, updates topology.Updates, fields []string,
	inputs []flux.Input,
) *component {
	step := rewriter{
		newFunc:    func() rewriteFunc { return new(*m).apply },
		fields:     fields,
		keyAfter:   options.keyAfter,
		layout:     fmt.Sprintf("map %q %q %q %q;", options.Expr, options.Set, options.Keep, options.Drop),
		readsClock: expression.ReadsClock(options.Expr),
	}
	if readsKind(m.expr) {
		b.Reject(name, "expr", errUsesKind)
	}
	for i, pair := range options.Set {
		step.readsClock = step.readsClock || expression.ReadsClock(pair.Value)
		if pair.Name == change.Field || readsKind(m.set[i].value) {
			b.Reject(name, "set."+pair.Name, errUsesKind)
		}
	}
	return step.add(b, name, updates, inputs)
}

func readsKind(e *expression.Expression) bool {
	return e != nil && slices.Contains(e.Fields(), change.Field)
}

// keyAfter follows a field through the options, and through any plain copies that they make of it.
func (o MapOptions) keyAfter(field string) (string, bool) {
	copies := []string{field}
	if o.Expr != "" {
		entry, isCopied := expression.CopyOf(o.Expr, field)
		if !isCopied {
			return "", false
		}
		copies = []string{entry}
	}
	for _, pair := range o.Set {
		source, isCopy := expression.CopiedField(pair.Value)
		isCopy = isCopy && slices.Contains(copies, source)
		copies = slices.DeleteFunc(copies, func(name string) bool { return isWithin(name, pair.Name) })
		if isCopy {
			copies = append(copies, pair.Name)
		}
	}
	for _, name := range copies {
		isDropped := slices.ContainsFunc(o.Drop, func(dropped string) bool { return isWithin(name, dropped) })
		isKept := slices.ContainsFunc(o.Keep, func(kept string) bool { return isWithin(name, kept) })
		if !isDropped && (isKept || len(o.Keep) == 0) {
			return name, true
		}
	}
	return "", false
}
