package engine

import (
	"errors"

	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/driver"
	"github.com/gale-stream/gale/topology/ledger"
)

// failureTextBytes bounds the text that travels with each failed tree.
const failureTextBytes = 4096

func frameParcel(receiver uint32, f *wirepb.Frame) *wirepb.Parcel {
	return &wirepb.Parcel{Index: receiver, Content: &wirepb.Parcel_Frame{Frame: f}}
}

func creditParcel(task uint32, b *driver.Batch) *wirepb.Parcel {
	credit := &wirepb.Credit{Stamp: b.Stamp.Wire(), Tuples: uint64(b.Len), Bytes: uint64(b.Bytes)}
	return &wirepb.Parcel{Index: task, Content: &wirepb.Parcel_Credit{Credit: credit}}
}

func reportParcel(shard int, stamp driver.Stamp, r *ledger.Report) *wirepb.Parcel {
	wire := &wirepb.Report{Stamp: stamp.Wire(), Acks: make([]uint64, 0, 2*len(r.Acks)), Extends: r.Extends}
	for _, a := range r.Acks {
		wire.Acks = append(wire.Acks, a.Root, a.XOR)
	}
	for _, rest := range r.Rests {
		wire.Rests = append(wire.Rests, rest.Root, rest.XOR, rest.Held, rest.Durable)
	}
	for _, fail := range r.Fails {
		f := fail.Failure
		wire.Fails = append(wire.Fails, &wirepb.Report_Fail{
			Root: fail.Root, Xor: fail.XOR, Cause: string(f.Cause), Component: f.Component,
			Text: []byte(f.Text[:min(len(f.Text), failureTextBytes)]), Permanent: f.Permanent, Blameless: f.Blameless,
		})
	}
	return &wirepb.Parcel{Index: uint32(shard), Content: &wirepb.Parcel_Report{Report: wire}}
}

func (m *reportMessage) parse(wire *wirepb.Report) error {
	acks, rests, r := wire.GetAcks(), wire.GetRests(), m.report
	r.Reset()
	m.stamp = driver.StampOf(wire.GetStamp())
	rootless := false
	for ; len(acks) >= 2; acks = acks[2:] {
		r.Acks, rootless = append(r.Acks, ledger.Ack{Root: acks[0], XOR: acks[1]}), rootless || acks[0] == 0
	}
	for ; len(rests) >= 4; rests = rests[4:] {
		r.Rests, rootless = append(r.Rests, ledger.Rest{Root: rests[0], XOR: rests[1], Held: rests[2], Durable: rests[3]}), rootless || rests[0] == 0
	}
	for _, f := range wire.GetFails() {
		why := &ledger.Failure{Cause: ledger.Cause(f.Cause), Component: f.Component, Text: string(f.Text), Permanent: f.Permanent, Blameless: f.Blameless}
		r.Fails, rootless = append(r.Fails, ledger.Fail{Root: f.Root, XOR: f.Xor, Failure: why}), rootless || f.Root == 0
	}
	r.Extends = append(r.Extends, wire.GetExtends()...)
	if rootless || len(acks)+len(rests) > 0 {
		return errors.New("a report with an incomplete entry")
	}
	return nil
}
