package file

import (
	"os"

	"github.com/gale-stream/gale/topology/connectors/internal/records"
)

// readAll is the producer of a spout that does not follow.
func (s *spout) readAll(found []match) {
	files := s.placesOf(found)
	var unread int64
	for _, k := range files {
		unread += k.unread()
	}
	s.task.SetLag(unread)
	for _, k := range files {
		if s.task.Context().Err() != nil {
			return
		}
		unread -= k.unread()
		s.report(s.readOnce(k, unread))
		s.feed.Then(func() { s.unfinished = s.unfinished[1:] })
		s.task.SetLag(unread)
	}
}

// placesOf returns a place for each file, and notes which places have no file.
func (s *spout) placesOf(found []match) (files []*known) {
	byFile, named := map[identity]*known{}, s.memory.byName()
	for _, k := range s.memory.closed() {
		switch {
		case k.home != nil:
			byFile[identify(k.home.info)] = k
			k.Missing, k.Retired = false, false
		case !k.Missing && !k.Retired:
			if k.hasUnread() {
				s.lose(k)
			}
			k.Missing = true
			s.publish(k, nil)
		}
	}
	for _, m := range found {
		k := byFile[identify(m.info)]
		if k == nil {
			k = s.register(m, named[m.name])
		}
		files = append(files, k)
	}
	s.forgetOldest()
	return files
}

// readOnce is given the size of the files that follow, for the lag. What has been appended since the file was found
// is left, or a topology that writes to its own input would never end.
func (s *spout) readOnce(k *known, following int64) error {
	if !k.home.info.Mode().IsRegular() {
		return s.readPipe(*k.home)
	}
	t, err := s.begin(k)
	if err != nil {
		return err
	}
	defer t.file.Close()
	if !k.Whole {
		err = s.feed.Decode(countdown{t, following, s.task}, t.input, s.reading)
	}
	k.Whole, k.Mark = err == nil, t.input.Flushed
	s.publish(k, nil)
	return err
}

func (s *spout) readPipe(m match) error {
	pipe, err := os.Open(m.path)
	if err != nil {
		return err
	}
	defer pipe.Close()
	defer interruptOnEnd(s.task.Context(), pipe)()
	input := &records.Input{Name: m.name, Partition: m.name, Live: true, Log: s.task.Logger()}
	return s.feed.Decode(pipe, input, s.reading)
}
