package engine

import (
	"errors"
	"slices"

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
	wire := &wirepb.Report{Stamp: stamp.Wire(), Toggles: make([]uint64, 0, 3*len(r.Toggles))}
	for _, t := range r.Toggles {
		wire.Toggles = append(wire.Toggles, t.Family, t.Members, t.Edge)
	}
	for _, rest := range r.Rests {
		wire.Rests = append(wire.Rests, rest.Family, rest.Members, rest.Edge, rest.Held, rest.Durable)
	}
	for _, trees := range r.Extends {
		wire.Extends = append(wire.Extends, trees.Family, trees.Members)
	}
	for _, fail := range r.Fails {
		f := fail.Failure
		wire.Fails = append(wire.Fails, &wirepb.Report_Fail{
			Family: fail.Family, Members: fail.Members, Cause: string(f.Cause), Component: f.Component,
			Text: []byte(f.Text[:min(len(f.Text), failureTextBytes)]), Permanent: f.Permanent, Blameless: f.Blameless,
			Outage: f.Outage, Alone: f.Alone, Tries: uint32(f.Tries), GivenUp: f.GivenUp, NoEffects: f.NoEffects,
		})
	}
	return &wirepb.Parcel{Index: uint32(shard), Content: &wirepb.Parcel_Report{Report: wire}}
}

func (m *reportMessage) parse(wire *wirepb.Report) error {
	toggles, rests, extends, r := wire.GetToggles(), wire.GetRests(), wire.GetExtends(), m.report
	if len(toggles)%3+len(rests)%5+len(extends)%2 != 0 {
		return errors.New("a report with an incomplete entry")
	}
	r.Reset()
	m.stamp = driver.StampOf(wire.GetStamp())
	trees := func(words []uint64) ledger.Trees { return ledger.Trees{Family: words[0], Members: words[1]} }
	for words := range slices.Chunk(toggles, 3) {
		r.Toggles = append(r.Toggles, ledger.Toggle{Trees: trees(words), Edge: words[2]})
	}
	for words := range slices.Chunk(rests, 5) {
		r.Rests = append(r.Rests, ledger.Rest{Trees: trees(words), Edge: words[2], Held: words[3], Durable: words[4]})
	}
	for words := range slices.Chunk(extends, 2) {
		r.Extends = append(r.Extends, trees(words))
	}
	for _, f := range wire.GetFails() {
		why := &ledger.Failure{
			Cause: ledger.Cause(f.Cause), Component: f.Component, Text: string(f.Text),
			Permanent: f.Permanent, Blameless: f.Blameless, Outage: f.Outage, Alone: f.Alone,
			Tries: int(f.Tries), GivenUp: f.GivenUp, NoEffects: f.NoEffects,
		}
		r.Fails = append(r.Fails, ledger.Fail{Trees: ledger.Trees{Family: f.Family, Members: f.Members}, Failure: why})
	}
	return nil
}
