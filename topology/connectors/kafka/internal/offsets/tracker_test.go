package offsets

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestTheTrackerAgreesWithAListOfUnackedOffsets(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		next := random.Int64N(1 << 40)
		tracker, safe, unacked := StartAt(next), next, []int64{}
		withheld := map[int64]bool{}
		gap := func() int64 { return random.Int64N(2) * random.Int64N(1<<random.IntN(9)) }
		for step := range 1000 {
			switch choice := random.IntN(12); {
			case choice < 4:
				next += gap()
				tracker.Read(next)
				unacked = append(unacked, next)
				next++
			case choice < 8 && len(unacked) > 0:
				i := random.IntN(len(unacked))
				tracker.Ack(unacked[i])
				unacked = slices.Delete(unacked, i, i+1)
			case choice == 8:
				to := next + gap() - gap()
				tracker.SkipTo(to)
				next = max(next, to)
			case choice == 9 && len(unacked) > 0:
				offset := unacked[random.IntN(len(unacked))]
				tracker.Withhold(offset)
				withheld[offset] = true
			case choice == 10:
				end := next - gap()
				tracker.AckBefore(end)
				unacked = slices.DeleteFunc(unacked, func(o int64) bool { return o < end && !withheld[o] })
			default:
				if stray := next + gap() - gap(); !slices.Contains(unacked, stray) {
					tracker.Ack(stray)
				}
			}
			want := slices.Min(append([]int64{next}, unacked...))
			if tracker.Safe() != want || want < safe || tracker.Next() != next || tracker.Unacked() != len(unacked) ||
				len(tracker.blocks) > len(unacked) {
				t.Fatalf("seed %d, step %d: %+v is safe at %d, after %d; want %d with %v unacked",
					seed, step, tracker, tracker.Safe(), safe, want, unacked)
			}
			safe = want
		}
	}
}

func TestAcksBehindAStuckRecordTakeNoMemory(t *testing.T) {
	tracker := StartAt(0)
	tracker.Read(0)
	for offset := int64(1); offset < 1_000_000; offset++ {
		tracker.Read(offset)
		tracker.Ack(offset)
	}
	if tracker.Safe() != 0 || cap(tracker.blocks) > 2 {
		t.Fatalf("it is safe at %d, with room for %d blocks", tracker.Safe(), cap(tracker.blocks))
	}
	tracker.Ack(0)
	if tracker.Safe() != 1_000_000 {
		t.Errorf("it is safe at %d", tracker.Safe())
	}
}
