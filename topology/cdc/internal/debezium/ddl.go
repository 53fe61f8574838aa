package debezium

import (
	"bytes"
	"regexp"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
)

const (
	identifier = "(?:`(?:[^`]|``)+`" + `|"(?:[^"]|"")+"|\[[^\]]+\]|[^\s.,;(/"\[` + "`" + `]+)`
	tableName  = `(?:(` + identifier + `)\s*\.\s*)?(` + identifier + `)`
	comments   = `(?is)\A(?:\s|/\*.*?\*/|(?:--|#)[^\n]*\n)*`
)

// These statements remove or replace rows, and leave no events of them.
var (
	truncateTable   = regexp.MustCompile(comments + `(?:TRUNCATE\s+(?:TABLE\s+)?|CREATE\s+OR\s+REPLACE\s+TABLE\s+)` + tableName)
	dropTable       = regexp.MustCompile(comments + `DROP\s+TABLE\s+(?:IF\s+EXISTS\s+)?` + tableName)
	dropDatabase    = regexp.MustCompile(comments + `DROP\s+(?:DATABASE|SCHEMA)\b`)
	removePartition = regexp.MustCompile(comments + `ALTER\s+TABLE\s+` + tableName +
		`\s+(?:TRUNCATE|DROP|EXCHANGE)\s+(?:SUB)?PARTITION\b`)
	renameTable = regexp.MustCompile(comments + `RENAME\s+TABLES?\s+` + tableName)
	alterName   = regexp.MustCompile(comments + `ALTER\s+TABLE\s+` + tableName + `\s+RENAME\s+(?:TO|AS)\b`)
	// onlineChange is the copy that gh-ost or pt-online-schema-change swaps in, which has the table's own rows.
	onlineChange = regexp.MustCompile("(?i)[\\s,.`]_[^\\s,`]+_(?:gho|new)`?\\s+TO\\s")
)

// fromDDL makes an event of a schema change that removes rows. Those of a snapshot only describe the tables.
func fromDDL(e *event.Event, o *object) {
	if snapshot := string(text(o.source.snapshot)); snapshot != "" && snapshot != "false" {
		return
	}
	ddl := text(o.ddl)
	var statement *regexp.Regexp
	switch {
	case truncateTable.Match(ddl):
		statement = truncateTable
	case dropTable.Match(ddl):
		statement, e.Reason = dropTable, "it was dropped at its source"
	case removePartition.Match(ddl):
		statement, e.Reason = removePartition, "a partition was dropped, truncated or exchanged, which leaves no events of its rows"
	case renameTable.Match(ddl) && !onlineChange.Match(ddl):
		statement, e.Reason = renameTable, "it was renamed at its source"
	case alterName.Match(ddl):
		statement, e.Reason = alterName, "it was renamed at its source"
	case dropDatabase.Match(ddl) && len(e.Table) > 0:
		e.Op, e.DDL, e.Reason = event.Gap, true, "its database was dropped"
		return
	default:
		return
	}
	e.Op, e.DDL = event.Gap, true
	if e.Reason == "" {
		e.Op = event.Truncate
	}
	names := statement.FindSubmatch(ddl)
	// The source has the session's database, and some versions leave out the table.
	qualifier := unquoteName(names[1])
	if len(e.Table) == 0 || len(e.Schema) == 0 {
		e.Table = unquoteName(names[2])
	}
	switch {
	case len(qualifier) > 0 && len(e.Schema) == 0:
		e.Database = qualifier
	case len(e.Database) == 0:
		e.Database = text(o.databaseName)
	}
}

func unquoteName(name []byte) []byte {
	if len(name) < 2 || !bytes.ContainsAny(name[:1], "`\"[") {
		return name
	}
	closing := name[len(name)-1:]
	return bytes.ReplaceAll(name[1:len(name)-1], bytes.Repeat(closing, 2), closing)
}
