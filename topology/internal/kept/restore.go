package kept

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/checkpoint"
)

// Describe implements [Part].
func (t *Table[K, V]) Describe() (*wirepb.Part, error) {
	var keyErr, valueErr error
	t.keys, keyErr = newKeyKind[K]()
	t.values, valueErr = serialization.For[V]()
	if err := errors.Join(keyErr, valueErr); err != nil {
		return nil, err
	}
	if t.TTL < 0 {
		return nil, fmt.Errorf("its TTL of %v is negative", t.TTL)
	}
	return &wirepb.Part{
		Kind: wirepb.Part_KEYED, Layout: t.Layout,
		KeyShape: string(serialization.ShapeOf[K]()), ValueShape: string(serialization.ShapeOf[V]()),
	}, nil
}

// Restore implements [Part]. It reads the store only if the last instance's table cannot be taken back to the checkpoint.
func (t *Table[K, V]) Restore(ctx context.Context, home Home, stored *wirepb.Part) error {
	previous, _ := home.Previous.(*Table[K, V])
	home.Previous = nil
	if previous != nil && previous.pages != nil {
		if err := t.TakeOver(previous); err != nil {
			return err
		}
		t.home = home
		if t.revertTo(stored) {
			return nil
		}
	}
	if err := t.load(ctx, home, stored); err != nil {
		return err
	}
	t.loaded, t.origin = true, stored
	return nil
}

// load reads only the shares of the tasks that had one of this task's key groups.
func (t *Table[K, V]) load(ctx context.Context, home Home, stored *wirepb.Part) error {
	var blobs []*wirepb.Blob
	*t = Table[K, V]{
		TTL: t.TTL, Layout: t.Layout, Regroup: t.Regroup,
		home: home, mutable: isMutable(reflect.TypeFor[V]()), copyCredit: mostCopyCredit,
	}
	regroup := t.Regroup && !stored.GetGlobal() && stored.GetValueShape() != home.Spec.ValueShape
	if _, err := t.Describe(); err != nil {
		return err
	}
	keys := 0
	for _, share := range stored.GetShares() {
		if common, all := commonGroups(home, stored, int(share.Task)); common > 0 || regroup {
			blobs, keys = append(blobs, share.Blobs...), keys+likelyKeys(share)*common/max(all, 1)
			t.chain.share = share
		}
	}
	t.index = newIndex(keys)
	if t.addPage(); len(blobs) == 0 {
		return nil
	}
	t.chain.foreign = int(stored.Tasks) != home.Tasks || stored.KeyShape != home.Spec.KeyShape || stored.ValueShape != home.Spec.ValueShape
	values, err := newDecoder(t.values, stored, home.Spec)
	if err != nil {
		return err
	}
	l := loader[K, V]{table: t, values: values, regroup: regroup, now: time.Now().UnixMilli()}
	err = eachBlob(ctx, home.Blobs, blobs, func(blob []byte) error { return checkpoint.EachRecord(blob, l.load) })
	// What expired meanwhile has no deletion, so only a whole copy would drop it.
	t.chain.foreign = t.chain.foreign || t.index.keys != int(t.chain.share.Keys)
	return err
}

// likelyKeys believes a share's count only so far, since room is made for it before a record is read.
func likelyKeys(share *wirepb.Share) int {
	const most = 1 << 25
	var size uint64
	for _, b := range share.Blobs {
		size += b.Size
	}
	return int(min(share.Keys, size, most))
}

// commonGroups counts the key groups that an earlier task had, and those of them that are now the home's.
func commonGroups(home Home, stored *wirepb.Part, task int) (common, all int) {
	groups := serialization.KeyGroups
	if stored.Global {
		groups = 1
	}
	for group := range groups {
		if serialization.GroupOwner(group, int(stored.Tasks)) == task {
			if all++; serialization.GroupOwner(group, home.Tasks) == home.Task {
				common++
			}
		}
	}
	return common, all
}

type loader[K comparable, V any] struct {
	table  *Table[K, V]
	values decoder[V]
	now    int64
	// regroup says that the stored key groups are out of date.
	regroup bool
	key     K
	slab    serialization.Slab
}

func (l *loader[K, V]) owns(group int) bool {
	return serialization.GroupOwner(group, l.table.home.Tasks) == l.table.home.Task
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
	slot, hash, known := t.find(l.key)
	if r.Deleted || t.TTL > 0 && r.Expires != 0 && r.Expires <= l.now {
		if known {
			t.vacate(slot)
		}
		return nil
	}
	if !known {
		slot = t.insert(l.key, hash, r.Group)
	}
	if t.TTL > 0 {
		if *t.expiry(slot) = r.Expires; r.Expires == 0 {
			*t.expiry(slot), t.chain.foreign = t.expiryFromNow(), true
		}
	}
	e := t.at(slot)
	e.stored = true
	return l.values.decode(r.Value, &e.value)
}

// decoder reads values that an earlier version of their type may have written.
type decoder[V any] struct {
	codec   *serialization.Codec[V]
	convert func([]byte) ([]byte, error)
}

func newDecoder[V any](codec *serialization.Codec[V], stored, spec *wirepb.Part) (decoder[V], error) {
	convert, err := serialization.Migration(serialization.Shape(stored.ValueShape), serialization.Shape(spec.ValueShape))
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
