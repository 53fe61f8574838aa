package pgsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// Inspector reads a source's tables so that they can be compared with the lake. It has one ordinary connection,
// works beside the source's reader or without it, and changes nothing that the reader owns.
type Inspector struct {
	catalogue
	lake  lake.Lake
	conn  *pgx.Conn
	types typeCache
	// chosen has the tables of the last listing.
	chosen map[uint32]Choice
	// searched is the generation of the record for which the log was searched, and lost is what that found.
	searched int64
	lost     *loss
}

// Inspect connects to a source's database.
func Inspect(ctx context.Context, c Config, l lake.Lake) (_ *Inspector, err error) {
	in := &Inspector{catalogue: catalogue{Config: &c}, lake: l}
	in.conn, err = in.connect(ctx)
	if err != nil {
		return nil, err
	}
	in.server, err = describeServer(ctx, in.conn)
	if err == nil {
		if f := in.judgeServer(); f != nil {
			err = errors.New(f.about("server", Problem).String())
		}
	}
	if err != nil {
		in.Close()
		return nil, err
	}
	return in, nil
}

// Close ends the connection.
func (in *Inspector) Close() { hangUp(in.conn) }

// Broken reports whether the connection is lost.
func (in *Inspector) Broken() bool { return in.conn.IsClosed() }

// Captured returns the lake's names of the tables that the source's reader would take now.
func (in *Inspector) Captured(ctx context.Context) (names []string, _ error) {
	if _, _, err := in.standing(ctx, in.conn, in.lake); err != nil { // for the publication's name
		return nil, err
	}
	seen, err := in.survey(ctx, in.conn)
	for _, t := range seen.tables {
		in.judgeMembership(t, seen.publication)
		if t.problem == nil {
			names = append(names, t.Name)
		}
	}
	return names, err
}

// ErrNotRead says that the lake does not have the whole of a table yet.
var ErrNotRead = errors.New("its snapshot has not ended yet")

// ErrAltered says that a table was altered or read again during a scan, which is then worth nothing.
var ErrAltered = errors.New("the table was altered or read again while it was compared")

// Scan is one reading of a table, in pages that each have a short transaction of their own.
//
// It has no consistent view, and needs none. Every page shows all transactions that were committed before the scan's
// point, so a key that has had no change since then must be the same in the lake. For the same reason a row of any
// page may be sent to the lake with the point as its position: each change that it might lack will outrank it.
type Scan struct {
	*Inspector
	layout *layout
	// found is the table's shape in the database, and stored what the lake had of the source, at the beginning.
	found  shape
	stored record
	point  lsn
	millis int64
	ranges ranges
	// hasCursor says that the server has one for the scan.
	hasCursor bool

	// Lost says why the slot does not go on from the lake, and OtherServer that the lake is from another database.
	Lost        string
	OtherServer bool
	// MayBeRestored says that the slot is lost and the server has restarted, so the lake may have what it has lost.
	MayBeRestored bool
	// Problem is anything else that stops the source's reader.
	Problem string
	// Due says why the reader will read the whole table again. Retyped says that its columns are among the reasons.
	Due     string
	Retyped bool
	// Unsettled says that a transaction which was committed before the point may be hidden from the scan.
	Unsettled bool
}

// Begin returns a scan of the table that has a name in the lake.
func (in *Inspector) Begin(ctx context.Context, name string) (*Scan, error) {
	slot, stored, err := in.standing(ctx, in.conn, in.lake)
	if err != nil {
		return nil, err
	}
	t, p, err := in.findTable(ctx, name)
	if err != nil {
		return nil, err
	}
	s := &Scan{Inspector: in, stored: stored, OtherServer: stored.System != in.System}
	lost, err := in.lossOf(ctx, &stored, slot)
	if err != nil {
		return nil, err
	}
	if lost != nil {
		s.MayBeRestored = stored.Started != in.Started
		s.Lost = cmp.Or(in.obstacle(lost, slot, nil), lost.finding()).about("slot", Problem).String()
	}
	if f := in.judgePublication(p); f != nil {
		s.Problem = f.about("publication", Problem).String()
	}
	known := stored.Tables[name]
	if stored.Confirmed == 0 || known == nil || known.Snapshot != nil {
		return nil, ErrNotRead
	}
	s.found, s.Due = shapeOf(t, known.Shape), known.Shape.outdatedBy(t, nil)
	s.Retyped = slices.ContainsFunc(t.fields, func(c column) bool {
		was, had := known.Shape.Columns[c.Name]
		return had && was != s.found.Columns[c.Name]
	})
	if err := s.layOut(ctx, t); err != nil {
		return nil, err
	}
	return s, s.takePoint(ctx)
}

