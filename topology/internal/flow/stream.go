package flow

import (
	"sync"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/topology/driver"
)

// Stream is what the senders and receivers of one stream share.
type Stream[T any] struct {
	Name  string
	codec *serialization.Codec[T]
	sizer serialization.Sizer[T]
	pool  sync.Pool
}

// NewStream fails if T cannot be serialized.
func NewStream[T any](name string) (*Stream[T], error) {
	codec, err := serialization.For[T]()
	return &Stream[T]{Name: name, codec: codec, sizer: serialization.NewSizer[T]()}, err
}

// rows is a batch together with its unboxed tuples.
type rows[T any] struct {
	driver.Batch
	values []T
	pool   *sync.Pool
}

func (s *Stream[T]) newRows() *rows[T] {
	r, ok := s.pool.Get().(*rows[T])
	if !ok {
		r = &rows[T]{pool: &s.pool}
	}
	r.Batch = driver.Batch{Rows: r, Links: r.Links[:0], Encoded: r.Encoded[:0]}
	return r
}

func (r *rows[T]) Recycle() {
	clear(r.values)
	r.values = r.values[:0]
	if poisonRecycled {
		r.Len, r.Bytes = -1, -1
		for i := range r.Links {
			r.Links[i] = driver.Link{Root: 0xdead, Edge: 0xdead}
		}
		clear(r.Encoded)
	}
	r.pool.Put(r)
}
