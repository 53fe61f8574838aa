package supervisor

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/letters"
	"github.com/gale-stream/gale/topology/deadletter"
)

// nimbusFile tells workers where to send their dead letters.
const nimbusFile = publicFolder + "/nimbuses"

// noteNimbuses follows a poll that was answered.
func (s *supervisor) noteNimbuses() {
	addresses := strings.Join(slices.Sorted(slices.Values(s.client.Known())), "\n") + "\n"
	if addresses == s.notedNimbuses {
		return
	}
	if err := disk.Write(s.path(nimbusFile), []byte(addresses)); err != nil {
		s.Log.Warn("the workers cannot be told where nimbus is", "error", err)
		return
	}
	s.notedNimbuses = addresses
}

func (s *supervisor) deadLetterDir() string {
	if dir, err := filepath.Abs(s.Config.DeadLetterDir); s.Config.DeadLetterDir != "" && err == nil {
		return dir
	}
	return s.path("dead-letters")
}

func (s *supervisor) answerLetters(topology string, q api.LettersQuestion) (api.LettersAnswer, error) {
	files, err := deadletter.Open(s.deadLetterDir(), topology)
	if err == nil {
		err = refuseLinks(filepath.Join(s.deadLetterDir(), topology))
	}
	if err != nil {
		return api.LettersAnswer{}, err
	}
	return letters.AnswerInTime(s.ctx, files, q)
}

// answerArchive stands in for nimbus, which need not have the mounts and credentials that workers have.
func (s *supervisor) answerArchive(_ string, q api.LettersQuestion) (api.LettersAnswer, error) {
	archive := q.Place.Archive()
	defer archive.Close()
	return letters.AnswerInTime(s.ctx, archive, q)
}