// lossOf looks for a restore as the reader would, if the server has restarted since a reader last did.
func (in *Inspector) lossOf(ctx context.Context, stored *record, s slot) (*loss, error) {
	lost := in.evidentLoss(stored, s)
	switch {
	case lost != nil || stored.Confirmed == 0 || stored.Started == in.Started:
		return lost, nil
	case in.searched == stored.generation:
		return in.lost, nil
	case s.holder != 0:
		return nil, errors.New("the server has restarted and its slot is in use, so a restore is not ruled out yet")
	}
	lost, err := in.findAnyLoss(ctx, in.conn, in.lake, stored, s)
	if err == nil {
		in.searched, in.lost = stored.generation, lost
	}
	return lost, err
}

// findTable lists the tables again only if the last listing no longer leads to this one.
func (in *Inspector) findTable(ctx context.Context, name string) (*table, publication, error) {
	p, err := in.publication(ctx, in.conn)
	if err != nil {
		return nil, p, err
	}
	t, err := in.describeChosen(ctx, p, name)
	if t == nil && err == nil {
		in.chosen, err = in.choose(ctx, in.conn)
		if err == nil {
			t, err = in.describeChosen(ctx, p, name)
		}
	}
	switch {
	case err != nil:
		return nil, p, err
	case t == nil:
		return nil, p, fmt.Errorf("the database %s has no such table, as after a drop or a rename", in.Database)
	}
	in.judgeMembership(t, p)
	if t.problem != nil {
		return nil, p, errors.New(t.problem.about("it cannot be captured", Problem).String())
	}
	return t, p, nil
}

func (in *Inspector) describeChosen(ctx context.Context, p publication, name string) (*table, error) {
	for oid, choice := range in.chosen {
		if choice.Name != name {
			continue
		}
		tables, err := in.describe(ctx, in.conn, p, map[uint32]Choice{oid: choice})
		if err != nil || len(tables) == 0 {
			return nil, err
		}
		if now, ok := in.Choose(in.Database, tables[0].Schema, tables[0].Relation); ok && now.Name == name {
			return tables[0], nil
		}
	}
	return nil, nil
}

func (s *Scan) layOut(ctx context.Context, t *table) error {
	var fields []field
	for at, c := range t.fields {
		typ, err := s.types.resolve(ctx, s.conn, c.Type)
		if err != nil {
			return err
		}
		fields = append(fields, t.field(c.Name, typ, c.Modifier, at))
	}
	s.layout = s.newLayout(t, fields)
	return nil
}

func (s *Scan) newLayout(t *table, fields []field) *layout {
	return newLayout(t, fields, s.Database, s.stored.Epoch, s.charset)
}

// Check returns [ErrAltered] if the table has changed since the beginning in a way that leaves no events,
// or if the reader has begun to read it again.
func (s *Scan) Check(ctx context.Context) error {
	name := s.layout.Name
	t, _, err := s.findTable(ctx, name)
	if err != nil {
		return err
	}
	now, err := loadRecord(ctx, s.lake, s.Source)
	if err != nil {
		return err
	}
	known := now.Tables[name]
	sameRead := now.Epoch == s.stored.Epoch && known != nil && known.Snapshot == nil &&
		known.Since == s.stored.Tables[name].Since
	if !sameRead || s.found.outdatedBy(t, nil) != "" {
		return ErrAltered
	}
	return nil
}
