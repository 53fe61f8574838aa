package debezium

import (
	"bytes"
	"cmp"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/scan"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// origin has what a message says of where and when its change was made, each as JSON.
type origin struct {
	connector, name                []byte
	database, schema, table        []byte
	op, snapshot, changed, written []byte
	lsn, sequence, epoch           []byte
	file, pos, server, gtid        []byte
	commitLSN, changeLSN, serial   []byte
	scn, commitSCN, ordinal        []byte
}

func (o *origin) set(name, raw []byte) {
	switch string(name) {
	case "connector":
		o.connector = raw
	case "name":
		o.name = raw
	case "db":
		o.database = raw
	case "schema":
		o.schema = raw
	case "table", "collection":
		o.table = raw
	case "snapshot":
		o.snapshot = raw
	case "ts_ms":
		o.changed = raw
	case "lsn":
		o.lsn = raw
	case "epoch":
		o.epoch = raw
	case "sequence":
		o.sequence = raw
	case "file":
		o.file = raw
	case "pos":
		o.pos = raw
	case "server_id":
		o.server = raw
	case "gtid":
		o.gtid = raw
	case "commit_lsn":
		o.commitLSN = raw
	case "change_lsn":
		o.changeLSN = raw
	case "event_serial_no":
		o.serial = raw
	case "scn":
		o.scn = raw
	case "commit_scn":
		o.commitSCN = raw
	case "ord":
		o.ordinal = raw
	}
}

// text returns a string's content, or any other value's JSON. It is empty for null.
func text(raw []byte) []byte {
	switch {
	case isNull(raw):
		return nil
	case raw[0] != '"':
		return raw
	case bytes.IndexByte(raw, '\\') < 0:
		return raw[1 : len(raw)-1]
	}
	v, _ := value.Parse(raw, value.Type{Kind: value.String})
	return v.Bytes
}

func (d *Decoder) locate(e *event.Event, o *origin) error {
	e.Database, e.Schema, e.Table = text(o.database), text(o.schema), text(o.table)
	e.Written = timeOf(o.written)
	e.Time = cmp.Or(timeOf(o.changed), e.Written)
	e.Connector, e.Own, e.Read = text(o.name), !isNull(o.epoch), o.read()
	e.Snapshot = e.Read != event.NotRead && e.Read != event.Incremental
	if id := text(o.server); string(id) != "0" { // as it is in a snapshot
		e.ServerID = id
	}
	e.Server, e.Serial = splitGTID(text(o.gtid))
	if e.Server == nil {
		e.Server = e.ServerID
	}
	if !isNull(o.serial) { // the insert of a row whose key has changed follows its delete, which has the number 1
		e.Overlapping = string(o.op) == `"d"` || string(o.op) == `"c"` && string(text(o.serial)) != "1"
	}
	p := position{numbers: d.position[:0]}
	p.read(o, e.Read)
	d.position, e.Position, e.Log = p.numbers, p.numbers, p.log
	return p.err
}

// timeOf gives the zero time for what cannot be an event's.
func timeOf(raw []byte) time.Time {
	millis, ok := scan.Uint(scan.Whole(text(raw)))
	if at := time.UnixMilli(int64(millis)); ok && event.Plausible(at) {
		return at
	}
	return time.Time{}
}

// read says whether a row is from a snapshot. Old connectors mark those with the op c.
func (o *origin) read() event.Read {
	mark := text(o.snapshot)
	switch {
	case string(o.op) != `"r"` && string(o.op) != `"c"`:
		return event.NotRead
	case len(mark) == 0 || string(mark) == "false":
		if string(o.op) == `"r"` {
			return event.Unmarked
		}
		return event.NotRead
	case string(mark) == "incremental":
		return event.Incremental
	case bytes.HasPrefix(mark, []byte("first")):
		return event.FirstRow
	case bytes.HasPrefix(mark, []byte("last")):
		return event.LastRow
	}
	return event.MiddleRow
}

// splitGTID takes MySQL's UUID:NUMBER, or MariaDB's DOMAIN-SERVER-NUMBER, whose numbers run on across
// the servers of a domain.
func splitGTID(gtid []byte) (server []byte, serial uint64) {
	if cut := bytes.LastIndexAny(gtid, ":-"); cut > 0 {
		if number, ok := scan.Uint(gtid[cut+1:]); ok {
			if gtid[cut] == '-' {
				cut = bytes.IndexByte(gtid, '-')
			}
			return gtid[:cut], number
		}
	}
	return nil, 0
}
