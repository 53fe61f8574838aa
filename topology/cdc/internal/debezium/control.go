package debezium

import (
	"errors"
	"fmt"
)

// hints is a set of names of members, by which messages that are not rows are known.
type hints uint32

const (
	hasTime hints = 1 << iota
	hasID
	hasStatus
	hasEventCount
	hasCollections
	hasAggregateType
	hasAdditionalData
	hasDatabaseName
	hasDatabase
	hasTable
	hasType
	hasData
	hasIsDDL
	hasSeconds
	hasOpType
	hasOther
)

func hintOf(name []byte) hints {
	switch string(name) {
	case "ts_ms", "ts_us", "ts_ns":
		return hasTime
	case "id":
		return hasID
	case "status":
		return hasStatus
	case "event_count":
		return hasEventCount
	case "data_collections":
		return hasCollections
	case "aggregate_type":
		return hasAggregateType
	case "additional_data":
		return hasAdditionalData
	case "databaseName":
		return hasDatabaseName
	case "database":
		return hasDatabase
	case "table":
		return hasTable
	case "type":
		return hasType
	case "data":
		return hasData
	case "isDdl":
		return hasIsDDL
	case "ts":
		return hasSeconds
	case "op_type":
		return hasOpType
	}
	return hasOther
}

func (h hints) all(wanted hints) bool { return h&wanted == wanted }

// isControl reports whether a message that is no envelope is a heartbeat, a transaction's marker, a notification
// or an entry of the schema's history.
func (o *object) isControl() bool {
	const marker = hasID | hasStatus | hasEventCount | hasCollections | hasTime
	switch status := string(text(o.status)); {
	case o.hints == hasTime:
		return true
	case status == "BEGIN" || status == "END":
		return o.hints.all(hasEventCount|hasCollections) || o.hints&^marker == 0 && o.hints != hasID|hasStatus
	}
	return o.hints.all(hasID|hasAggregateType|hasType|hasAdditionalData) || o.hasDDL && o.hasSource && o.hints.all(hasDatabaseName)
}

var errOtherTool = errors.New("and the format debezium does not read those; register a format for them")

// otherTool refuses the change events of other programs, which would pass for rows if they have a member named as the key.
func (o *object) otherTool() error {
	switch {
	case o.hints.all(hasDatabase | hasTable | hasType | hasIsDDL):
		return fmt.Errorf("it is an event of Canal, %w", errOtherTool)
	case o.hints.all(hasDatabase|hasTable|hasType|hasData|hasSeconds) && isObject(o.data):
		return fmt.Errorf("it is an event of Maxwell, %w", errOtherTool)
	case o.hints.all(hasTable|hasOpType) && (isObject(o.before) || isObject(o.after)):
		return fmt.Errorf("it is an event of GoldenGate, %w", errOtherTool)
	}
	return nil
}
