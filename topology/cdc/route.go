package cdc

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/scan"
)

const (
	// maxRoutes bounds the tables that one source may name, as far as each task sees them.
	maxRoutes        = 10_000
	unlistedInterval = time.Hour
)

var errNoTable = errors.New("it names no table, and the source has several; name the file after its table, or have Debezium add the field table")

var errNoKey = errors.New("it is neither an envelope nor a flattened row with the table's key")

// route is where a table's messages go.
type route struct {
	lake.TableID
	listed   bool
	interval time.Duration
	exclude  []string
	key      []string
}

// router finds the tables of one source's messages.
type router struct {
	*Source
	format
	decoder event.Decoder
	listed  map[string]*route
	// nowhere is for messages of no table. It, and any table that is not listed, excludes what any of the listed do.
	nowhere *route
	// found has the routes by the names in an event, or by the stream of one that has none.
	found map[string]*route
	name  []byte
}

func newRouter(s *Source) *router {
	f, _ := findFormat(s.Format) // Check has seen to it
	r := &router{Source: s, format: f, decoder: f.newDecoder(), listed: map[string]*route{}, found: map[string]*route{}}
	r.nowhere = &route{TableID: lake.TableID{Source: s.Name, Table: lake.NoTable}, interval: unlistedInterval}
	for _, t := range s.Tables {
		r.nowhere.exclude = append(r.nowhere.exclude, t.Exclude...)
	}
	return r
}

// named returns the route of the table that has one of the names, or nil.
func (r *router) named(names ...string) *route {
	t, ok := r.table(names...)
	if ok && r.listed[t.Name] == nil && (len(r.listed) < maxRoutes || slices.ContainsFunc(r.Tables, func(other Table) bool { return other.Name == t.Name })) {
		r.listed[t.Name] = &route{lake.TableID{Source: r.Name, Table: t.Name}, true, t.Interval, t.Exclude, t.Key}
	}
	return r.listed[t.Name]
}

// route returns where a message goes and its event time. With an error, that is where it is quarantined.
func (r *router) route(m *event.Message) (to *route, at time.Time, err error) {
	events, err := r.decoder.Decode(m)
	var first event.Event
	if len(events) > 0 {
		first = events[0]
	}
	to, unroutable := r.find(m.Stream, &first)
	if first.Op == event.None && errors.Is(unroutable, errNoTable) {
		unroutable = nil
	}
	if at = cmp.Or(first.Time, m.Time); !event.Plausible(at) {
		at = time.Now()
	}
	if err == nil && first.Flat && first.Op == event.Set && len(to.exclude) > 0 && to.lacksKey(&first) {
		if _, left, _ := r.decoder.Redact(m, to.exclude); mentions(left, to.exclude) { // raw meets any error again
			err = errNoKey
		}
	}
	if err == nil && len(to.key) == 0 && to.listed && len(to.exclude) > 0 && mentionsMember(first.Key.JSON, to.exclude) {
		err = errors.New("an excluded column is part of its key")
	}
	return to, at, cmp.Or(err, unroutable)
}

// lacksKey tells a flattened row from a message in some other wrapping, whose excluded columns cannot be found.
func (to *route) lacksKey(e *event.Event) bool {
	if len(to.key) == 0 {
		return len(scan.Names(e.Key.JSON)) == 0
	}
	if len(to.key) == 1 && e.Key.JSON != nil && e.Key.JSON[0] != '{' {
		return false
	}
	return slices.ContainsFunc(to.key, func(name string) bool {
		return !slices.Contains(scan.Names(e.After.JSON), name) && !slices.Contains(scan.Names(e.Key.JSON), name)
	})
}

func mentionsMember(object []byte, columns []string) bool {
	return slices.ContainsFunc(scan.Names(object), func(name string) bool {
		return slices.ContainsFunc(columns, func(column string) bool { return strings.EqualFold(column, name) })
	})
}

