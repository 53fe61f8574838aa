package statebackend

// This file lets a query read a table, and finds out whether what it read is committed.

// Queryable is a part that answers queries by key.
type Queryable interface {
	KeyParser() KeyParser
	// Lookup returns a copy of the stored fields of a key's value. The key comes from the part's KeyParser.
	Lookup(key any) (value any, found bool, err error)
}

// Reads collects what one query has read, in all of a task's tables.
type Reads struct {
	// Unconfirmed is set by the caller if the checkpoint of the last barrier is not yet committed.
	Unconfirmed  bool
	any, changed bool
}

// Committed reports whether the query has read some keyed state, and all of it is as in the last committed checkpoint.
func (r *Reads) Committed() bool { return r.any && !r.changed }

// absenceBuckets is the size of a table's record of deletions and evictions. Keys share its buckets, so each also makes
// some other keys count as changed.
const absenceBuckets = 4096

// KeyParser implements [Queryable].
func (*Table[K, V]) KeyParser() KeyParser { return parseKey[K] }

// Lookup implements [Queryable].
func (t *Table[K, V]) Lookup(key any) (_ any, found bool, err error) {
	value, found := t.Peek(key.(K))
	if !found {
		return nil, false, nil
	}
	encoded, err := t.values.Append(nil, &value)
	if err != nil {
		return nil, false, err
	}
	copied := new(V)
	return copied, true, t.values.Decode(encoded, copied, nil)
}

func (t *Table[K, V]) isQueried() bool { return t.owner.Calls != nil && t.owner.Calls.Reads != nil }

// readForQuery is Get and Peek during a query.
func (t *Table[K, V]) readForQuery(key K) (value V, ok bool) {
	slot, _, ok := t.find(key)
	var version uint32
	if ok {
		version = t.at(slot).version
	}
	if t.absentSince != nil && (!ok || t.disk != nil) {
		version = max(version, t.absentSince[t.hash(key)%absenceBuckets])
	}
	t.recordRead(version)
	if !ok || t.expired(slot) {
		return value, false
	}
	return t.at(slot).value, true
}

// recordListing notes that a query reads every key.
func (t *Table[K, V]) recordListing() {
	reads := t.owner.Calls.Reads
	reads.any = true
	reads.changed = reads.changed || len(t.changed)+t.deleted > 0 || reads.Unconfirmed && t.changedBeforeBarrier
}

// recordRead notes that a query has read something with this version, or with zero something that has never changed.
func (t *Table[K, V]) recordRead(version uint32) {
	reads := t.owner.Calls.Reads
	reads.any = true
	sinceBarrier := version == t.epoch+1
	// An entry of the last barrier has the version epoch-1 until it is encoded, and then epoch.
	inLastBarrier := version != 0 && version+1 >= t.epoch
	reads.changed = reads.changed || sinceBarrier || reads.Unconfirmed && inLastBarrier
}

// recordAbsence remembers the version of a key that was deleted or evicted, since it has no entry that could say so.
func (t *Table[K, V]) recordAbsence(key K, version uint32) {
	if t.absentSince == nil {
		t.absentSince = new([absenceBuckets]uint32)
	}
	bucket := &t.absentSince[t.hash(key)%absenceBuckets]
	*bucket = max(*bucket, version)
}
