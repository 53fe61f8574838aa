package cdc

import "context"

func (s *survey) takeFiles(ctx context.Context) error {
	positions, err := s.lake.Positions(ctx, s.source.Name)
	files, _ := s.findFiles(s.source.Files) // they may be on another machine
	var unread int64
	for _, file := range files {
		if unread += file.info.Size(); file.has(positions.Files[file.name]) {
			unread -= positions.Files[file.name].Offset
		}
	}
	for _, t := range s.tables {
		t.UnreadBytes = unread
	}
	return err
}
