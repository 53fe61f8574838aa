package warehouse

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/table"
)

const (
	staging = "pg_temp.gale_staging"
	// maxRaces bounds how often a load begins again because another has got in before it.
	maxRaces = 10
)

var (
	errOvertaken = errors.New("another process keeps loading it too")
	errRekeying  = errors.New("the type of its key has changed, and the lake has not finished reading it again")
)

// Loaded is what a load has done.
type Loaded struct {
	// Version is the latest of the deltas that the table now has.
	Version int64
	// Sent counts the keys that went to the warehouse, and Whole says that those were all of the lake's.
	Sent  int64
	Whole bool
	// Waits says that nothing is loaded until the lake has read the table again.
	Waits bool
}

// Load brings a table up to the lake's latest version.
func (c *Client) Load(ctx context.Context, t *table.Table) (Loaded, error) {
	return c.do(ctx, &load{from: t})
}

// Restore compares every row, whatever the table's record says, and makes it that of an interval's boundary, or with the zero time, the latest.
func (c *Client) Restore(ctx context.Context, t *table.Table, at time.Time) (Loaded, error) {
	return c.do(ctx, &load{from: t, at: at, restoring: true})
}

func (c *Client) do(ctx context.Context, l *load) (Loaded, error) {
	l.pipeline = c.options.Pipeline
	err := c.with(ctx, func(ctx context.Context, s session) error {
		l.session = s
		err := errOvertaken
		for try := 0; try < maxRaces && errors.Is(err, errOvertaken); try++ {
			// The record is read before the lake, so the lake is never the older of the two.
			if err = l.look(ctx); err == nil {
				err = l.from.Read(ctx, l.at, func(v *table.View) error { return l.follow(ctx, v) })
			}
		}
		switch {
		case l.restoring || l.found.checkOwner(l.pipeline, l.from.TableID) != nil:
		case err != nil:
			s.saveProblem(ctx, &l.found, withDetail(err).Error())
		case l.Sent == 0: // there may have been nothing to save
			s.saveProblem(ctx, &l.found, "")
		}
		return err
	})
	return l.Loaded, err
}

// load is one of a table.
type load struct {
	session
	pipeline  string
	from      *table.Table
	at        time.Time
	restoring bool

	found place
	shape shape
	Loaded
}

func (l *load) look(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, answerWithin)
	defer cancel()
	if l.found, err = l.place(ctx, NameOf(l.from.TableID)); err != nil {
		return err
	}
	if l.shape, err = l.session.shape(ctx, &l.found); err != nil {
		return err
	} else if l.restoring {
		return l.found.checkOurs()
	}
	return l.found.checkOwner(l.pipeline, l.from.TableID)
}

func (l *load) follow(ctx context.Context, v *table.View) error {
	if v.Rekeying && l.at.IsZero() {
		l.Loaded = Loaded{Version: l.found.mark().Version, Waits: true}
		if l.restoring {
			return errRekeying
		}
		return nil
	}
	plain := l.found.plainColumns()
	if l.restoring {
		plain = plainColumns{}
	} else if v.Since(l.found.mark()) == nil { // every row is sent, so those that do not fit are found again
		plain.Misfits = nil
	}
	for { // each round has more plain columns
		err := l.send(ctx, v, plain)
		misfit, ok := errors.AsType[misfitError](err)
		if !ok {
			return err
		}
		plain.Misfits = slices.Concat(plain.Misfits, misfit.columns)
	}
}

