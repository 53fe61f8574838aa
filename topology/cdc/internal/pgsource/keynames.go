package pgsource

import (
	"cmp"
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// The lake, its files and the warehouses know a table's key by the names of its columns. So a key column that is
// renamed is sent twice: under its new name like any other column, and under its first name as the key.

// storedKey is a table's key as it was last seen.
type storedKey struct {
	OID     uint32      `json:"oid"`
	Columns []keyColumn `json:"columns"`
}

type keyColumn struct {
	Number   int    `json:"number"`
	Name     string `json:"name"`
	LakeName string `json:"lake_name"`
}

// lakeName goes by a column's name, which also holds in a table that was created again, and else by its number.
func (k storedKey) lakeName(t *table, c column) string {
	i := slices.IndexFunc(k.Columns, func(known keyColumn) bool { return known.Name == c.Name })
	if i < 0 && k.OID == t.OID {
		i = slices.IndexFunc(k.Columns, func(known keyColumn) bool { return known.Number == c.Number })
	}
	if i < 0 {
		return c.Name
	}
	return k.Columns[i].LakeName
}

// judgeRenamedKey sets a table's former names. A key that the file gives has the file's names in the lake.
func (c *catalogue) judgeRenamedKey(t *table) *Finding {
	stored, known := c.keys.Load(t.Name)
	if !known || t.keyless || len(t.Key) > 0 {
		return nil
	}
	t.formerNames = map[string]string{}
	for _, name := range t.key {
		col, _ := t.column(name)
		former := stored.(storedKey).lakeName(t, col)
		if former == name {
			continue
		}
		if _, taken := t.column(former); taken || t.excludes(former) {
			return mend("", "its key column %q is %q in the lake, and another column has that name or it is excluded; "+
				"rename that column or remove the exclusion, or give the source a new name", name, former)
		}
		t.formerNames[name] = former
	}
	return nil
}

// keepKeyNames records those of a captured table. It is called with the lock held.
func (r *Reader) keepKeyNames(t *table) {
	if t.keyless {
		return
	}
	now := storedKey{OID: t.OID}
	for _, name := range t.key {
		col, _ := t.column(name)
		now.Columns = append(now.Columns, keyColumn{col.Number, name, cmp.Or(t.formerNames[name], name)})
	}
	if r.record.Keys == nil {
		r.record.Keys = map[string]storedKey{}
	}
	if was := r.record.Keys[t.Name]; was.OID != now.OID || !slices.Equal(was.Columns, now.Columns) {
		r.record.Keys[t.Name], r.unsaved = now, true
		r.keys.Store(t.Name, now)
	}
}

// declared returns the type that the file gives a column, under either of its names.
func (t *table) declared(name string) value.Kind {
	return cmp.Or(t.Declared[t.formerNames[name]], t.Declared[name])
}

// nameKey sets the fields that envelopes have, in which the key has the lake's names.
func (l *layout) nameKey() {
	l.written, l.writtenKey = slices.Clone(l.fields), slices.Clone(l.key)
	for i := range l.writtenKey {
		f := &l.writtenKey[i]
		if former, renamed := l.formerNames[f.name]; renamed {
			f.name = former
			// Another column may have had the name at the time of an earlier change.
			l.written = slices.DeleteFunc(l.written, func(other field) bool { return other.name == former })
			l.written = append(l.written, *f)
		}
		f.label = jsonString(f.name) + ":"
	}
}
