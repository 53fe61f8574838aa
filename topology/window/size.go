package window

import (
	"math"

	"github.com/gale-stream/gale/serialization"
)

// sizeCheck says when to measure a value that may grow with each tuple: soon at first, and then less often. It is
// checkpointed, so its fields must keep their names.
type sizeCheck struct {
	// Added counts the tuples since the last measurement, which was Interval tuples after the one before it.
	Added, Interval int32
}

const firstCheckInterval, maxCheckInterval = 4, 256

// isDue counts a tuple. For a value that takes long to measure, the interval may grow beyond the usual to longest.
func (c *sizeCheck) isDue(longest int) bool {
	c.Added++
	if int(c.Added) < min(max(2*int(c.Interval), firstCheckInterval), max(maxCheckInterval, longest)) {
		return false
	}
	*c = sizeCheck{Interval: c.Added}
	return true
}

// maxMeterBytes is the largest buffer that a meter keeps.
const maxMeterBytes = 1 << 20

// meter measures the encoding of values, which is what the limit on a state value applies to.
type meter[T any] struct {
	codec  *serialization.Codec[T]
	buffer []byte
	// value is scratch space. A local variable passed to the codec would escape to the heap.
	value T
}

// bytes counts a value that cannot be encoded as huge. The next checkpoint reports its error.
func (m *meter[T]) bytes(value T) int {
	if m.codec == nil {
		m.codec, _ = serialization.For[T]() // The state's parts have checked the type.
	}
	m.value = value
	encoded, err := m.codec.Append(m.buffer[:0], &m.value)
	m.value = *new(T)
	if err != nil {
		return math.MaxInt32 / 2
	}
	if cap(encoded) <= maxMeterBytes {
		m.buffer = encoded
	}
	return len(encoded)
}
