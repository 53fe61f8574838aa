package cdc

import (
	"reflect"

	"github.com/gale-stream/gale/topology/cdc/internal/feed"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/pgsource"
)

// reading is a task's part in reading a source.
type reading struct {
	pipeline     *Pipeline
	source       *Source
	index, count int
	// removed says that the source has left the pipeline, and only has to be cleared away.
	removed bool
}

// partlyRead is the error of a single run that has sent all that it could, so that another try would add nothing.
type partlyRead struct{ error }

func (s *Source) kind() string {
	if len(s.Files) > 0 {
		return "files"
	} else if s.isPostgres() {
		return "postgres"
	}
	return "kafka"
}

// newReader takes the channel that the task's Wake fills.
func (r reading) newReader(l lake.Lake, awake <-chan struct{}) feed.Reader {
	switch secret := r.source.lackedSecret(); {
	case r.removed: // one that never had a slot needs no secret to leave
		return remover{r, l}
	case secret != "":
		return withoutSecret(secret)
	case len(r.source.Files) > 0:
		return &fileReader{reading: r, lake: l}
	case r.source.isPostgres():
		return postgresReader{pgsource.NewReader(r.pipeline.postgresConfig(r.source), l)}
	}
	return &kafkaReader{reading: r, lake: l, awake: awake}
}

// sameAs reports whether a reader of one would do as a reader of the other does.
func (r reading) sameAs(other reading) bool {
	if r.index != other.index || r.count != other.count || r.removed != other.removed || r.source.kind() != other.source.kind() {
		return false
	}
	if len(r.source.Files) > 0 {
		return r.pipeline.Dir == other.pipeline.Dir && r.pollEvery() == other.pollEvery() && reflect.DeepEqual(r.source.Files, other.source.Files)
	}
	if r.source.isPostgres() {
		return r.source.readsAlike(other.source)
	}
	return reflect.DeepEqual(r.source.Kafka, other.source.Kafka)
}
