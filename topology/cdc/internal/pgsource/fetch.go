package pgsource

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology/cdc/internal/wait"
)

// fetch reads the row as it is now. If that is not as the transaction left it, later changes follow in the stream, and outrank this one.
func (f *follower) fetch(l *layout, row []cell, xid uint32) error {
	if err := f.connectAside(); err != nil {
		return err
	}
	if err := f.awaitVisible(xid); err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(l.fields), func(f field) bool { return row[f.at].kind != unchanged })
	var key [][]byte
	for _, f := range l.key {
		key = append(key, row[f.at].text)
	}
	if err := findOperators(f.ctx, f.aside, l.key); err != nil {
		return err
	}
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s LIMIT 1", selectList(missing), l.from(), comparison(l.key, "="))
	for {
		err := l.query(f.ctx, f.aside, query, key, func(values []cell) bool {
			for i, value := range values {
				row[missing[i].at] = cell{value.kind, bytes.Clone(value.text)}
			}
			return false
		})
		switch code := codeOf(err); {
		case code == lockNotAvailable:
			continue
		case strings.HasPrefix(code, "42"), code == "3F000": // the table has been altered or dropped, which the watch sees to
			return nil
		case err != nil:
			return fmt.Errorf("reading the large values of a row of %s: %w", l.Name, err)
		}
		return f.noteReadAhead()
	}
}

// awaitVisible is needed since a commit is in the log a moment before other sessions see it, or longer with a synchronous standby.
func (f *follower) awaitVisible(xid uint32) error {
	for deadline := time.Now().Add(busyFor); f.visible != xid; wait.For(f.ctx, 5*time.Millisecond) {
		view, err := currentView(f.ctx, f.aside)
		switch {
		case err != nil:
			return err
		case view.sees(xid):
			f.visible = xid
			return nil
		case time.Now().After(deadline):
			return fmt.Errorf("the transaction %d is committed, and still waits for a synchronous standby", xid)
		}
	}
	return nil
}

func cellOf(text []byte) cell {
	if text == nil {
		return cell{kind: null}
	}
	return cell{present, text}
}

// findOperators lets a key of an extension's type be compared as it is sorted, and not as text.
func findOperators(ctx context.Context, conn *pgx.Conn, key []field) error {
	path := []string{"pg_catalog"}
	for _, f := range key {
		path = append(path, f.dataType.schema)
	}
	encoding, err := loadCharset(ctx, conn)
	if err != nil {
		return err
	}
	return encoding.exec(ctx, conn, "SET search_path = "+quoteAll(path))
}

// from leaves out the tables that inherit from it, as the publication does.
func (t *table) from() string {
	if t.Kind == "p" {
		return t.quoted()
	}
	return "ONLY " + t.quoted()
}

func selectList(fields []field) string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	return quoteAll(names)
}

// comparison compares a key with as many parameters. The casts take off domains, and cost no index.
func comparison(key []field, operator string) string {
	var columns, parameters []string
	for i, f := range key {
		cast := "::" + quote(f.dataType.schema, f.dataType.name)
		columns, parameters = append(columns, quote(f.name)+cast), append(parameters, fmt.Sprint("$", i+1, cast))
	}
	return "(" + strings.Join(columns, ", ") + ") " + operator + " (" + strings.Join(parameters, ", ") + ")"
}
