package transform

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/tuple"
)

// SplitOptions are the options of [AddSplit].
type SplitOptions struct {
	Field     string `yaml:"field" required:"" help:"The field to split, which holds a string or a list. Null and the empty string give no tuples."`
	As        string `yaml:"as" help:"The name that each part gets, in place of field. By default it keeps that name."`
	Separator string `yaml:"separator" help:"The text between the parts of a string, which may then be empty. By default, parts are divided by runs of white space."`
}

// AddSplit adds a bolt that emits a copy of its input for each part of one field.
func AddSplit(
	b *topology.Builder, name string, options SplitOptions, inputs ...flux.Input,
) *topology.Component[tuple.Tuple] {
	fields := flux.DeclaredFields(inputs)
	if flux.Complete(b, name, &options) {
		b.Reject(name, "field", spelling.CheckField(options.Field, fields))
	}
	options.As = cmp.Or(options.As, options.Field)
	updates := change.Of(b, name, inputs...)
	switch {
	case updates.Mode == topology.Upserts:
		b.Reject(name, "", errors.New("its input has upserts, whose deletes do not say which parts to take back; "+
			"put a dedupe with keep: last before it, which adds the old rows"))
	case updates.IsUpdating() && (options.Field == change.Field || options.As == change.Field):
		b.Reject(name, "field", errUsesKind)
	}
	execute := func(in tuple.Tuple, out *emitter) error {
		err := options.execute(in, out)
		if err == nil {
			return nil
		}
		kind, kindErr := change.KindOf(in.Expanded())
		if kindErr == nil && retractsFailedRow(updates, kind, err) {
			return nil
		}
		return err
	}
	c := topology.AddFunc(b, name, execute, change.InOrder(b, name, inputs...)...)
	out := topology.Updates{Mode: updates.Mode, Layout: fmt.Sprintf("split %q;", options)}
	change.Declare(c.Stream, out, renameDeclared(fields, options.Field, options.As)...)
	return c.TakesUpdates()
}

func (o SplitOptions) execute(in tuple.Tuple, out *emitter) error {
	in = in.Lift(o.Field)
	i, err := requireField(in, o.Field)
	if err != nil {
		return err
	}
	switch value := in[i].Value.(type) {
	case nil:
	case string:
		for part := range o.partsOf(value) {
			out.Emit(replaceField(in, i, o.As, part))
		}
	case []any:
		for _, element := range value {
			out.Emit(replaceField(in, i, o.As, element))
		}
	default:
		return topology.Permanent(fmt.Errorf("field %q must be a string or a list to be split, and it is %.40s",
			o.Field, tuple.Text(value)))
	}
	return nil
}

func (o SplitOptions) partsOf(text string) iter.Seq[string] {
	if o.Separator == "" || text == "" {
		return strings.FieldsSeq(text)
	}
	return strings.SplitSeq(text, o.Separator)
}
