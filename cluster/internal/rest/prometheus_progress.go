package rest

import (
	"cmp"
	"slices"
	"strings"

	dto "github.com/prometheus/client_model/go"

	"github.com/gale-stream/gale/cluster/internal/api"
	"github.com/gale-stream/gale/cluster/internal/insight"
	"github.com/gale-stream/gale/topology/cdc/progress"
)

// A pipeline can have a hundred thousand series. So they bypass the exporter, which would copy, hash and sort the labels of each.

// series is a metric whose name follows gale_cdc_. It is a counter if that ends in _total.
type series struct{ name, help string }

var (
	poolUp            = &series{"pool_up", "1 if all of the pool's tasks answer, and else 0."}
	poolTables        = &series{"pool_tables", "The pool's tables that are in a state."}
	poolFreshness     = &series{"pool_freshness_seconds", "The worst freshness of the pool's tables, in the lake or in a warehouse."}
	poolBacklog       = &series{"pool_backlog", "Raw folders, Parquet files or deltas that wait in a stage, for all of the pool's tables."}
	sourceState       = &series{"source_state", "1 for the state that a source is in."}
	sourceLag         = &series{"source_lag", "What is not read yet: Kafka's records, or else bytes."}
	sourcePending     = &series{"source_pending_bytes", "What is read and not yet in raw."}
	sourceStored      = &series{"source_stored_bytes_total", "What raw has taken of the source."}
	sourceWAL         = &series{"source_retained_wal_bytes", "The log that PostgreSQL keeps for the source's slot."}
	sourceWarnings    = &series{"source_warnings", "Things that are wrong with the source now, while reading goes on."}
	sourceErrors      = &series{"source_errors_total", "Errors in reading the source."}
	snapshotRows      = &series{"source_snapshot_rows", "Rows that a table's snapshot has read from its database so far."}
	snapshotEstimate  = &series{"source_snapshot_estimated_rows", "Rows that the database thinks the table has."}
	tableState        = &series{"table_state", "1 for the state that a table is in."}
	tableFreshness    = &series{"table_freshness_seconds", "How long the oldest change has waited that is in raw and in no delta."}
	tableBacklog      = &series{"table_backlog", "Raw folders that are not folded, or Parquet files of deltas or snapshots that are due."}
	tableErrors       = &series{"table_errors_total", "Errors in the table's stages in the lake."}
	tableQuarantined  = &series{"table_quarantined_total", "Events that were quarantined since the table's tasks began."}
	tableQuarantine   = &series{"table_quarantine_events", "Events that are in the table's quarantine now."}
	loadState         = &series{"load_state", "1 for the state that a table is in, in one warehouse."}
	loadFreshness     = &series{"load_freshness_seconds", "How long the oldest change has waited that is in raw and not in the warehouse."}
	loadBacklog       = &series{"load_backlog", "Deltas that wait for the warehouse."}
	loadErrors        = &series{"load_errors_total", "Errors in loading the table into the warehouse."}
	tableStatesToShow = []string{
		progress.Current, progress.Behind, progress.Unloaded, progress.Quarantined, progress.Inactive, progress.Gone,
		progress.Paused, progress.Failing, progress.Unlisted, progress.Unknown,
	}
)

type labels = []*dto.LabelPair

type progressPage struct {
	families []*dto.MetricFamily
	bySeries map[*series]*dto.MetricFamily
	pairs    map[[2]string]*dto.LabelPair
}

func progressFamilies(all insight.Pipelines) []*dto.MetricFamily {
	p := progressPage{bySeries: map[*series]*dto.MetricFamily{}, pairs: map[[2]string]*dto.LabelPair{}}
	slices.SortFunc(all.Sources, func(a, b *progress.Source) int { return cmp.Compare(a.Source, b.Source) })
	slices.SortFunc(all.Tables, func(a, b *progress.Table) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Table, b.Table))
	})
	for i := range all.Pools {
		p.addPool(&all.Pools[i])
	}
	for _, s := range all.Sources {
		p.addSource(s)
	}
	for _, t := range all.Tables {
		p.addTable(t)
	}
	return p.families
}

// with returns a copy that has further names and values.
func (p *progressPage) with(some labels, more ...string) labels {
	all := append(make(labels, 0, len(some)+len(more)/2), some...)
	for i := 0; i < len(more); i += 2 {
		key := [2]string(more[i:])
		pair := p.pairs[key]
		if pair == nil {
			pair = &dto.LabelPair{Name: new(key[0]), Value: new(strings.ToValidUTF8(key[1], "\ufffd"))}
			p.pairs[key] = pair
		}
		all = append(all, pair)
	}
	return all
}

