package pgsource

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
)

// survey is one look at the catalogue.
type survey struct {
	publication
	tables []*table
}

func (c *catalogue) survey(ctx context.Context, conn *pgx.Conn) (s survey, err error) {
	if s.publication, err = c.publication(ctx, conn); err != nil {
		return s, err
	}
	chosen, err := c.choose(ctx, conn)
	if err == nil {
		s.tables, err = c.describe(ctx, conn, s.publication, chosen)
	}
	return s, err
}

const allKinds = "publish = 'insert, update, delete, truncate'"

func (c *catalogue) createPublication() string {
	options := allKinds + ", publish_via_partition_root = true"
	if c.Version >= 180000 {
		options += ", publish_generated_columns = stored"
	}
	return fmt.Sprintf("CREATE PUBLICATION %s WITH (%s);", printedName(c.names.Publication), options)
}

func (c *catalogue) alterPublication(how string) string {
	return "ALTER PUBLICATION " + printedName(c.names.Publication) + " " + how + ";"
}

// judgePublication returns what Gale cannot mend by itself, and keeps every table from being captured.
func (c *catalogue) judgePublication(p publication) *Finding {
	switch {
	case p.OID == 0 && !c.OwnsPublication:
		return mend(c.createPublication(), "%q does not exist", c.names.Publication)
	case p.OID == 0 && !c.MayCreate:
		return mend(c.createPublication(), "%q does not exist, and the user lacks the privilege CREATE on the database to make it", c.names.Publication)
	case !p.AllKinds:
		return mend(c.alterPublication("SET ("+allKinds+")"), "%q leaves out some kinds of changes", c.names.Publication)
	}
	return nil
}

// judgeMembership adds to a table's problems that it is not published, unless Gale can see to that.
func (c *catalogue) judgeMembership(t *table, p publication) {
	var found []*Finding
	if t.problem != nil {
		found = append(found, t.problem)
	}
	// Of a table whose problem no SQL mends, publishing could only do harm.
	if mayAdd := c.OwnsPublication && p.Owned && t.Owned && (p.OID != 0 || c.MayCreate); t.Member == "" && !mayAdd && (t.problem == nil || t.problem.Fix != "" && !t.problem.partial) {
		found = append(found, mend(c.alterPublication("ADD TABLE ONLY "+t.printed()), "it is not in the publication"))
	}
	if t.Kind == "p" && !p.ViaRoot {
		found = append(found, mend(c.alterPublication("SET (publish_via_partition_root = true)"), "the publication has its partitions in its place"))
	}
	t.problem = joined(found)
}

// maintain makes Gale's own publication have the tables that can be captured, and no other. It returns what there is then.
func (c *catalogue) maintain(ctx context.Context, conn *pgx.Conn) (s survey, warnings []string, err error) {
	if s, err = c.survey(ctx, conn); err != nil {
		return s, nil, err
	}
	if f := c.judgePublication(s.publication); f != nil {
		return s, nil, fmt.Errorf("%s", f.about("publication", Problem))
	}
	if s.OID == 0 {
		if _, err = conn.Exec(ctx, c.createPublication()); err != nil {
			return s, nil, fmt.Errorf("making the publication: %w", err)
		}
	}
	refusals, altered := map[uint32]error{}, s.OID == 0
	var wanted []uint32
	for _, t := range s.tables {
		if c.judgeMembership(t, s.publication); t.problem != nil {
			continue
		}
		if wanted = append(wanted, t.OID); t.Member == "" {
			refusals[t.OID] = c.charset.exec(ctx, conn, c.alterPublication("ADD TABLE ONLY "+t.quoted()))
			altered = true
		}
	}
	if c.OwnsPublication && s.Owned {
		if warnings, err = c.dropOthers(ctx, conn, s.OID, wanted); err != nil {
			return s, nil, err
		}
	}
	if !altered {
		return s, warnings, nil
	}
	s, err = c.survey(ctx, conn)
	for _, t := range s.tables {
		if c.judgeMembership(t, s.publication); t.problem == nil && refusals[t.OID] != nil {
			t.problem = mend("", "it could not be added to the publication yet: %v", refusals[t.OID])
		}
	}
	return s, warnings, err
}

// dropOthers matters most for a table that has lost its replica identity, whose updates fail for as long as it is published.
func (c *catalogue) dropOthers(ctx context.Context, conn *pgx.Conn, publication uint32, wanted []uint32) (warnings []string, _ error) {
	rows, _ := conn.Query(ctx, `SELECT convert_to(prrelid::regclass::text, getdatabaseencoding()) FROM pg_publication_rel
		WHERE prpubid = $1 AND prrelid <> ALL (coalesce($2::oid[], '{}'))`, publication, wanted)
	others, err := pgx.CollectRows(rows, pgx.RowTo[[]byte])
	for _, own := range others {
		name := c.charset.verbatim(own)
		if err := c.charset.exec(ctx, conn, c.alterPublication("DROP TABLE ONLY "+name)); err != nil {
			warnings = append(warnings, fmt.Sprintf("%s could not be taken out of it yet: %v", c.charset.decodeName(own), err))
		}
	}
	return warnings, err
}

// findings says how each table stands. A table that a pattern would take, and that was never captured, only gets a warning.
func (c *catalogue) findings(tables []*table, absent map[string]*absence) (found []Finding) {
	taken := map[string]bool{}
	for _, t := range tables {
		taken[t.Entry] = true
		switch {
		case t.problem != nil && absent[t.Name] != nil:
			found = append(found, absent[t.Name].finding(t.Name, t.Entry == t.Name))
		case t.problem != nil:
			found = append(found, t.problem.about("table "+t.Name+" is skipped", Warning).stopping(t.Name))
		case t.remark != nil:
			found = append(found, t.remark.about("table "+t.Name, Warning))
		case t.keyless:
			found = append(found, Finding{Subject: "table " + t.Name, Text: "it has no key, and is mirrored by whole rows"})
		default:
			found = append(found, Finding{Subject: "table " + t.Name, Text: "its key is (" + strings.Join(t.key, ", ") + ")"})
		}
	}
	for _, entry := range slices.DeleteFunc(slices.Clone(c.Tables), func(entry string) bool { return taken[entry] }) {
		if isPattern(entry) {
			found = append(found, Finding{Subject: "pattern " + entry, Text: "it takes no table yet"})
		} else if absent[entry] != nil {
			found = append(found, absent[entry].finding(entry, true))
		}
	}
	return found
}
