package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/codec"
)

// AddChangeSpout is like [AddTypedSpout], but reads a compacted topic as a stream of upserts. A tombstone is a delete,
// whose row has only its key.
//
// keyFields names the fields of T that a record's key has, as a grouping would. K is the type of the one field, or a
// struct of them in order. A record with another key becomes a dead letter, since its tombstone would miss it.
//
// Without state to continue from, the spout reads the topic from its beginning, unless Start says otherwise.
func AddChangeSpout[K comparable, T any](
	b *topology.Builder, name string, options SpoutOptions, keys codec.Codec[K], values codec.Codec[T],
	keyFields ...string,
) *topology.Component[change.Row[T]] {
	if keys == nil {
		b.Reject(name, "keys", errNoCodec)
	}
	if values == nil {
		b.Reject(name, "values", errNoCodec)
	}
	fields, err := serialization.NewKeyFields[T, K](keyFields...)
	b.Reject(name, "keyFields", err)

	decode := func(ctx context.Context, r *kgo.Record, _ *claim) (none change.Row[T], _ error) {
		if r.Key == nil {
			return none, malformed(r.Value, errors.New("the record has no key"))
		}
		key, err := decodeKey(ctx, keys, r)
		if err != nil {
			return none, err
		}
		if r.Value == nil {
			return change.Row[T]{Kind: change.Delete, Value: fields.New(key)}, nil
		}
		row, err := decodeValue(ctx, values, r)
		if err == nil && fields.Get(row) != key {
			err = malformed(r.Value, fmt.Errorf("the record's key is not the value of %v, "+
				"so a tombstone could not delete this row", keyFields))
		}
		return change.Row[T]{Kind: change.Update, Value: row}, err
	}
	s := subscribeTyped(b, name, options)
	s.isTable = true
	c := addTypedSpout(b, name, s, decode)

	paths := []string{"Value"}
	if len(keyFields) > 0 {
		paths = nil
	}
	for _, field := range keyFields {
		paths = append(paths, "Value."+field)
	}
	c.DeclareUpdates(topology.Updates{Mode: topology.Upserts, Key: paths})
	return c
}
