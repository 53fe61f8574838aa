package statebackend

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
	"github.com/gale-stream/gale/topology/statedisk"
)

// Describe implements [Part].
func (t *Table[K, V]) Describe() (*wirepb.Part, error) {
	var keyErr, valueErr error
	t.keys, keyErr = newKeyType[K]()
	t.values, valueErr = serialization.For[V]()
	if err := errors.Join(keyErr, valueErr); err != nil {
		return nil, err
	}
	if t.TTL < 0 {
		return nil, fmt.Errorf("its TTL of %v is negative", t.TTL)
	}
	return &wirepb.Part{
		Kind:       wirepb.Part_KEYED,
		Layout:     t.Layout,
		KeyShape:   string(serialization.ShapeOf[K]()),
		ValueShape: string(serialization.ShapeOf[V]()),
	}, nil
}

// Restore implements [Part]. It reads the store only if the previous instance's table cannot be reverted to the
// checkpoint in memory.
func (t *Table[K, V]) Restore(ctx context.Context, owner Owner, stored *wirepb.Part) error {
	previous, _ := owner.Previous.(*Table[K, V])
	owner.Previous = nil
	if previous != nil && previous.pages != nil {
		if err := t.TakeOver(previous); err != nil {
			return err
		}
		t.owner = owner
		if t.revertTo(stored) {
			return nil
		}
		t.closeDisk()
	}
	if err := t.load(ctx, owner, stored); err != nil {
		t.closeDisk()
		return err
	}
	t.loaded, t.origin = true, stored
	return nil
}

func (t *Table[K, V]) closeDisk() {
	if t.disk != nil {
		t.disk.store.Close()
	}
}

// load reads the table from the store. It reads only the shares of tasks that had one of this task's key groups, unless
// the keys must be regrouped.
func (t *Table[K, V]) load(ctx context.Context, owner Owner, stored *wirepb.Part) error {
	*t = Table[K, V]{
		TTL:        t.TTL,
		Layout:     t.Layout,
		Regroup:    t.Regroup,
		Timers:     t.Timers,
		owner:      owner,
		mutable:    isMutable(reflect.TypeFor[V]()),
		copyCredit: maxCopyCredit,
	}
	regroup := t.Regroup && !stored.GetGlobal() && stored.GetValueShape() != owner.Spec.ValueShape
	if _, err := t.Describe(); err != nil {
		return err
	}

	if owner.Folder != nil {
		t.maxCached, t.pressure = owner.Folder.MaxCachedKeys(), statedisk.WatchPressure()
	}

	var shares []*wirepb.Share
	keys := 0
	for _, share := range stored.GetShares() {
		if common, all := commonGroups(owner, stored, int(share.Task)); common > 0 || regroup {
			shares = append(shares, share)
			keys += expectedKeys(share) * common / max(all, 1)
		}
	}
	if len(shares) == 0 {
		t.index = newIndex(0)
		t.addPage()
		return nil
	}

	sameShapes := stored.KeyShape == owner.Spec.KeyShape && stored.ValueShape == owner.Spec.ValueShape
	adopted := t.sharesToAdopt(shares, sameShapes)
	if len(adopted) > 0 {
		keys = 0
	}
	t.index = newIndex(keys)
	t.addPage()
	if len(adopted) > 0 {
		if err := t.openDisk(ctx, adopted); err != nil {
			return err
		}
		t.disk.timersUnindexed = slices.ContainsFunc(adopted, func(s *wirepb.Share) bool { return !s.TimersIndexed })
	}

	values, err := newDecoder(t.values, stored, owner.Spec)
	if err != nil {
		return err
	}
	l := loader[K, V]{table: t, values: values, regroup: regroup, now: time.Now().UnixMilli()}
	for _, share := range shares {
		if !slices.Contains(adopted, share) {
			if err := l.loadShare(ctx, share); err != nil {
				return err
			}
		}
	}
	if t.disk == nil {
		t.chain.share = shares[0]
		// Keys that have expired since the checkpoint have no deletion record, so only a whole copy removes them.
		t.chain.outdated = t.chain.outdated || int(stored.Tasks) != owner.Tasks || !sameShapes ||
			statedisk.IsOnDisk(shares[0]) || t.index.keys != int(shares[0].Keys)
	}
	return t.err
}

// sharesToAdopt returns the shares whose files become the table's store as they are. The records of the others are
// loaded one by one: those that were in memory, that must be converted, or that have become few enough for memory.
func (t *Table[K, V]) sharesToAdopt(shares []*wirepb.Share, sameShapes bool) (adopted []*wirepb.Share) {
	const fewKeys, fewBytes = 4096, 1 << 20
	var keys, bytes uint64
	for _, share := range shares {
		if statedisk.IsOnDisk(share) && sameShapes && (share.HasExpiry || t.TTL == 0) {
			adopted = append(adopted, share)
		}
		keys += share.Keys
		for _, blob := range share.Blobs {
			bytes += blob.Size
		}
	}
	if t.maxCached == 0 && (keys <= fewKeys || bytes <= fewBytes) {
		return nil
	}
	return adopted
}

