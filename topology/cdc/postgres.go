package cdc

import (
	"errors"
	"reflect"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/pgsource"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// isPostgres also holds if the URL is empty for want of a secret, which must not pass for a removal.
func (s *Source) isPostgres() bool { return s.Postgres != Postgres{} }

func (o *Postgres) login() pgsource.Login {
	return pgsource.Login{URL: o.URL, PasswordFile: o.PasswordFile}
}

func (s *Source) checkPostgres(c checker) {
	c.check("postgres.url", pgsource.CheckURL(s.Postgres.URL))
	c.check("postgres.slot", pgsource.CheckSlotName(s.Postgres.Slot))
	if len(s.Postgres.Publication) > 63 {
		c.failf("postgres.publication", "a name has at most 63 bytes")
	}
	if s.Format != "debezium" {
		c.failf("format", "a postgres source yields Debezium's events")
	}
}

// postgresNames returns those by which a table may be listed, the most exact first. A short one means the schema public.
func postgresNames(database, schema, name string) []string {
	names := []string{database + "." + schema + "." + name, schema + "." + name}
	if schema == "public" {
		names = append(names, name)
	}
	return names
}

// choice returns what the reader needs to know of a table's options.
func (t *Table) choice(entry string) pgsource.Choice {
	c := pgsource.Choice{Name: t.Name, Entry: entry, Key: t.Key, Exclude: t.Exclude, Declared: map[string]value.Kind{}}
	for _, column := range t.Columns {
		if declared, _ := value.ParseType(column.Value); declared.Kind == value.String || declared.Kind == value.Double { // Check has seen to it
			c.Declared[column.Name] = declared.Kind
		}
	}
	return c
}

func (p *Pipeline) postgresConfig(s *Source) pgsource.Config {
	o := s.Postgres
	c := pgsource.Config{
		Pipeline: p.Name, Source: s.Name, Pool: s.Pool, Revision: p.Version, Once: p.Once, Login: o.login(), Slot: o.Slot, Publication: o.Publication,
		SnapshotRate: o.SnapshotRate, WALWarningBytes: int64(o.WALWarningMB) << 20, PollEvery: o.PollEvery,
		Choose: func(database, schema, name string) (pgsource.Choice, bool) {
			t, entry := s.entry(postgresNames(database, schema, name)...)
			return t.choice(entry), entry != ""
		},
		Takes: func(name string) bool {
			_, taken := s.table(name)
			return taken
		},
	}
	for _, t := range s.Tables {
		c.Tables = append(c.Tables, t.Name)
	}
	return c
}

// readsAlike reports whether two PostgreSQL sources differ only in what the later stages do.
func (s *Source) readsAlike(other *Source) bool {
	choices := func(s *Source) (all []pgsource.Choice) {
		for i := range s.Tables {
			all = append(all, s.Tables[i].choice(""))
		}
		return all
	}
	return s.Postgres == other.Postgres && reflect.DeepEqual(choices(s), choices(other))
}

// postgresReader has a single run end without another try if only some tables could not be read.
type postgresReader struct{ *pgsource.Reader }

func (r postgresReader) Read(task *topology.Task, out feed.Outlet) error {
	err := r.Reader.Read(task, out)
	if _, ok := errors.AsType[pgsource.Incomplete](err); ok {
		return partlyRead{err}
	}
	return err
}

// remover is the reader of a source that has left the pipeline.
type remover struct {
	reading
	lake lake.Lake
}

func (r remover) Read(task *topology.Task, _ feed.Outlet) error {
	if !r.source.isPostgres() || r.pipeline.hasSlot(r.source.Name) {
		return nil
	}
	return r.pipeline.removal(task, r.source.Name, r.source.Postgres).Run(task.Context(), r.lake)
}

func (remover) Close() error { return nil }
