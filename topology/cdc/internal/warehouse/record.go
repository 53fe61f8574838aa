package warehouse

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
)

// records is the table with a row for each that is loaded. No source's name begins with _, so it is in the way of none.
var records = Name{"_gale", "tables"}

const (
	// recordFormat 2 added the types uuid, jsonb and arrays.
	recordFormat  = 2
	recordColumns = `schema_name text, table_name text, format integer NOT NULL, version bigint NOT NULL, loaded_at timestamptz NOT NULL,
		state text NOT NULL, problem text NOT NULL, PRIMARY KEY (schema_name, table_name)`
	// Comment shows that a table is Gale's, also when its record is lost or its copy is restored from a dump.
	Comment = "Gale keeps this table equal to that of its lake."
)

// record is what a table was last loaded with.
type record struct {
	Pipeline string `json:"pipeline"`
	// Table is the lake's, as SOURCE.TABLE.
	Table string `json:"table"`
	// Mark is zero after a restore to an earlier time.
	Mark       table.Mark `json:"mark"`
	RestoredTo time.Time  `json:"restored_to,omitzero"`
	// Relation and File are those of the table. Another file may mean that somebody has truncated or replaced it.
	Relation int64 `json:"relation"`
	File     int64 `json:"file"`
	// Known has the lake's columns that had had values.
	Known []string `json:"known"`
	plainColumns
	// Unused says that the lake's table had never had a row, so that its key can still change.
	Unused bool `json:"unused,omitempty"`
}

// place is what a warehouse has under a name.
type place struct {
	Name
	// relation is zero if there is no table.
	relation, file int64
	commented      bool
	// hasRecords says that the table of the records exists.
	hasRecords bool
	format     int
	record     record
	problem    string
}

// places describes one table of a schema, or with no table's name, all.
func (s session) places(ctx context.Context, of Name) (func(Name) place, error) {
	const relations = `SELECT n.nspname::text, c.relname::text, c.oid::bigint, c.relfilenode::bigint, coalesce(obj_description(c.oid, 'pg_class') = $3, false)
		FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE `
	found := map[Name]place{}
	var p place
	rows, _ := s.Query(ctx, relations+"n.nspname = $1::text::name AND ($2::text = '' OR c.relname = $2::text::name) UNION ALL "+
		relations+"n.nspname = $4 AND c.relname = $5", of.Schema, of.Table, Comment, records.Schema, records.Table)
	_, err := pgx.ForEachRow(rows, []any{&p.Schema, &p.Table, &p.relation, &p.file, &p.commented}, func() error {
		found[p.Name] = p
		return nil
	})
	_, hasRecords := found[records]
	if err == nil && hasRecords {
		var name, state, problem string
		var format int
		rows, _ = s.Query(ctx, "SELECT table_name, format, state, problem FROM "+records.sql()+" WHERE schema_name = $1 AND ($2::text = '' OR table_name = $2)", of.Schema, of.Table)
		_, err = pgx.ForEachRow(rows, []any{&name, &format, &state, &problem}, func() error {
			p := found[Name{of.Schema, name}]
			if p.format, p.problem = format, problem; json.Unmarshal([]byte(state), &p.record) != nil {
				p.record = record{} // it is as good as lost
			}
			found[Name{of.Schema, name}] = p
			return nil
		})
	}
	return func(name Name) place {
		p := found[name]
		p.Name, p.hasRecords = name, hasRecords
		return p
	}, err
}

func (s session) place(ctx context.Context, name Name) (place, error) {
	find, err := s.places(ctx, name)
	return find(name), err
}

// mark returns that of the table's rows, as far as it can be trusted.
func (p *place) mark() table.Mark {
	if p.relation == 0 || p.relation != p.record.Relation || p.file != p.record.File {
		return table.Mark{}
	}
	return p.record.Mark
}

// checkOurs refuses a table that Gale did not make.
func (p *place) checkOurs() error {
	switch {
	case p.format > recordFormat:
		return fmt.Errorf("its row in %v has the format %d, and this program reads format %d", records, p.format, recordFormat)
	case p.relation != 0 && p.relation != p.record.Relation && !p.commented:
		return fmt.Errorf("%s exists, and Gale did not make it; rename it or drop it", p.sql())
	}
	return nil
}

// checkOwner also refuses one that is kept for another table, or by another pipeline.
func (p *place) checkOwner(pipeline string, id lake.TableID) error {
	if r := p.record; p.relation != 0 && r.Table != "" && (r.Pipeline != pipeline || r.Table != id.String()) {
		return fmt.Errorf("%s has the table %s of the pipeline %s; if that is no longer so, gale cdc restore takes it over", p.sql(), r.Table, r.Pipeline)
	}
	return p.checkOurs()
}

// prepare makes the schemas and the table of the records, in a transaction of its own, since other tables share them.
// It asks first, because IF NOT EXISTS needs the privilege even where there is nothing to do.
func (s session) prepare(ctx context.Context, name Name) error {
	return s.transaction(ctx, "READ COMMITTED", "", func() error {
		if err := s.lock(ctx, records); err != nil {
			return err
		}
		for _, schema := range []string{records.Schema, name.Schema} {
			var exists bool
			err := s.QueryRow(ctx, "SELECT EXISTS (SELECT 1 FROM pg_namespace WHERE nspname = $1)", schema).Scan(&exists)
			if err == nil && !exists {
				err = s.createSchema(ctx, schema)
			}
			if err != nil {
				return err
			}
		}
		p, err := s.place(ctx, records)
		if err == nil && !p.hasRecords {
			_, err = s.run(ctx, "CREATE TABLE %s (%s)", records.sql(), recordColumns)
		}
		return err
	})
}

func (s session) createSchema(ctx context.Context, schema string) error {
	const insufficientPrivilege = "42501"
	_, err := s.run(ctx, "CREATE SCHEMA %s", quote(schema))
	if e, ok := errors.AsType[*pgconn.PgError](err); ok && e.Code == insufficientPrivilege {
		return fmt.Errorf("%w; grant the user CREATE on the database, or make the schema %s for it", err, quote(schema))
	}
	return err
}

// save is the last step of a load, since on Greenplum it may lock the records of all tables.
func (s session) save(ctx context.Context, name Name, r record) error {
	err := s.QueryRow(ctx, "SELECT oid::bigint, relfilenode::bigint FROM pg_class WHERE oid = $1::text::regclass", name.sql()).Scan(&r.Relation, &r.File)
	if err != nil {
		return err
	}
	state, err := json.Marshal(r)
	if err != nil {
		return err
	}
	args := []any{name.Schema, name.Table, recordFormat, r.Mark.Version, string(state)}
	tag, err := s.Exec(ctx, "UPDATE "+records.sql()+" SET format = $3, version = $4, loaded_at = now(), state = $5, problem = '' WHERE schema_name = $1 AND table_name = $2", args...)
	if err == nil && tag.RowsAffected() == 0 {
		_, err = s.Exec(ctx, "INSERT INTO "+records.sql()+" VALUES ($1, $2, $3, $4, now(), $5, '')", args...)
	}
	return err
}

// saveProblem lets a status tell why a table that has been loaded before is behind.
func (s session) saveProblem(ctx context.Context, p *place, problem string) {
	if problem = string(legible([]byte(problem))); p.format > 0 && p.format <= recordFormat && problem != p.problem {
		_, _ = s.Exec(ctx, "UPDATE "+records.sql()+" SET problem = $3 WHERE schema_name = $1 AND table_name = $2", p.Schema, p.Table, problem)
	}
}