// mentions reports whether any of the columns is quoted anywhere in a text, be that JSON within a string.
func mentions(text []byte, columns []string) bool {
	plain := strings.ToLower(strings.ReplaceAll(string(text), `\`, ""))
	return slices.ContainsFunc(columns, func(name string) bool { return strings.Contains(plain, `"`+strings.ToLower(name)+`"`) })
}

func (r *router) find(stream string, e *event.Event) (*route, error) {
	if len(e.Table) == 0 {
		r.name = append(append(r.name[:0], 0), stream...)
	} else {
		r.name = append(append(append(append(append(append(r.name[:0], 1), e.Database...), 0), e.Schema...), 0), e.Table...)
	}
	if to, ok := r.found[string(r.name)]; ok {
		return to, nil
	}
	var to *route
	var name string
	if len(e.Table) == 0 {
		to, name = r.byStream(stream)
	} else {
		name = string(e.Table)
		names := qualified
		if r.isPostgres() {
			names = postgresNames
		}
		to = r.named(names(string(e.Database), string(e.Schema), name)...)
	}
	switch {
	case to != nil:
	case name == "":
		return r.nowhere, errNoTable
	case lake.CheckName(name) != nil:
		return r.nowhere, lake.CheckName(name)
	case len(r.found) >= maxRoutes && r.Unlisted == "keep":
		return r.nowhere, fmt.Errorf("its table is not listed, and the source has named more than %d", maxRoutes)
	default:
		to = &route{TableID: lake.TableID{Source: r.Name, Table: name}, interval: unlistedInterval, exclude: r.nowhere.exclude}
	}
	if len(r.found) < maxRoutes && len(r.name) < 1024 {
		r.found[string(r.name)] = to
	}
	return to, nil
}

// qualified returns the names by which a table may be listed, the most exact first.
func qualified(database, schema, name string) (names []string) {
	for _, qualifiers := range [][]string{{database, schema}, {schema}, {database}, {}} {
		if !slices.Contains(qualifiers, "") {
			names = append(names, strings.Join(append(qualifiers, name), "."))
		}
	}
	return names
}

// byStream takes the table whose name ends the topic, or is the file's or its folder's. Otherwise it returns the name that a topic suggests.
func (r *router) byStream(stream string) (_ *route, unlisted string) {
	names := []string{stream}
	if len(r.Files) > 0 {
		base := strings.TrimSuffix(filepath.Base(stream), ".gz")
		stem := strings.TrimSuffix(base, filepath.Ext(base))
		names = []string{stem, strings.TrimRight(stem, "0123456789-_."), filepath.Base(filepath.Dir(stream))}
	}
	var endings []string
	for _, name := range names {
		endings = append(endings, nameEndings(name)...)
	}
	if len(r.Files) > 0 { // a pattern would take any name that a file has
		endings = slices.DeleteFunc(endings, func(name string) bool {
			return !slices.ContainsFunc(r.Tables, func(t Table) bool { return t.Name == name })
		})
	}
	if to := r.named(endings...); to != nil {
		return to, ""
	}
	switch {
	case len(r.Tables) == 1 && !r.hasPatterns() && (len(r.Files) > 0 || len(r.Kafka.Topics) == 1):
		return r.named(r.Tables[0].Name), ""
	case len(r.Files) > 0:
		return nil, ""
	}
	return nil, stream[strings.LastIndexByte(stream, '.')+1:]
}

// nameEndings returns a name, and what follows each of its dots.
func nameEndings(name string) (endings []string) {
	for more := true; more; _, name, more = strings.Cut(name, ".") {
		endings = append(endings, name)
	}
	return endings
}

// redact takes columns out of a message. If that cannot be done, nothing is left of it.
func (r *router) redact(m *event.Message, columns []string) (err error) {
	if len(columns) == 0 {
		return nil
	}
	if m.Key, m.Value, err = r.decoder.Redact(m, columns); err != nil {
		m.Key, m.Value = nil, nil
	}
	return err
}
