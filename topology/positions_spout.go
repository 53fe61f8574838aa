package topology

// mostUnackedIDs bounds what is remembered of a plain spout that never emits its failed tuples again.
const mostUnackedIDs = 1 << 20

// unackedIDs tells a positionSaver what became of a plain spout's tuples. One that has failed holds the position
// back until the spout emits the same id again and that is acked. A nil one does nothing.
type unackedIDs struct {
	saver *positionSaver
	ids   map[uint64]unackedID
}

// unackedID counts tuples, since a spout may give several the same id.
type unackedID struct {
	round          uint8
	unacked, fails int32
}

func (u *unackedIDs) emitted(id uint64) {
	entry, known := u.ids[id]
	switch {
	case entry.fails > 0:
		entry.fails--
	case known:
		entry.unacked++
	case len(u.ids) < mostUnackedIDs:
		entry = unackedID{round: u.saver.read(), unacked: 1}
	default:
		u.saver.read() // it is never counted as acked, so the position stays where it is
		u.saver.task.Warn("the spout's position is no longer saved, since too many of its tuples were never acked")
		return
	}
	u.ids[id] = entry
}

func (u *unackedIDs) acked(id uint64) {
	if u == nil {
		return
	}
	switch entry, known := u.ids[id]; {
	case !known:
	case entry.unacked > 1:
		entry.unacked--
		u.ids[id] = entry
	default:
		delete(u.ids, id)
		u.saver.acked(entry.round)
	}
}

func (u *unackedIDs) failed(id uint64) {
	if u == nil {
		return
	}
	if entry, known := u.ids[id]; known {
		entry.fails++
		u.ids[id] = entry
	}
}