// expectedKeys returns a share's count of keys, within limits. Memory is allocated for that many before any record is
// read, and the count may be damaged.
func expectedKeys(share *wirepb.Share) int {
	limit := uint64(min(statedisk.BudgetBytes()/256, 1<<25))
	var size uint64
	for _, b := range share.Blobs {
		size += b.Size
	}
	return int(min(share.Keys, size, limit))
}

// commonGroups counts all key groups that a task had in the checkpoint, and those of them that owner now has.
func commonGroups(owner Owner, stored *wirepb.Part, task int) (common, all int) {
	groups := serialization.KeyGroups
	if stored.Global {
		groups = 1
	}
	for group := range groups {
		if serialization.GroupOwner(group, int(stored.Tasks)) == task {
			all++
			if serialization.GroupOwner(group, owner.Tasks) == owner.Task {
				common++
			}
		}
	}
	return common, all
}

// loader applies a checkpoint's records to a table.
type loader[K comparable, V any] struct {
	table  *Table[K, V]
	values decoder[V]
	now    int64
	// regroup is set if the stored key groups are out of date.
	regroup bool
	key     K
	slab    serialization.Slab
}

func (l *loader[K, V]) owns(group int) bool {
	return serialization.GroupOwner(group, l.table.owner.Tasks) == l.table.owner.Task
}

func (l *loader[K, V]) loadShare(ctx context.Context, share *wirepb.Share) error {
	t := l.table
	if !statedisk.IsOnDisk(share) {
		loadBlob := func(blob []byte) error { return checkpoint.EachRecord(blob, l.load) }
		return eachBlob(ctx, t.owner.Blobs, share.Blobs, loadBlob)
	}
	if t.owner.Folder == nil {
		return errors.New("it is too large to be kept in memory")
	}
	spec := t.diskSpec()
	if l.regroup {
		spec.Groups = statedisk.AllGroups
	}
	return t.owner.Folder.Each(ctx, spec, share, func(r statedisk.Record) error {
		return l.load(checkpoint.Record{Group: r.Group, Key: r.Key, Value: r.Value, Expires: r.Expires})
	})
}

func (l *loader[K, V]) load(r checkpoint.Record) error {
	t := l.table
	if !l.regroup && !l.owns(r.Group) {
		return nil
	}
	if err := t.keys.codec.Decode(r.Key, &l.key, &l.slab); err != nil {
		return err
	}
	if l.regroup {
		r.Group = serialization.KeyGroup(t.keys.hash(l.key))
		if !l.owns(r.Group) {
			return nil
		}
	}

	t.makeRoom()
	slot, hash, known := t.find(l.key)
	isGone := r.Deleted || t.TTL > 0 && r.Expires != 0 && r.Expires <= l.now
	// What is loaded into memory equals the checkpoint. For the disk it is a change, which has yet to be written.
	switch onDisk := t.disk != nil; {
	case isGone && !known:
	case isGone && onDisk:
		t.remove(slot)
	case isGone:
		t.freeSlot(slot)
	case onDisk && known:
		t.markChanged(slot, t.at(slot))
	case onDisk:
		slot = t.create(l.key, hash, r.Group)
	case !known:
		slot = t.insert(l.key, hash, r.Group)
		t.at(slot).stored = true
	}
	if isGone {
		return t.err
	}

	if t.TTL > 0 {
		*t.expiry(slot) = r.Expires
		if r.Expires == 0 { // The key was stored before the table had a TTL.
			*t.expiry(slot) = t.expiryFromNow()
			t.chain.outdated = true
		}
	}
	return l.values.decode(r.Value, &t.at(slot).value)
}

// decoder reads values that an earlier version of their type may have written.
type decoder[V any] struct {
	codec   *serialization.Codec[V]
	convert func([]byte) ([]byte, error)
}

func newDecoder[V any](codec *serialization.Codec[V], stored, spec *wirepb.Part) (decoder[V], error) {
	from, to := serialization.Shape(stored.ValueShape), serialization.Shape(spec.ValueShape)
	convert, err := serialization.Migration(from, to)
	return decoder[V]{codec, convert}, err
}

func (d decoder[V]) decode(data []byte, v *V) (err error) {
	if d.convert != nil {
		if data, err = d.convert(data); err != nil {
			return err
		}
	}
	return d.codec.Decode(data, v, nil)
}
