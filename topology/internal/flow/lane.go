package flow

import (
	"math/bits"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// linksBytes is the credit that a tuple takes for its links beyond the first.
func linksBytes(parents []ledger.Trees) int { return 32 * max(len(parents)-1, 0) }

// lane fills batches for one receiver. A batch is begun only with credit for
// all of it, so shipping never has to wait.
type lane[T any] struct {
	// values and members are the batch's, as far as Output.Emit may fill them by itself. That stops short of the last row.
	values  []T
	members []uint8
	// encodesPlainly takes their place in a lane that is encoded.
	encodesPlainly bool
	// link is that of the latest rows, and has no family if they are in no tree. It has no edge yet.
	link            driver.Link
	rows, bytesLeft int
	// next follows this lane in its route, where it has the place index.
	next  *lane[T]
	index int

	batch               *rows[T]
	mostRows, mostBytes int
	box                 *Outbox
	to                  driver.Lane
	encoded             bool
	// listed says that the lane is in its outbox's filling list.
	listed bool
}

// add appends the output's pending tuple, as a child of parents.
func (l *lane[T]) add(o *Output[T], parents []ledger.Trees) error {
	x, size := l.box, l.box.size
	if (l.batch == nil || size > l.bytesLeft) && !l.begin(o.stream, size) {
		return errInterrupted
	}
	b, row := l.batch, l.rows
	if l.encoded {
		var err error
		if b.Encoded, err = o.stream.codec.AppendRow(b.Encoded, &o.pending); err != nil {
			return err
		}
	} else {
		b.values = append(b.values[:row], o.pending)
	}
	b.Members = append(b.Members[:row], l.tie(parents)|x.effects)
	if x.lineage != nil {
		b.Traces = append(b.Traces, driver.Trace{Lineage: *x.lineage, Row: row, SentAt: time.Now().UnixNano()})
	}
	switch l.rows, l.bytesLeft = row+1, l.bytesLeft-size; {
	case l.rows == l.mostRows || l.bytesLeft <= 0:
		l.send()
	case x.counters.Taps.Load() != nil:
		l.values, l.encodesPlainly = nil, false
	case l.encoded:
		l.encodesPlainly = true
	default:
		room := min(cap(b.values), l.mostRows-1)
		b.Members = slices.Grow(b.Members, max(room-l.rows, 0))
		l.values, l.members = b.values[:room], b.Members[:room]
	}
	return nil
}

// count takes in the row of a plain emit.
func (l *lane[T]) count(x *Outbox, size int) {
	l.link.Members |= 1 << (x.member % ledger.FamilySize)
	l.rows, l.bytesLeft, x.size = l.rows+1, l.bytesLeft-size, size
	x.emitted++
}

// tie puts the next row in its parents' trees, and returns its member.
func (l *lane[T]) tie(parents []ledger.Trees) (member uint8) {
	var only ledger.Trees
	if len(parents) > 0 {
		only = parents[0]
	}
	if len(parents) > 1 || only.Members&(only.Members-1) != 0 {
		l.closeLink()
		row := uint32(l.rows)
		for _, trees := range parents {
			l.open(driver.Link{Trees: trees, From: row, To: row + 1})
		}
		l.link = driver.Link{From: row + 1}
		return driver.Joint
	}
	if only.Family != l.link.Family {
		l.closeLink()
		l.link.Family = only.Family
	}
	l.link.Members |= only.Members
	return uint8(bits.TrailingZeros64(only.Members))
}

// closeLink ends the latest rows' link. The next row begins another.
func (l *lane[T]) closeLink() {
	if l.link.To = uint32(l.rows); l.link.Family != 0 && l.link.From < l.link.To {
		l.open(l.link)
	}
	l.link.Members, l.link.From = 0, l.link.To
}

func (l *lane[T]) open(link driver.Link) {
	link.Edge = l.box.newID()
	l.box.toggle(link.Trees, link.Edge)
	l.batch.Links = append(l.batch.Links, link)
}

func (l *lane[T]) begin(s *Stream[T], size int) bool {
	l.send()
	tuples, bytes := l.to.Credit(size)
	if tuples == 0 {
		if !l.box.awaitCredit(l.to, size) {
			return false
		}
		tuples, bytes = l.to.Credit(size)
	}
	l.batch = s.newRows()
	l.mostRows, l.mostBytes, l.bytesLeft = min(tuples, l.box.batchSize), bytes, bytes
	if !l.listed {
		l.listed = true
		l.box.filling = append(l.box.filling, l)
	}
	return true
}

func (l *lane[T]) send() {
	b := l.batch
	if b == nil {
		return
	}
	l.closeLink()
	b.Len, b.Bytes, b.Members = l.rows, l.mostBytes-l.bytesLeft, b.Members[:l.rows]
	if !l.encoded {
		b.values = b.values[:l.rows]
	}
	l.batch, l.values, l.members, l.encodesPlainly, l.link, l.rows = nil, nil, nil, false, driver.Link{}, 0
	if b.Len > 0 { // its only tuple may have failed to encode
		l.box.beforeSend()
		l.box.Tally.Sent += uint64(b.Len)
		l.to.Send(&b.Batch)
	}
}

func (l *lane[T]) ship() {
	l.send()
	l.listed = false
}
