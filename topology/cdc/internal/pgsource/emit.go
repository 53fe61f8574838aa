package pgsource

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
)

// maxMissing bounds the keys that a table's record has of its quarantined rows.
const maxMissing = 1000

// moreMissing stands for the keys beyond maxMissing. Only a truncate or a new snapshot removes it.
const moreMissing = "more"

// emit adds the envelopes of a change to the decoder's chunk. A row that does not fit goes to the quarantine, and its
// key is deleted, or an older row would pass for the present one and lend its large values to later ones.
func (f *follower) emit(d *decoder, l *layout, c change) error {
	if c.after != nil && l.hasUnchanged(c.after) && (l.hasNoEarlierRow(c) || f.isMissing(l, c)) {
		if err := f.fetch(l, c.after, c.xid); err != nil {
			return err
		}
	}
	r, fits := l.envelope(c)
	f.trackMissing(l, c, fits)
	if fits && (c.after != nil || c.before == nil || l.keyFits(c.before)) {
		d.add(r)
	}
	if fits {
		return nil
	}
	d.add(r)
	rows := [][]cell{c.after}
	if l.changesKey(c) {
		rows = append(rows, c.before)
	}
	for _, row := range rows {
		// The lower position lets the quarantined row win if it is mended and replayed.
		gone := change{op: 'd', before: l.onlyKey(row), commit: c.commit, at: c.at - 1, millis: c.millis}
		if !l.keyless && l.keyFits(row) { // with no key, no older row has the same identity
			d.add(l.record(gone))
		}
	}
	return nil
}

func (l *layout) hasUnchanged(row []cell) bool {
	return slices.ContainsFunc(l.fields, func(f field) bool { return row[f.at].kind == unchanged })
}

// hasNoEarlierRow reports whether a change begins the life of its key, which then has no large values to inherit.
func (l *layout) hasNoEarlierRow(c change) bool { return c.op == 'c' || l.changesKey(c) }

func (l *layout) changesKey(c change) bool {
	return c.before != nil && c.after != nil && slices.ContainsFunc(l.key, func(f field) bool {
		return !bytes.Equal(c.before[f.at].text, c.after[f.at].text)
	})
}

// onlyKey returns a row whose other values are null.
func (l *layout) onlyKey(row []cell) []cell {
	key := make([]cell, len(row))
	for _, f := range l.key {
		key[f.at] = row[f.at]
	}
	return key
}

// keyDigest names a row in the record, which must not have the user's values.
func (l *layout) keyDigest(row []cell, number int64) string {
	if l.keyless {
		return identityOf(l.fields, row).String() + "/" + strconv.FormatInt(number, 10)
	}
	return identityOf(l.key, row).String()
}

func (r *Reader) isMissing(l *layout, c change) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	missing := r.record.Tables[l.Name].Missing
	return missing[moreMissing] || len(missing) > 0 && missing[l.keyDigest(c.after, c.copy)]
}

// trackMissing keeps the record's list of the rows that the source has and the lake lacks.
func (r *Reader) trackMissing(l *layout, c change, fits bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	stored := r.record.Tables[l.Name]
	if fits && len(stored.Missing) == 0 && c.op != 't' {
		return
	}
	r.unsaved = true
	if c.op == 't' {
		stored.Missing, stored.EqualKeys = nil, false
	}
	for _, row := range [][]cell{c.before, c.after} {
		if row != nil {
			delete(stored.Missing, l.keyDigest(row, c.copy))
		}
	}
	if fits {
		return
	}
	key := l.keyDigest(c.after, c.copy)
	if len(stored.Missing) >= maxMissing {
		key = moreMissing
	}
	if stored.Missing == nil {
		stored.Missing = map[string]bool{}
	}
	stored.Missing[key] = true
}

// rowFindings returns why the lake's rows of a table are not the source's, although every change has been read.
func (t *tableRecord) rowFindings(name string) (found []Finding) {
	if len(t.Missing) > 0 {
		count := strconv.Itoa(len(t.Missing))
		if t.Missing[moreMissing] {
			count = fmt.Sprint("more than ", maxMissing)
		}
		f := mend("", "the lake lacks %s of its rows, for the reasons that gale cdc quarantine lists; change them in "+
			"the source, or do what the reason says, or exclude the column, and run "+
			"gale cdc snapshot FILE %s if this remains", count, name)
		found = append(found, f.about("table "+name, Problem).stopping(name))
	}
	if t.EqualKeys {
		f := mend("", "some of its rows have equal keys, and the lake has only one of each; remove them, or take the "+
			"key out of the file and give the source a new name, which mirrors every row")
		found = append(found, f.about("table "+name, Problem).stopping(name))
	}
	return found
}
