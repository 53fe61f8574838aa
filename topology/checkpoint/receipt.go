package checkpoint

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/internal/objects"
)

// A receipt, published/COMPONENT.TASK, names the last staged output of a task that was published in full. It
// outlasts what the destination remembers. Without one, the output may or may not have been published.

func receiptKey(component string, share *wirepb.Share) string {
	return fmt.Sprintf("published/%s.%d", component, share.Task)
}

// receiptOf goes by the blobs' contents, which include the output's state id, checkpoint and task.
func receiptOf(share *wirepb.Share) string {
	var checksums []byte
	for _, blob := range share.Blobs {
		checksums = binary.LittleEndian.AppendUint64(checksums, blob.Checksum)
	}
	return fmt.Sprintf("version 1 parts %d checksum %016x\n", len(share.Blobs), xxh3.Hash(checksums))
}

// NotePublished records that all of a share of staged output is published. It tries once.
func (s *Store) NotePublished(ctx context.Context, component string, share *wirepb.Share) error {
	return s.Patient(nil).put(ctx, receiptKey(component, share), []byte(receiptOf(share)), true)
}

// IsPublished reports whether a share of staged output is known to be published.
func (s *Store) IsPublished(ctx context.Context, component string, share *wirepb.Share) (bool, error) {
	receipt, err := s.get(ctx, receiptKey(component, share))
	if errors.Is(err, objects.ErrNotFound) {
		return false, nil
	}
	return err == nil && string(receipt) == receiptOf(share), err
}

// dropPublished takes out of a manifest the staged output that is known to be published, since a copy has no receipts.
func (s *Store) dropPublished(ctx context.Context, m *wirepb.Manifest) error {
	var parts []*wirepb.Part
	for _, part := range m.Parts {
		if part.Kind != wirepb.Part_STAGED {
			parts = append(parts, part)
			continue
		}
		var unsure []*wirepb.Share
		for _, share := range part.Shares {
			published, err := s.IsPublished(ctx, part.Component, share)
			if err != nil {
				return err
			}
			if !published {
				unsure = append(unsure, share)
			}
		}
		part.Shares = unsure
		if len(unsure) > 0 {
			parts = append(parts, part)
		}
	}
	m.Parts = parts
	return nil
}

// dateStaged keeps the age of staged output that is about to be copied to a later manifest.
func dateStaged(m *wirepb.Manifest) {
	for _, part := range m.Parts {
		if part.Kind == wirepb.Part_STAGED && part.Time == 0 {
			part.Time = m.Time
		}
	}
}
