package keyed

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/table"
	"github.com/gale-stream/gale/topology/tuple"
)

func init() {
	flux.RegisterBolt("enrich", enrichHelp, AddEnrich, flux.NeverDirect, flux.PicksGrouping)
}

const enrichHelp = `Adds to each tuple the fields of its row in a table that another stream keeps.

The table is read to its present end before the stream begins. A later row replaces the one with its key, and a Kafka
tombstone or a delete removes it. A field whose name is taken gets table_ before it.`

// EnrichOptions are the options of [AddEnrich].
type EnrichOptions struct {
	Table      string        `yaml:"table" required:"" help:"The id of the component that the table comes from. The bolt's other stream is the one to enrich."`
	By         []string      `yaml:"by" required:"" help:"The fields of the key. Null and empty text match nothing. Text such as 7 also matches the number 7."`
	TableBy    []string      `yaml:"table_by" help:"The same fields in the table, if their names differ."`
	Take       []string      `yaml:"take" help:"The only fields to take from the row. They are null if it lacks them, or there is none. If unset, all but the key are taken."`
	OnMiss     string        `yaml:"on_miss" default:"pass" enum:"pass,drop,fail" help:"What happens to a tuple that has no row. It passes with nulls, is dropped, or fails permanently."`
	Time       string        `yaml:"time" help:"The field or expression with the tuple's event time. It makes an as-of join, which takes the row that was valid at that time."`
	TableTime  string        `yaml:"table_time" help:"The field or expression with the time from which a row is valid, if it differs from time."`
	DeleteTime string        `yaml:"delete_time" help:"The field or expression with the time of a delete, such as a postgres spout's time_field. An as-of join needs it if the table has upserts."`
	Late       string        `yaml:"late" default:"dead-letter" enum:"dead-letter,drop" help:"What happens in an as-of join to a tuple behind the watermark whose row is no longer kept. Either way it is counted."`
	Broadcast  bool          `yaml:"broadcast" help:"Give every task the whole table, so that the stream is not grouped by the key. It suits a small table, and cannot be used with time."`
	TTL        time.Duration `yaml:"ttl" min:"1ms" help:"How long a row lasts after its last change, by the machine's clock. If unset, it lasts until it is deleted. It cannot be used with time."`
	flux.TimeOptions
}

// AddEnrich adds a bolt that joins one of its two inputs with the table that the other keeps.
func AddEnrich(
	b *topology.Builder, name string, options EnrichOptions, inputs ...flux.Input,
) *topology.Component[tuple.Tuple] {
	valid := flux.Complete(b, name, &options)
	reject := func(option string, err error) { b.Reject(name, option, err) }
	rows, stream, err := tableAndStream(options.Table, inputs)
	if valid {
		reject("table", err)
	}
	if !valid || err != nil {
		// The build will fail. Add a placeholder, so that the rest of the graph can still be checked.
		return topology.AddFunc(b, name, func(tuple.Tuple, *emitter) error { return err }, inputs...).TakesUpdates()
	}

	e := enricher{by: options.By, onMiss: options.OnMiss, rows: newTableReader(b, name, options, rows)}
	streamSide, tableSide := e.by.tableSide(), e.rows.side()
	streamSide.Input, tableSide.Input = e.group(b, name, options.Broadcast, stream, rows)
	reject("delete_time", options.checkDeleteTime(rows.Updates()))
	if options.Time == "" && options.TableTime != "" {
		reject("table_time", errors.New("it needs time, which names the field with the time of each tuple"))
	} else if options.Time != "" {
		format := options.ParseTimeOptions(reject)
		streamTimes, err := flux.NewTimeReader(options.Time, format, stream.Declared())
		reject("time", err)
		tableTimes, err := flux.NewTimeReader(cmp.Or(options.TableTime, options.Time), format, rows.Declared())
		reject("table_time", err)
		deleteTimes := tableTimes
		if options.DeleteTime != "" {
			deleteTimes, err = flux.NewTimeReader(options.DeleteTime, format, rows.Declared())
			reject("delete_time", err)
		}
		streamSide.ReadTime, tableSide.ReadTime = streamTimes.Read, e.rows.timeFunc(tableTimes, deleteTimes)
	}

	joinOptions := table.Options{
		Broadcast: options.Broadcast,
		TTL:       options.TTL,
		DropLate:  options.Late == "drop",
		Layout:    fmt.Sprintf("%s of %s, taking %q", e.rows.by.layout(), options.Table, e.rows.take),
	}
	if options.Time != "" {
		joinOptions.Layout += " as of " + cmp.Or(options.TableTime, options.Time)
	}
	changes := table.Table[tuple.Tuple, tuple.Tuple, joinKey]{Side: tableSide, Read: e.rows.change}
	c := table.AddJoinWhere(b, name, joinOptions, streamSide, changes, sameTexts(e.by, e.rows.by), e.emit)

	// If the fields of both are known, combine a blank tuple to find the names of the result's fields.
	if fields := stream.Declared(); fields != nil && e.rows.take != nil {
		blank := make(tuple.Tuple, len(fields))
		for i := range blank {
			blank[i].Name = fields[i]
		}
		c.Declare(e.combine(blank, nil).Names()...)
	}
	return topology.OnQuery(c, e.query)
}

