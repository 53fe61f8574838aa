package table

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/cdc/internal/event"
	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/lineage"
)

// maxMerged bounds the schemas and databases whose rows one table takes.
const maxMerged = 4096

// ranker is the part of a converter that places events in their table's lineage.
type ranker struct {
	// point is that of the event in hand, and has no position if the event cannot be placed.
	point    lineage.Point
	position []uint64
	// rebased says that the position has a prefix, so that it is not of the table's first log.
	rebased bool
	// history is the index of the last event's, which is nearly always that of the next.
	history int
}

// rankEvent sets the rank of the nth event of a message. It refuses one of another schema than the table's.
func (c *converter) rankEvent(m *event.Message, n int, e *event.Event) error {
	c.position, c.point.Position, c.rebased = append(c.position[:0], e.Position...), nil, false
	if e.Op != event.Tombstone && !e.Own {
		if err := c.place(m, e); err != nil {
			return err
		}
	}
	c.rank = fold.AppendRank(c.rank[:0], c.position, m.Arrival[0], m.Arrival[1], uint64(m.Partition), uint64(n))
	return nil
}

func (c *converter) place(m *event.Message, e *event.Event) error {
	made := e.Time
	if made.IsZero() && c.FromKafka {
		made = m.Time
	}
	history, err := c.historyOf(e, made)
	if err != nil {
		c.Refused = true
		return err
	}
	if c.FromKafka && len(c.Topics) < maxTopics && !slices.Contains(c.Topics, m.Stream) {
		c.Topics = append(c.Topics, m.Stream)
	}
	p := &c.point
	*p = lineage.Point{
		Position: e.Position, Log: e.Log, Read: e.Read, Time: millis(made), Written: millis(e.Written),
		Arrival: m.Arrival, Server: reuse(p.Server, e.Server), ServerID: reuse(p.ServerID, e.ServerID), Serial: e.Serial,
	}
	if len(e.Position) == 0 {
		if e.Read == event.Incremental {
			c.position = history.PlaceUnknown(c.position, p)
		}
		return nil
	}
	var found *lineage.Break
	c.position, found = history.Place(c.position[:0], p)
	c.rebased = !slices.Equal(c.position, e.Position)
	if found != nil {
		c.noteRestart(m, found)
	}
	return nil
}

// reuse spares an allocation for each event, whose server is nearly always that of the one before.
func reuse(last string, given []byte) string {
	if last == string(given) {
		return last
	}
	return string(given)
}

func millis(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixMilli()
}

// agrees reports whether an event's name for something is the known one, where both say.
func agrees(known string, given []byte) bool {
	return known == "" || len(given) == 0 || known == string(given)
}

// historyOf returns that of the event's database and schema. A table takes only the first that it meets, unless it merges.
func (c *converter) historyOf(e *event.Event, made time.Time) (*lineage.History, error) {
	isOwn := func(h lineage.History) bool {
		return agrees(h.Database, e.Database) && agrees(h.Schema, e.Schema) && (!c.Merge || agrees(h.Connector, e.Connector))
	}
	if c.history >= len(c.Histories) || !isOwn(c.Histories[c.history]) {
		if i := slices.IndexFunc(c.Histories, isOwn); i >= 0 {
			c.history = i
		} else if err := c.addHistory(e, made); err != nil {
			return nil, err
		}
	}
	h := &c.Histories[c.history]
	if h.Database == "" {
		h.Database = string(e.Database)
	}
	if h.Schema == "" {
		h.Schema = string(e.Schema)
	}
	if h.Connector == "" && c.Merge {
		h.Connector = string(e.Connector)
	}
	return h, nil
}

func (c *converter) addHistory(e *event.Event, made time.Time) error {
	var added lineage.History
	switch {
	case len(c.Histories) == maxMerged:
		return fmt.Errorf("its table already merges %d schemas or databases", maxMerged)
	case len(c.Histories) > 0 && !c.Merge:
		first, name := c.Histories[0], string(e.Table)
		other := qualify(string(e.Database), string(e.Schema), name)
		return fmt.Errorf("it is of %s, and %s has the rows of %s; add %[1]s to the source's tables, "+
			"or set merge: true to have both in one, and run gale cdc replay", other, c.Table.Table, qualify(first.Database, first.Schema, name))
	case len(c.Histories) > 0:
		added = lineage.Beginning(millis(made))
	}
	c.history, c.Histories = len(c.Histories), append(c.Histories, added)
	return nil
}

func qualify(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ".")
}

// noteRestart stores a break at which positions start again.
func (c *converter) noteRestart(m *event.Message, found *lineage.Break) {
	if found.OutOfOrder && c.Gap != nil { // each of many changes may show it
		c.Gap.Start = fold.Later(c.Gap.Start, fold.AppendRank(nil, found.Start))
		return
	}
	b := lake.TableBreak{ID: m.Place(), Found: time.Now().UTC(), Reason: found.Reason + " (" + m.Place() + ")", Outcome: lake.Continued}
	if found.Missing {
		b.Outcome = lake.Open
	}
	c.addBreak(&c.Manifest, b)
	if found.Earlier {
		c.Beginning.Forget()
	}
	if found.Missing {
		c.Gap.Start = fold.Later(c.Gap.Start, fold.AppendRank(nil, found.Start))
	}
}