func (l *load) send(ctx context.Context, v *table.View, plain plainColumns) error {
	mark := table.MarkOf(v.Manifest)
	l.Loaded = Loaded{Version: mark.Version}
	layout, err := layoutOf(v, plain, l.shape)
	if layout == nil && err == nil && l.restoring {
		return errors.New("the lake has had no row of it, so its columns are not known")
	} else if layout == nil {
		return err
	}
	alterations, err := layout.alterations(&l.found, l.shape)
	if err != nil || !l.restoring && l.found.mark() == mark && len(alterations) == 0 {
		return err
	}
	changes := v.Since(l.found.mark())
	rows, hold := rowSource(changes.Rows), changes.Hold
	if l.Whole = l.restoring || changes == nil || anyLoses(alterations); l.Whole {
		rows, hold = v.Rows, v.Hold
	}
	if err = hold(); err == nil && (l.found.relation == 0 || !l.found.hasRecords) {
		err = l.prepare(ctx, l.found.Name)
	}
	if err != nil {
		return err
	}
	r := record{Pipeline: l.pipeline, Table: l.from.String(), Mark: mark, Known: layout.known}
	r.plainColumns, r.Unused = layout.plain, v.Unused()
	if !l.at.IsZero() {
		r.Mark, r.RestoredTo = table.Mark{}, l.at
	}
	return l.transaction(ctx, "READ COMMITTED", "", func() error {
		count, err := l.stage(ctx, staging, layout.key, layout.others, rows)
		if l.Sent = count.present + count.gone; err != nil {
			return err
		}
		if alterations, err = l.claim(ctx, layout); err != nil {
			return err
		}
		if err := l.reshape(ctx, &l.found, layout, alterations); err != nil {
			return err
		}
		if err := l.apply(ctx, layout, count, !l.Whole && changes.Exact); err != nil {
			return err
		}
		return l.save(ctx, l.found.Name, r)
	})
}

// claim locks the table, and makes sure that it is still as it was. A restore does not depend on that, and may even take it back.
func (l *load) claim(ctx context.Context, layout *layout) ([]alteration, error) {
	was, shape := l.found, l.shape
	err := l.lock(ctx, was.Name)
	if err == nil && was.relation != 0 { // so that nobody truncates or alters it from here on
		_, err = l.run(ctx, "LOCK TABLE %s IN ROW EXCLUSIVE MODE", was.sql())
	}
	if err == nil {
		err = l.look(ctx)
	}
	if err != nil {
		return nil, err
	}
	if !l.restoring && (was.relation != l.found.relation || was.file != l.found.file || !reflect.DeepEqual(was.record, l.found.record) || !shape.equal(l.shape)) {
		return nil, errOvertaken
	}
	return layout.alterations(&l.found, l.shape)
}

// apply makes the table have the staged rows. Unless all are known to have changed, it leaves those alone that have not.
func (l *load) apply(ctx context.Context, layout *layout, count staged, changed bool) (err error) {
	name, isNew := l.found.sql(), l.found.relation == 0
	same := each(layout.key, " AND ", func(c column) string { return c.inTable() + " = " + c.inStaging() })
	switch {
	case isNew:
	case l.Whole:
		_, err = l.run(ctx, "DELETE FROM %s t WHERE NOT EXISTS (SELECT 1 FROM %s s WHERE %s)", name, staging, same)
	case count.gone > 0:
		_, err = l.run(ctx, "DELETE FROM %s t USING %s s WHERE s.gone AND %s", name, staging, same)
	}
	var updated int64
	if err == nil && !isNew && count.present > 0 && len(layout.others) > 0 {
		where := same
		if !changed {
			where += fmt.Sprintf(" AND (%s)", each(layout.others, " OR ", func(c column) string {
				return c.comparable(c.inTable()) + " IS DISTINCT FROM " + c.comparable(c.inStaging())
			}))
		}
		updated, err = l.run(ctx, "UPDATE %s t SET %s FROM %s s WHERE NOT s.gone AND %s",
			name, each(layout.others, ", ", func(c column) string { return c.sql() + " = " + c.inStaging() }), staging, where)
	}
	if err != nil || updated == count.present {
		return err
	}
	where := "NOT s.gone"
	if !isNew {
		where += fmt.Sprintf(" AND NOT EXISTS (SELECT 1 FROM %s t WHERE %s)", name, same)
	}
	_, err = l.run(ctx, "INSERT INTO %s (%s) SELECT %s FROM %s s WHERE %s",
		name, each(layout.columns, ", ", column.sql), each(layout.columns, ", ", column.inStaging), staging, where)
	return err
}
