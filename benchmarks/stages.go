package main

// The last stages are the same code under every engine.

type sink struct {
	m    *meter
	seen int64
	_    [64]byte // keeps each task's counter on a cache line of its own
}

func (s *sink) take(in Text) {
	if s.seen++; in.Born != 0 {
		s.m.recordLatency(in.Born)
	}
}

func (s *sink) Close() error {
	s.m.arrived.Add(s.seen)
	s.m.closed()
	return nil
}

type counter struct {
	m      *meter
	counts map[string]int64
}

func newCounter(m *meter) *counter { return &counter{m, map[string]int64{}} }

func (c *counter) take(in Text) {
	if c.counts[in.Text]++; in.Born != 0 {
		c.m.recordLatency(in.Born)
	}
}

func (c *counter) Close() error {
	for _, n := range c.counts {
		c.m.arrived.Add(n)
	}
	c.m.closed()
	return nil
}
