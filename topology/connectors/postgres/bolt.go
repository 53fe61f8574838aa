package postgres

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/connectors/internal/applying"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/spelling"
)

// BoltOptions are the options of [AddBolt].
type BoltOptions struct {
	Connection

	Table        string     `yaml:"table" required:"" shown:"" help:"The table, as name or schema.name. Write it without quotes; it is case-sensitive."`
	Schema       string     `yaml:"schema" shown:"" help:"The table's schema. With it, a dot in table is part of the name."`
	Columns      flux.Pairs `yaml:"columns" shown:"" help:"The columns to write, each with the field that fills it. Without it, every field goes to the column of its name."`
	Mode         string     `yaml:"mode" default:"insert" enum:"insert,upsert,ignore" help:"What happens to a tuple whose key already exists. With insert it fails unless the row is identical, upsert updates the row, and ignore leaves the row unchanged."`
	Key          []string   `yaml:"key" shown:"" help:"The columns of a unique index. The default for upsert is the key of an updating input, or else the primary key. For ignore it is every unique index."`
	VersionField string     `yaml:"version_field" shown:"" help:"For upsert, a field with a number or a time that is stored in a column. A row is updated only by a tuple with a greater version."`
	Increment    []string   `yaml:"increment" shown:"" help:"For upsert, the columns to which a tuple's value is added, instead of replacing theirs."`
	CommitTable  string     `yaml:"commit_table" help:"Under exactly-once or with an updating input, the table in which the bolt records what it has committed. It is created if it is missing. The default is gale_commits in the table's schema."`
	AcceptLoss   int        `yaml:"accept_loss" min:"0" help:"The checkpoint at which to continue although the server has lost committed rows. The error that stops the topology gives the number."`
}

const (
	insert = "insert"
	upsert = "upsert"
)

// AddBolt adds a bolt that writes tuples to a table, and acks each once it is committed. In the mode upsert, it
// applies the changes of an updating input by key, at each checkpoint under every guarantee.
func AddBolt(
	b *topology.Builder, name string, options BoltOptions, inputs ...flux.Input,
) *topology.Component[topology.None] {
	fields := flux.DeclaredFields(inputs)
	options.complete(b, name, fields)
	samePath := func(field string) string { return field }
	applier, inputs := prepareUpdates(b, name, &options, fields, samePath, inputs)
	if applier.IsUpdating() {
		fields = slices.DeleteFunc(fields, func(field string) bool { return field == change.Field })
	}
	w := writer{options: options, declared: fields, applier: applier, updates: applying.IsUpdating(inputs)}
	c := topology.AddSink(b, name, func() *writer { return new(w) }, inputs...).TakesUpdates()
	topology.AddCommitter(c, func() *committer { return newCommitter(w) })
	return c
}

// complete applies the defaults, and rejects mistakes. The fields are those of the input, or nil if unknown.
func (o *BoltOptions) complete(b *topology.Builder, name string, fields []string) {
	if flux.Complete(b, name, o) {
		o.check(b, name)
		checkPairs(b, name, "columns", o.Columns, fields)
		if o.Mode == insert && len(o.Key) > 0 {
			b.Reject(name, "key", errors.New("it needs mode upsert or ignore"))
		}
		if o.VersionField != "" {
			b.Reject(name, "version_field", o.checkVersion(fields))
		}
		if len(o.Increment) > 0 && (o.Mode != upsert || o.VersionField != "") {
			b.Reject(name, "increment", errors.New("it needs mode upsert, without version_field"))
		}
	}
}

func (o *BoltOptions) checkVersion(fields []string) error {
	if o.Mode != upsert {
		return errors.New("it needs mode upsert")
	}
	isVersion := func(p flux.Pair) bool { return p.Value == o.VersionField }
	if len(o.Columns) > 0 && !slices.ContainsFunc(o.Columns, isVersion) {
		return fmt.Errorf("columns must say which column holds the field %q", o.VersionField)
	}
	return spelling.CheckField(o.VersionField, fields)
}

// checkPairs checks an option that maps columns to fields.
func checkPairs(b *topology.Builder, name, option string, pairs flux.Pairs, fields []string) {
	for i, p := range pairs {
		err := spelling.CheckField(p.Value, fields)
		if p.Value == "" {
			err = errors.New("it needs the name of a field")
		} else if slices.ContainsFunc(pairs[:i], func(earlier flux.Pair) bool { return earlier.Name == p.Name }) {
			err = errors.New("the column is named twice")
		}
		b.Reject(name, option+"."+p.Name, err)
	}
}

func unzip(pairs flux.Pairs) (columns, fields []string) {
	for _, p := range pairs {
		columns = append(columns, p.Name)
		fields = append(fields, p.Value)
	}
	return columns, fields
}