func (p *progressPage) add(s *series, value float64, at labels) {
	family := p.bySeries[s]
	if family == nil {
		family = &dto.MetricFamily{Name: new("gale_cdc_" + s.name), Help: &s.help, Type: dto.MetricType_GAUGE.Enum()}
		if strings.HasSuffix(s.name, "_total") {
			family.Type = dto.MetricType_COUNTER.Enum()
		}
		p.bySeries[s], p.families = family, append(p.families, family)
	}
	m := &dto.Metric{Label: at}
	if family.GetType() == dto.MetricType_COUNTER {
		m.Counter = &dto.Counter{Value: &value}
	} else {
		m.Gauge = &dto.Gauge{Value: &value}
	}
	family.Metric = append(family.Metric, m)
}

func (p *progressPage) addPool(pool *api.PoolProgress) {
	at := p.with(nil, "pipeline", pool.Pipeline, "pool", pool.Pool, "topology", pool.Topology)
	for _, state := range tableStatesToShow {
		p.add(poolTables, float64(pool.Tables[state]), p.with(at, "state", state))
	}
	if pool.Up() {
		p.add(poolUp, 1, at)
	} else {
		p.add(poolUp, 0, at)
	}
	if pool.State == "down" {
		return
	}
	p.add(poolFreshness, max(pool.FreshnessSeconds, pool.LoadFreshnessSeconds), at)
	p.addBacklog(poolBacklog, pool.RawFolders, pool.DeltasDue, pool.SnapshotsDue, at)
	p.add(poolBacklog, float64(pool.LoadsDue), p.with(at, "stage", "warehouse"))
}

func (p *progressPage) addBacklog(s *series, raw, deltas, snapshots int, at labels) {
	p.add(s, float64(raw), p.with(at, "stage", "raw"))
	p.add(s, float64(deltas), p.with(at, "stage", "delta"))
	p.add(s, float64(snapshots), p.with(at, "stage", "snapshot"))
}

// addSource, like addTable, gives only the state of what is unknown, since old figures would pass for present ones.
func (p *progressPage) addSource(s *progress.Source) {
	at := p.with(nil, "pipeline", s.Pipeline, "pool", s.Pool, "source", s.Source)
	if p.add(sourceState, 1, p.with(at, "state", s.State)); s.State == progress.Unknown {
		return
	}
	p.add(sourceLag, float64(s.Lag), at)
	p.add(sourcePending, float64(s.PendingBytes), at)
	p.add(sourceStored, float64(s.StoredBytes), at)
	p.add(sourceWarnings, float64(len(s.Warnings)), at)
	if p.add(sourceErrors, float64(s.Errors), at); s.Kind == "postgres" {
		p.add(sourceWAL, float64(s.RetainedWALBytes), at)
	}
	for _, snapshot := range s.Snapshots {
		table := p.with(at, "table", snapshot.Table)
		p.add(snapshotRows, float64(snapshot.Rows), table)
		p.add(snapshotEstimate, float64(snapshot.EstimatedRows), table)
	}
}

func (p *progressPage) addTable(t *progress.Table) {
	at := p.with(nil, "pipeline", t.Pipeline, "pool", t.Pool, "source", t.Source, "table", t.Table)
	if p.add(tableState, 1, p.with(at, "state", t.State)); t.State == progress.Unknown {
		return
	}
	p.add(tableQuarantine, float64(t.Quarantined), at)
	p.add(tableQuarantined, float64(t.QuarantinedTotal), at)
	if t.State == progress.Unlisted {
		return
	}
	p.add(tableFreshness, t.FreshnessSeconds, at)
	p.addBacklog(tableBacklog, t.RawFolders, t.DeltasDue, t.SnapshotsDue, at)
	p.add(tableErrors, float64(t.Errors), at)
	for _, load := range t.Loads {
		in := p.with(at, "warehouse", load.Warehouse)
		p.add(loadState, 1, p.with(in, "state", load.State))
		p.add(loadFreshness, load.FreshnessSeconds, in)
		p.add(loadBacklog, float64(load.DeltasDue), in)
		p.add(loadErrors, float64(load.Errors), in)
	}
}
