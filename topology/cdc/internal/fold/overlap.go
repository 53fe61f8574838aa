package fold

import "slices"

// overlapNumbers are SQL Server's change_lsn, which has three, and event_serial_no.
const overlapNumbers = 4

// withoutDisplaced returns a key's versions, the latest first, without each delete that is of the key's former row.
//
// SET id = id + 1 gives the row 1 the key 2 while the row 2 is still there, and then deletes that one. So a delete is
// of the former row if it follows, in one transaction, an insert into a key that had a row.
func withoutDisplaced(versions []Version) []Version {
	const removal = Overlapping | Deleted
	if !slices.ContainsFunc(versions, func(v Version) bool { return v.Flags&removal == removal }) {
		return versions
	}
	var kept []Version
	var previous Version
	exists, twoRows := false, false
	for _, v := range slices.Backward(versions) {
		switch {
		case previous.Rank != nil && v.Flags&Overlapping != 0 && v.repeats(previous):
		case twoRows && v.Flags&removal == removal && slices.Equal(v.transaction(), previous.transaction()):
			twoRows = false
		default:
			kept = append(kept, v)
			twoRows = exists && v.Flags&removal == Overlapping
			exists = v.Flags&Deleted == 0
		}
		previous = v
	}
	slices.Reverse(kept)
	return kept
}

func (v Version) transaction() []uint64 {
	numbers := v.Rank.Numbers()
	return numbers[:max(len(numbers)-overlapNumbers, 0)]
}
