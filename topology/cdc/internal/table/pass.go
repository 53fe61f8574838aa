package table

import (
	"slices"

	"github.com/gale-stream/gale/topology/cdc/internal/fold"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

func (d *draft) newRow() *fold.Row { return &fold.Row{Values: make([]value.Value, len(d.Columns))} }

func (d *draft) blocks(r lake.Run) fold.Blocks {
	return d.Lake.Blocks(d.ctx, d.TableID, r, len(d.Columns))
}

func (d *draft) context(truncate fold.Rank) fold.Context {
	return fold.Context{Truncate: truncate, FirstSnapshot: d.Beginning.FirstSnapshot()}
}

// keysPerTurn are followed between two calls of Meanwhile.
const keysPerTurn = 4096

// pass reads a state and some deltas side by side, once, and follows each key through them.
type pass struct {
	*publishing
	base lake.State
	// keep says that the state after the last delta is stored. If snapshot is set, that is its state.
	keep     bool
	snapshot *span

	steps         []step
	state         *lake.RunWriter
	file          *parquetFile
	keys          int
	versions      []fold.Version
	before, after *fold.Row
}

// step is one delta of a pass.
type step struct {
	plannedDelta
	// truncates says that the delta changes rows which it does not name.
	truncates bool
	context   fold.Context
	file      *parquetFile
}

func (p *pass) run(deltas []plannedDelta) (state lake.State, err error) {
	defer p.discardFiles()
	p.before, p.after = p.newRow(), p.newRow()
	context := p.context(p.base.Truncate)
	inputs := []fold.Blocks{p.blocks(p.base.Run)}
	for _, planned := range deltas {
		d := &p.Deltas[planned.index]
		context.Truncate = fold.Later(context.Truncate, d.Truncate)
		s := step{plannedDelta: planned, truncates: d.Truncate != nil, context: context}
		if planned.stale {
			if s.file, err = p.newParquetFile(true, p.truncateBefore(d)); err != nil {
				return state, err
			}
		}
		p.steps, inputs = append(p.steps, s), append(inputs, p.blocks(d.Run))
	}
	if p.keep {
		p.state = p.Lake.NewRun(p.ctx, p.TableID, p.next())
	}
	if p.snapshot != nil {
		if p.file, err = p.newParquetFile(false, context.Truncate); err != nil {
			return state, err
		}
	}
	if err := fold.Join(inputs, p.follow); err != nil {
		return state, err
	}
	if state.Truncate = context.Truncate; p.keep {
		if state.Run, err = p.state.Close(); err != nil {
			return state, err
		}
	}
	return state, p.store(state)
}

func (p *pass) follow(key []byte, byInput [][]fold.Version) error {
	if p.keys++; p.keys%keysPerTurn == 1 {
		p.yield()
	}
	p.versions = append(p.versions[:0], byInput[0]...)
	versions, context, resolved := p.versions, p.context(p.base.Truncate), false
	for i := range p.steps {
		s, changes := &p.steps[i], byInput[i+1]
		if changes == nil && !s.truncates {
			continue
		}
		if s.file != nil && !resolved {
			p.after.Resolve(versions, context)
		}
		versions, context = fold.Reduce(append(versions, changes...), s.context.Truncate), s.context
		if resolved = s.file != nil; resolved {
			p.before, p.after = p.after, p.before
			p.after.Resolve(versions, context)
			if err := s.file.addChange(p.before, p.after); err != nil {
				return err
			}
		}
	}
	if p.versions = versions; !p.keep || len(versions) == 0 {
		return nil
	}
	if p.file != nil {
		if !resolved {
			p.after.Resolve(versions, context)
		}
		if err := p.file.addRow(p.after); err != nil {
			return err
		}
	}
	return p.state.Add(key, versions)
}

func (p *pass) store(state lake.State) error {
	for _, s := range p.steps {
		if d := &p.Deltas[s.index]; s.file != nil {
			if err := p.replace(p.DeltaKey(d.Start), s.file, &d.File, s.version); err != nil {
				return err
			}
			p.incomplete += d.File.Incomplete
		}
	}
	if p.snapshot == nil {
		return nil
	}
	at := p.snapshot.at
	if snapshotAt(&p.Manifest, at) < 0 {
		p.Snapshots = append(p.Snapshots, lake.Snapshot{At: at})
		slices.SortFunc(p.Snapshots, func(a, b lake.Snapshot) int { return a.At.Compare(b.At) })
	}
	snapshot := &p.Snapshots[snapshotAt(&p.Manifest, at)]
	snapshot.State = state
	snapshot.Version = p.snapshot.version
	return p.replace(p.SnapshotKey(at), p.file, &snapshot.File, p.snapshot.version)
}

// replace leaves a file alone if it would not change, as with most deltas after a late event.
func (p *pass) replace(key string, f *parquetFile, record *lake.File, version int64) error {
	content, digest, err := f.finish()
	if err == nil && digest != p.digests[key] {
		p.replaced = append(p.replaced, key)
		err = p.Lake.PutLarge(p.ctx, key, content)
	}
	*record = lake.File{
		Version: version, Edition: fileEdition(&p.Manifest), Rows: f.rows, Incomplete: f.incomplete, Digest: digest,
	}
	return err
}

func (p *pass) discardFiles() {
	for _, s := range p.steps {
		s.file.discard()
	}
	p.file.discard()
}
