package debezium

import (
	"bytes"
	"regexp"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
)

const (
	identifier = "(?:`(?:[^`]|``)+`" + `|"(?:[^"]|"")+"|\[[^\]]+\]|[^\s.,;/"\[` + "`" + `]+)`
	tableName  = `(?:(` + identifier + `)\s*\.\s*)?(` + identifier + `)`
	comments   = `(?is)\A(?:\s|/\*.*?\*/|(?:--|#)[^\n]*\n)*`
)

// These statements remove rows and leave no events of them.
var (
	truncateTable   = regexp.MustCompile(comments + `TRUNCATE\s+(?:TABLE\s+)?` + tableName)
	dropTable       = regexp.MustCompile(comments + `DROP\s+TABLE\s+(?:IF\s+EXISTS\s+)?` + tableName)
	removePartition = regexp.MustCompile(comments + `ALTER\s+TABLE\s+` + tableName +
		`\s+(?:TRUNCATE|DROP|EXCHANGE)\s+(?:SUB)?PARTITION\b`)
)

// fromDDL makes an event of a schema change that removes rows. Those of a snapshot only describe the tables.
func fromDDL(e *event.Event, o *object) {
	if snapshot := string(text(o.source.snapshot)); snapshot != "" && snapshot != "false" {
		return
	}
	ddl := text(o.ddl)
	var names [][]byte
	switch {
	case truncateTable.Match(ddl):
		e.Op, names = event.Truncate, truncateTable.FindSubmatch(ddl)
	case dropTable.Match(ddl):
		e.Op, e.Reason, names = event.Gap, "it was dropped at its source", dropTable.FindSubmatch(ddl)
	case removePartition.Match(ddl):
		e.Op, names = event.Gap, removePartition.FindSubmatch(ddl)
		e.Reason = "a partition was dropped, truncated or exchanged, which leaves no events of its rows"
	default:
		return
	}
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
