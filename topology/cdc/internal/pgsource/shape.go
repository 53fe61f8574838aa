package pgsource

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/zeebo/xxh3"
)

// shape is what the lake's rows of a table depend on, beside its changes. The log has no event for a change of it.
type shape struct {
	OID uint32 `json:"oid"`
	// Publishing has the key, and how the table is in the publication.
	Publishing string `json:"publishing"`
	// Columns has the number and type of each by name, and an empty string for one that there has been.
	Columns    map[string]string `json:"columns"`
	LastColumn int               `json:"last_column"`
	// File and Versions both change when an ALTER TABLE rewrites the rows. TRUNCATE and VACUUM FULL change only the first.
	File       uint32            `json:"file"`
	Versions   string            `json:"versions"`
	Partitions map[uint32]uint32 `json:"partitions,omitempty"`
	Labels     map[string]string `json:"labels,omitempty"`
	Traces     map[string]string `json:"traces,omitempty"`
}

func digest(text string) string { return fmt.Sprintf("%016x", xxh3.HashString(text)) }

// shapeOf carries over the names of the columns that a former shape had.
func shapeOf(t *table, former shape) shape {
	s := shape{
		OID: t.OID, File: t.File, Publishing: digest(fmt.Sprintf("%q %q %q %q", t.key, t.order, t.Member, t.Filter)),
		Columns: map[string]string{}, Partitions: map[uint32]uint32{}, Labels: map[string]string{}, LastColumn: former.LastColumn,
		Traces: t.Traces,
	}
	for name := range former.Columns {
		s.Columns[name] = ""
	}
	if t.looseKey { // its changes are read in another way, also those from before
		s.Publishing += " loose"
	}
	var versions strings.Builder
	for _, c := range t.fields {
		s.Columns[c.Name] = fmt.Sprint(c.Number, c.Type, t.declared(c.Name))
		if c.Money { // shapes that were stored when the lake had money as text lack this, so the table is read again
			s.Columns[c.Name] += " money"
		}
		maps.Copy(s.Labels, c.Labels)
		versions.WriteString(c.Version + " ")
	}
	for _, c := range t.Columns {
		s.LastColumn = max(s.LastColumn, c.Number)
	}
	for _, p := range t.partitions {
		s.Partitions[p.OID] = p.File
	}
	s.Versions = digest(versions.String())
	return s
}

// outdatedBy says why the table must be read again, if it must. The partitions that are known to be empty bring no rows.
func (s shape) outdatedBy(t *table, empty map[uint32]lsn) string {
	now := shapeOf(t, s)
	switch {
	case s.OID != now.OID:
		return "it was created again, or has not been captured for a time"
	case s.Publishing != now.Publishing:
		return "its key or its place in the publication has changed"
	case s.File != now.File && s.Versions != now.Versions:
		return "it was rewritten"
	case s.losesColumn(t):
		return "it has no key, and a column was dropped or excluded"
	}
	for _, c := range t.fields {
		backfilled := func(p storage) bool { return slices.Contains(p.Backfilled, c.Name) }
		if was, known := s.Columns[c.Name]; known && was != now.Columns[c.Name] || !known && c.Number <= s.LastColumn {
			return fmt.Sprintf("its column %q has another name or type, or was left out before", c.Name)
		} else if !known && (backfilled(t.storage) || slices.ContainsFunc(t.partitions, backfilled)) {
			return fmt.Sprintf("its new column %q has a default", c.Name)
		}
	}
	for oid, label := range now.Labels {
		if was, known := s.Labels[oid]; known && was != label {
			return "a value of an enum was renamed"
		}
	}
	maps.DeleteFunc(now.Partitions, func(oid, _ uint32) bool { return empty[oid] != 0 })
	if !maps.Equal(s.Partitions, now.Partitions) {
		return "a partition was attached, detached, dropped, truncated or rewritten"
	}
	return changedTrace(s.Traces, now.Traces)
}
