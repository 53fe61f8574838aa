package insight

import (
	"fmt"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/topology/driver"
)

// Annotate adds to a topology's status what only its workers know.
func (m *Monitor) Annotate(t *api.Topology, now time.Time) {
	m.MarkStalled(t, now)
	m.mu.Lock()
	defer m.mu.Unlock()
	t.Summary, t.Waits, t.Warnings = m.summary(now), m.waits(now), m.letterWarnings(now)
}

func (m *Monitor) letterWarnings(now time.Time) (warnings []string) {
	for _, c := range m.graph.Components {
		var bytes, limit int64
		for id := c.FirstTask; id < c.FirstTask+c.Tasks; id++ {
			if _, t := m.latestOf(id, now); t != nil && t.LetterBytes > bytes {
				bytes, limit = t.LetterBytes, t.MaxLetterBytes
			}
		}
		if driver.LettersNeedSpace(bytes, limit) {
			warnings = append(warnings, fmt.Sprintf("the dead letters of %s take %d%% of topology.dead.letters.max.bytes, "+
				"beyond which none can be stored; replay or discard them, or raise the limit", c.Name, 100*bytes/limit))
		}
	}
	return warnings
}
