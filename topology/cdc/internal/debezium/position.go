package debezium

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/scan"
)

// afterRows ranks a change of MySQL above the rows that were read at its position. It is also above any number of a row,
// which version 1 of the lake stored in this place.
const afterRows = 1 << 32

// position reads the numbers by which a connector's events are ordered.
type position struct {
	numbers []uint64
	log     event.Log
	err     error
}

func (p *position) read(o *origin, read event.Read) {
	switch {
	case !isNull(o.commitLSN) && !isNull(o.lsn):
		p.readOwn(o)
	case !isNull(o.commitLSN) && string(text(o.commitLSN)) != "NULL":
		p.readSQLServer(o)
	case string(text(o.connector)) == "spanner": // its sequence counts the records of one transaction
		p.add("ts_ms", text(o.changed), 10)
		p.add("sequence", text(o.sequence), 10)
	case !isNull(o.lsn):
		p.readPostgres(o, read)
	case len(text(o.file)) > 0:
		p.readMySQL(o, read)
	case !isNull(o.scn):
		p.readOracle(o)
	case !isNull(o.ordinal):
		p.readMongoDB(o, read)
	case !isNull(o.sequence):
		p.readPostgres(o, read)
	}
}

// readOwn is for Gale's own reader, which counts its slots, since another server's positions may be lower.
func (p *position) readOwn(o *origin) {
	if !isNull(o.epoch) {
		p.add("epoch", text(o.epoch), 10)
	}
	p.numbers = append(p.numbers, p.lsn("commit_lsn", text(o.commitLSN)), p.lsn("lsn", text(o.lsn)))
}

func (p *position) readSQLServer(o *origin) {
	p.log = event.Files // an LSN begins with the number of its virtual log file
	p.addTriple("commit_lsn", text(o.commitLSN))
	p.addTriple("change_lsn", text(o.changeLSN))
	p.add("event_serial_no", text(o.serial), 10)
}

// readPostgres orders changes by their commits. The sequence has the LSN of the commit before the change's own,
// and a transaction that was already open then ranks from there.
func (p *position) readPostgres(o *origin, read event.Read) {
	lastCommit, current := readSequence(o.sequence)
	current = cmp.Or(p.lsn("lsn", text(o.lsn)), current)
	p.log = event.Writes
	if lastCommit > 0 {
		p.log = event.Commits
	}
	switch {
	case read == event.Incremental && lastCommit > 0:
		// The row shows nothing of a transaction that is still open, whose changes must outrank it.
		p.numbers = append(p.numbers, lastCommit)
	case read == event.NotRead && lastCommit > 0 && lastCommit >= current:
		p.numbers = append(p.numbers, lastCommit, current)
	case current > 0 || read != event.NotRead || !isNull(o.lsn):
		p.numbers = append(p.numbers, current)
	}
}

// readSequence takes a string that has such as ["24023128","24023400"]. Either may be null, which gives 0.
func readSequence(pair []byte) (lastCommit, current uint64) {
	number := func(part []byte) uint64 {
		if n, ok := scan.Uint(bytes.Trim(part, `[]"\ `)); ok {
			return n
		}
		return 0
	}
	first, second, _ := bytes.Cut(pair, []byte(","))
	return number(first), number(second)
}

// readMySQL leaves out row. All events of a transaction may share pos, and row then starts again with each statement,
// so their arrival orders them.
func (p *position) readMySQL(o *origin, read event.Read) {
	p.log = event.Files
	file := text(o.file)
	p.add("file", file[bytes.LastIndexByte(file, '.')+1:], 10)
	p.add("pos", text(o.pos), 10)
	if read == event.NotRead {
		p.numbers = append(p.numbers, afterRows)
	} else {
		p.numbers = append(p.numbers, 0)
	}
}

func (p *position) readOracle(o *origin) {
	commit := o.commitSCN
	p.log = event.Commits
	if isNull(commit) {
		commit, p.log = o.scn, event.Writes
	}
	p.add("commit_scn", text(commit), 10)
	p.add("scn", text(o.scn), 10)
}

// readMongoDB takes the cluster's time: its second, and the number of the operation within that.
func (p *position) readMongoDB(o *origin, read event.Read) {
	if read != event.NotRead && read != event.Incremental { // these have the time of reading, or none
		p.numbers = append(p.numbers, 0)
		return
	}
	millis := p.number("ts_ms", text(o.changed), 10)
	p.numbers = append(p.numbers, millis/1000, p.number("ord", text(o.ordinal), 10))
}

func (p *position) add(name string, digits []byte, base int) {
	p.numbers = append(p.numbers, p.number(name, digits, base))
}

// number gives 0 for none, and for a negative one, which connectors write when they do not know it.
func (p *position) number(name string, digits []byte, base int) uint64 {
	digits, negative := bytes.CutPrefix(digits, []byte("-"))
	n, short := scan.Uint(digits)
	if len(digits) > 0 && (!short || base != 10) {
		var err error
		if n, err = strconv.ParseUint(string(scan.Whole(digits)), base, 64); err != nil {
			p.err = fmt.Errorf("its source's %s has %.40q where a position needs a number", name, digits)
		}
	}
	if negative {
		return 0
	}
	return n
}

// lsn takes a number, or PostgreSQL's own form, such as 16/B374D848.
func (p *position) lsn(name string, lsn []byte) uint64 {
	high, low, split := bytes.Cut(lsn, []byte("/"))
	if !split {
		return p.number(name, lsn, 10)
	}
	return p.number(name, high, 16)<<32 | p.number(name, low, 16)
}

// addTriple takes SQL Server's form, such as 00000027:00000758:0003.
func (p *position) addTriple(name string, lsn []byte) {
	if string(lsn) == "NULL" {
		lsn = nil
	}
	for range 3 {
		var part []byte
		part, lsn, _ = bytes.Cut(lsn, []byte(":"))
		p.add(name, part, 16)
	}
}