// queriedRowKey is the key of a query for a row. Unlike a joinKey, it keeps the spelling of its texts.
type queriedRowKey struct{ Key key }

// KeyHash returns the hash that the bolt's grouping gives the key.
func (k queriedRowKey) KeyHash() uint64 { return joinKey(k.Key).KeyHash() }

// UnmarshalJSON reads the key of a query.
func (k *queriedRowKey) UnmarshalJSON(data []byte) error { return k.Key.UnmarshalJSON(data) }

// query answers with the row that a tuple with this key would get.
func (e enricher) query(bolt table.Queryable[tuple.Tuple, tuple.Tuple, joinKey], k queriedRowKey) (tuple.Tuple, bool) {
	if values, _ := k.Key.value().([]any); len(e.by) > 1 && len(values) != len(e.by) {
		return nil, false
	}
	return bolt.RowFor(e.by.tuple(k.Key, 0))
}

// checkDeleteTime keeps a delete from taking the time of its old row, which would erase that row's past too.
func (o EnrichOptions) checkDeleteTime(table topology.Updates) error {
	switch isNeeded := o.Time != "" && table.Mode == topology.Upserts; {
	case isNeeded && table.ShortDeletes:
		return errors.New("a filter, map or json before the table emits deletes with only their key, " +
			"and the join needs their time; move that bolt after the join")
	case isNeeded && o.DeleteTime == "":
		return errors.New("the table has upserts, and the old row in a delete does not say when that happened; " +
			"name the field that does, such as the time_field of a postgres spout")
	case !isNeeded && o.DeleteTime != "":
		return errors.New("it applies only to an as-of join with a table of upserts")
	}
	return nil
}

func tableAndStream(from string, inputs []flux.Input) (rows, stream flux.Input, err error) {
	if len(inputs) != 2 {
		return rows, stream, fmt.Errorf("the bolt needs two streams, the table and the one to enrich, and has %d",
			len(inputs))
	}
	sides, err := leftAndRight(from, inputs)
	if err != nil {
		return rows, stream, err
	}
	return sides[0], sides[1], nil
}

// enricher adds the fields of a row to a tuple.
type enricher struct {
	by     keyFields
	rows   tableReader
	onMiss string
}

// group returns the stream and the table with the groupings that the join needs.
func (e enricher) group(b *topology.Builder, name string, broadcast bool, stream, rows flux.Input) (_, _ flux.Input) {
	if broadcast {
		b.Reject(name, "by", checkInput(stream.Stream().None().Edge(), e.by))
		b.Reject(name, e.rows.byOption, checkInput(rows.Stream().None().Edge(), e.rows.by))
		return stream, rows
	}
	stream, rows = grouped(b, name, "by", e.by, stream)[0], grouped(b, name, e.rows.byOption, e.rows.by, rows)[0]
	if stream.Edge().Grouping == "global" || rows.Edge().Grouping == "global" {
		return stream.Stream().Global(), rows.Stream().Global()
	}
	return stream.Stream().FieldsAs(canonicalValue, e.by...),
		rows.Stream().FieldsAs(canonicalValue, e.rows.by...).KeyedAfter(e.rows.withKey)
}

func (e enricher) emit(m table.Match[tuple.Tuple, tuple.Tuple], out *emitter) error {
	switch {
	case m.Found, e.onMiss == "pass":
		out.Emit(e.combine(m.Tuple, m.Row))
	case e.onMiss == "fail":
		return fmt.Errorf("the table has no row for its %s, and on_miss is fail", e.by)
	}
	return nil
}

// combine returns a tuple with the fields of its row, which is nil for a miss.
func (e enricher) combine(in, row tuple.Tuple) tuple.Tuple {
	t := append(make(tuple.Tuple, 0, len(in)+max(len(row), len(e.rows.take))), in...)
	add := func(name string, value any) {
		for t.Index(name) >= 0 {
			name = "table_" + name
		}
		t = append(t, tuple.Field{Name: name, Value: value})
	}
	for _, field := range e.rows.take {
		add(field, row.Get(field))
	}
	for _, f := range row {
		if e.rows.take == nil && !slices.Contains(e.rows.by, f.Name) {
			add(f.Name, f.Value)
		}
	}
	return t
}

func newTableReader(b *topology.Builder, name string, options EnrichOptions, rows flux.Input) tableReader {
	r := tableReader{by: options.By, byOption: "by", hasTombstones: rows.Updates().Tombstones}
	if len(options.TableBy) == len(options.By) {
		r.by, r.byOption = options.TableBy, "table_by"
	} else if len(options.TableBy) > 0 {
		b.Reject(name, "table_by", fmt.Errorf("it must have as many fields as by, which has %d", len(options.By)))
	}
	r.applier, _ = change.ByKey(b, name, r.byOption, r.by, rows.Stream().None())

	for _, field := range options.Take {
		b.Reject(name, "take", spelling.CheckField(field, rows.Declared()))
	}
	b.Reject(name, "take", checkDistinct(options.Take))
	if len(options.Take) > 0 {
		r.take = options.Take
	} else {
		r.take = slices.DeleteFunc(slices.Clone(rows.Declared()), func(field string) bool {
			return slices.Contains(r.by, field) || r.applier.IsUpdating() && field == change.Field
		})
	}
	return r
}
