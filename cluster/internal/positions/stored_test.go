package positions

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
)

func TestAWorkersFileOfVersion1Opens(t *testing.T) {
	path := filepath.Join(t.TempDir(), "positions")
	sample, err := os.ReadFile("testdata/v1/worker-positions")
	if err == nil {
		err = os.WriteFile(path, sample, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	if at := runCounter(t, path, false, -1); at != 100 {
		t.Errorf("the spout went on from %d", at)
	}
}

func TestALaterVersionIsRefused(t *testing.T) {
	later := func(context.Context, *pb.PositionsUpdate, bool) (*pb.Positions, error) {
		return &pb.Positions{Version: Version + 1}, nil
	}
	store := Open(filepath.Join(t.TempDir(), "positions"), &pb.Launch{Epoch: 1}, later, quiet)
	if _, err := store.Load(t.Context(), "in"); !errors.Is(err, errVersion) {
		t.Errorf("got %v", err)
	}
}
