// Package pgsource reads a PostgreSQL database by logical replication, and yields Debezium's envelopes.
//
// Nothing here orders a snapshot against the stream, since positions do that in the fold. A change has (epoch, commit LSN, LSN).
// A row that was read at the consistent point L has (epoch, L, 1), which is above every change that it shows and below all others.
// So a snapshot may be read in several sittings while the stream goes on, and anything may be sent twice.
package pgsource

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// Config is a source as its pipeline has it.
type Config struct {
	Pipeline, Source, Pool string
	Revision               int64
	Login
	// Slot and Publication name those of a user's own.
	Slot, Publication string
	// SnapshotRate is in rows a second, and 0 is no limit.
	SnapshotRate    int
	WALWarningBytes int64
	PollEvery       time.Duration
	Once            bool
	// Tables has the names and patterns that are listed.
	Tables []string
	// Choose says whether a table is captured, and how.
	Choose func(database, schema, table string) (Choice, bool)
	// Takes says whether a name in the lake is listed, or matches a pattern.
	Takes func(name string) bool
}

// Choice has the options of a table.
type Choice struct {
	// Name is the table's in the lake, and Entry the name or pattern that took it.
	Name, Entry  string
	Key, Exclude []string
	Declared     map[string]value.Kind
}

func (c *Choice) excludes(column string) bool {
	return slices.ContainsFunc(c.Exclude, func(excluded string) bool { return strings.EqualFold(excluded, column) })
}

type lsn = pglogrepl.LSN

// names are those of a source's slot and publication.
type names struct {
	Slot        string `json:"slot"`
	Publication string `json:"publication"`
	// OwnsSlot and OwnsPublication say that Gale makes and drops them.
	OwnsSlot        bool `json:"owns_slot"`
	OwnsPublication bool `json:"owns_publication"`
}

var notInSlotName = regexp.MustCompile(`[^a-z0-9_]`)

// names keeps those that Gale has given before, so that a pipeline can be renamed.
func (c *Config) names(database string, former names) names {
	plain := notInSlotName.ReplaceAllString(strings.ToLower(c.Pipeline+"_"+c.Source), "_")
	derived := fmt.Sprintf("gale_%.49s_%08x", plain, uint32(xxh3.HashString(c.Pipeline+"\x00"+c.Source+"\x00"+database)))
	n := names{cmp.Or(c.Slot, derived), cmp.Or(c.Publication, derived), c.Slot == "", c.Publication == ""}
	if n.OwnsSlot && former.OwnsSlot {
		n.Slot = former.Slot
	}
	if n.OwnsPublication && former.OwnsPublication {
		n.Publication = former.Publication
	}
	return n
}

// CheckSlotName says what is wrong with the name of a user's slot.
func CheckSlotName(name string) error {
	if len(name) > 63 || notInSlotName.MatchString(name) {
		return fmt.Errorf("%q is no name of a slot, which has up to 63 lower-case letters, digits or '_'", name)
	}
	return nil
}

func quote(name ...string) string { return pgx.Identifier(name).Sanitize() }

func literal(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

func quoteAll(names []string) string {
	quoted := make([]string, len(names))
	for i, name := range names {
		quoted[i] = quote(name)
	}
	return strings.Join(quoted, ", ")
}

func isSubset(some, all []string) bool {
	return !slices.ContainsFunc(some, func(name string) bool { return !slices.Contains(all, name) })
}
