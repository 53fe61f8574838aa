package transform

import (
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/tuple"
)

// JSONOptions are the options of [AddJSON].
type JSONOptions struct {
	Field string `yaml:"field" default:"line" help:"The field that has the JSON text: the one to read, or with mode encode the one to write."`
	As    string `yaml:"as" help:"The field that has the value, which takes the place of field, or with mode encode gives its place to it. Without it, parsing puts the object's fields there, and encoding turns the whole tuple into text."`
	Mode  string `yaml:"mode" default:"parse" enum:"parse,encode" help:"Whether text becomes values, or values become text."`
}

// AddJSON adds a bolt that parses or encodes JSON. With the same field and as, each mode undoes the other.
func AddJSON(
	b *topology.Builder, name string, options JSONOptions, inputs ...flux.Input,
) *topology.Component[tuple.Tuple] {
	flux.Complete(b, name, &options)
	fields := flux.DeclaredFields(inputs)
	step := rewriter{layout: fmt.Sprintf("json %q;", options)}
	switch {
	case options.Mode == "encode" && options.As == "":
		step.newFunc = func() rewriteFunc { return options.encodeTuple }
		step.fields = []string{options.Field}
	case options.Mode == "encode":
		b.Reject(name, "as", spelling.CheckField(options.As, fields))
		step.newFunc = func() rewriteFunc { return options.encodeField }
		step.fields = renameDeclared(fields, options.As, options.Field)
	default:
		b.Reject(name, "field", spelling.CheckField(options.Field, fields))
		step.newFunc = func() rewriteFunc { return (&jsonParser{field: options.Field, as: options.As}).apply }
		if options.As != "" {
			step.fields = renameDeclared(fields, options.Field, options.As)
		}
	}
	step.keyAfter = func(field string) (string, bool) {
		isReplaced := isWithin(field, options.Field) || isWithin(field, options.As)
		return field, !isReplaced && (options.Mode != "encode" || options.As != "")
	}
	return step.add(b, name, change.Of(b, name, inputs...), inputs)
}

func (o JSONOptions) encodeTuple(in tuple.Tuple) (tuple.Tuple, error) {
	text, err := in.AppendJSON(nil)
	if err != nil {
		return nil, topology.Permanent(err)
	}
	return tuple.Tuple{{Name: o.Field, Value: string(text)}}, nil
}

func (o JSONOptions) encodeField(in tuple.Tuple) (tuple.Tuple, error) {
	in = in.Lift(o.As)
	i, err := requireField(in, o.As)
	if err != nil {
		return nil, err
	}
	text, err := tuple.AppendJSON(nil, in[i].Value)
	if err != nil {
		return nil, topology.Permanent(fmt.Errorf("field %q: %w", o.As, err))
	}
	return replaceField(in, i, o.Field, string(text)), nil
}

type jsonParser struct {
	field, as string
	parser    tuple.Parser
}

func (p *jsonParser) apply(in tuple.Tuple) (tuple.Tuple, error) {
	in = in.Lift(p.field)
	i, err := requireField(in, p.field)
	if err != nil {
		return nil, err
	}
	parsed, err := p.parse(in, i)
	if err != nil {
		return nil, topology.Permanent(fmt.Errorf("field %q: %w", p.field, err))
	}
	return parsed, nil
}

func (p *jsonParser) parse(in tuple.Tuple, i int) (tuple.Tuple, error) {
	var text []byte
	switch value := in[i].Value.(type) {
	case string:
		text = []byte(value)
	case []byte:
		text = value
	default:
		return nil, fmt.Errorf("it must be a string of JSON, and it is already a JSON %s", tuple.Kind(value))
	}
	if p.as != "" {
		value, err := p.parser.Value(text)
		return replaceField(in, i, p.as, value), err
	}
	object, err := p.parser.Object(text)
	if err != nil || len(in) == 1 {
		return object, err
	}
	others := func(part tuple.Tuple) tuple.Tuple {
		return slices.DeleteFunc(slices.Clone(part), func(f tuple.Field) bool { return object.Index(f.Name) >= 0 })
	}
	return slices.Concat(others(in[:i]), object, others(in[i+1:])), nil
}
