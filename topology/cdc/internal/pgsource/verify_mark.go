package pgsource

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology/cdc/internal/lake"
)

// A repair's rows may depend on later log than the reader's landmark. A server that is restored to between the two
// would look unharmed to the reader, so a repair leaves a landmark of its own.

// MarkRepair is called before rows that the scan has read go to raw.
func (s *Scan) MarkRepair(ctx context.Context) error {
	slot, err := describeSlot(ctx, s.conn, s.names.Slot)
	mark := landmark{From: slot.written, To: slot.written}
	if err == nil && s.Version >= 140000 { // which lets pgoutput send messages
		mark, err = writeMark(ctx, s.conn, slot.written)
	}
	if err != nil {
		return err
	}
	return s.lake.SaveRepairMark(ctx, s.Source, lake.RepairMark{
		Epoch: s.stored.Epoch, Started: s.Started, From: uint64(mark.From), To: uint64(mark.To), Hash: mark.Hash,
	})
}

// findLostRepair returns nil only if the server has all the history that repairs have put into the lake.
func (c *catalogue) findLostRepair(
	ctx context.Context, conn *pgx.Conn, l lake.Lake, stored *record, s slot,
) (*loss, error) {
	repairs, err := l.RepairMarks(ctx, c.Source)
	if err != nil {
		return nil, err
	}
	for _, repair := range repairs {
		mark := landmark{From: lsn(repair.From), To: lsn(repair.To), Hash: repair.Hash}
		if repair.Started == c.Started {
			continue
		}
		if repair.Epoch != stored.Epoch || stored.Landmark.From >= mark.From {
			if err := l.DeleteRepairMark(ctx, c.Source, repair); err != nil {
				return nil, err
			}
			continue
		}
		found := mark.isPassedBy(s)
		if !found && mark.Hash != 0 && s.end >= mark.To {
			found, err = c.logHas(ctx, conn, mark)
		}
		if err != nil {
			return nil, err
		} else if !found {
			return lostSince("rows were repaired at %s, and the server has restarted and does not show that log, "+
				"as after a restore", mark.From), nil
		}
	}
	return nil, nil
}
