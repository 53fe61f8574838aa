package cdc

import (
	"context"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// Quarantined is a message that went no further.
type Quarantined struct {
	ID     string `json:"id"`
	Source string `json:"source"`
	// Table is _none if the message names none.
	Table string `json:"table"`
	// Place is FILE:LINE, or TOPIC/PARTITION@OFFSET.
	Place  string `json:"place"`
	Reason string `json:"reason"`
	// File is where the lake has it, and where it can be mended.
	File  string `json:"file"`
	Key   string `json:"key,omitempty"`
	Value string `json:"value,omitempty"`
}

// Quarantine calls visit once for each quarantined message of the tables or the source with a name, or with none, of all.
func (p Pipeline) Quarantine(ctx context.Context, name string, visit func(Quarantined)) error {
	seen := map[uint64]bool{}
	return p.eachQuarantineFile(ctx, name, func(l lake.Lake, _ *Source, file lake.QuarantineFile) error {
		return l.ReadQuarantine(ctx, file, func(r lake.Rejected) {
			if id := xxh3.HashString(file.String() + r.ID); !seen[id] {
				seen[id] = true
				visit(Quarantined{r.ID, file.Source, file.Table, r.Place(), r.Reason, file.Key, string(r.Key), string(r.Value)})
			}
		})
	})
}

func (p *Pipeline) eachQuarantineFile(ctx context.Context, name string, visit func(lake.Lake, *Source, lake.QuarantineFile) error) error {
	l, release, err := p.readLake(ctx)
	if err != nil {
		return err
	}
	defer release()
	known := name == ""
	for i := range p.Sources {
		s := &p.Sources[i]
		files, err := l.QuarantineFiles(ctx, s.Name)
		known = known || name == s.Name
		for k := 0; k < len(files) && err == nil; k++ {
			if name == "" || name == s.Name || isCalled(files[k].TableID, name) {
				known, err = true, visit(l, s, files[k])
			}
		}
		if err != nil {
			return err
		}
	}
	if !known {
		_, err = p.find(ctx, l, name)
	}
	return err
}
