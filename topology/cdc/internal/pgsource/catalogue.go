package pgsource

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"

	"github.com/gale-stream/gale/topology/cdc/internal/warehouse"
)

// leastVersion brought publish_via_partition_root and wal_status.
const leastVersion = 130000

// server is what a connection leads to.
type server struct {
	Version        int
	Database, User string
	// System tells one cluster and database from another.
	System, WALLevel                    string
	Standby, MayReplicate, MayCreate    bool
	MaxSlots, FreeSlots                 int
	MaxSenders, FreeSenders             int
	KeepsAnyWAL, AnyStandbyHoldsCommits bool
	// Timeline is 0 on a standby, and Started is in microseconds.
	Timeline int
	Started  int64

	Encoding string
	charset  *charset
}

func describeServer(ctx context.Context, conn *pgx.Conn) (s server, err error) {
	err = conn.QueryRow(ctx, `SELECT current_setting('server_version_num')::int, current_database(), current_user,
		(SELECT system_identifier FROM pg_control_system()) || '/' || (SELECT oid FROM pg_database WHERE datname = current_database()),
		current_setting('wal_level'), pg_is_in_recovery(), rolsuper OR rolreplication, has_database_privilege(current_database(), 'CREATE'),
		slots, slots - (SELECT count(*) FROM pg_replication_slots), senders, senders - (SELECT count(*) FROM pg_stat_replication),
		coalesce(current_setting('max_slot_wal_keep_size', true), '-1') = '-1', current_setting('synchronous_standby_names') LIKE '%*%',
		CASE WHEN pg_is_in_recovery() THEN 0 ELSE ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int END,
		(extract(epoch FROM pg_postmaster_start_time()) * 1000000)::int8
		FROM pg_roles, CAST(current_setting('max_replication_slots') AS int) slots, CAST(current_setting('max_wal_senders') AS int) senders
		WHERE rolname = current_user`).Scan(&s.Version, &s.Database, &s.User, &s.System, &s.WALLevel, &s.Standby, &s.MayReplicate, &s.MayCreate,
		&s.MaxSlots, &s.FreeSlots, &s.MaxSenders, &s.FreeSenders, &s.KeepsAnyWAL, &s.AnyStandbyHoldsCommits, &s.Timeline, &s.Started)
	if err == nil {
		s.Encoding = conn.PgConn().ParameterStatus("server_encoding")
		s.charset, err = loadCharset(ctx, conn)
	}
	return s, err
}

// publication has an OID of 0 if there is none.
type publication struct {
	OID                                uint32
	Owned, AllTables, AllKinds         bool
	ViaRoot, HasStoredGeneratedColumns bool
}

// column is one of a table's as the catalogue has it.
type column struct {
	Name              string
	Number            int
	Type              uint32
	Modifier          int32
	NotNull, Readable bool
	// Money says that it is money, or a domain or an array of that.
	Money bool
	// Generated is s for stored and v for virtual.
	Generated string
	// Version changes with any alteration of the column.
	Version string
	// Labels has those of an enum by their OIDs.
	Labels map[string]string
}

// index is a unique one of plain columns.
type index struct {
	Name              string
	Primary, Identity bool
	// Deferrable says that rows may have equal values in it until a statement or a transaction ends.
	Deferrable bool
	Columns    []string
}

// storage is a table, or one of its partitions.
type storage struct {
	OID, Root, File  uint32
	Schema, Relation string
	Kind             string
	ReplicaIdentity  string
	Logged           bool
	Rows             float64
	Indexes          []index
	// Backfilled has the columns whose default stands in for a value in the older rows.
	Backfilled []string
}

func (s *storage) quoted() string { return quote(s.Schema, s.Relation) }

// table is one that the source lists or matches.
type table struct {
	storage
	Choice                            `json:"-"`
	Owned, Reachable, HidesRows, Part bool
	Columns                           []column
	// Member says how it is in the publication, and is empty if it is not. Listed, if set, has the only columns that are published.
	Member, Filter string
	Listed         []int
	// Traces show that something was done to it or its partitions, even if that was undone.
	Traces map[string]string
	// HasPartitionTrigger says that the database gives new partitions a replica identity.
	HasPartitionTrigger bool

	partitions []storage
	// fields are the columns that reach the lake. A snapshot reads in the order of some of the key's.
	fields     []column
	key, order []string
	// formerNames has the lake's names of the key's columns that were renamed, by their present names.
	formerNames map[string]string
	// keyless says that key is the synthetic one. A looseKey may be repeated within a transaction, since it is
	// deferrable or an unenforcedKey, which has no unique index at all.
	keyless, looseKey, unenforcedKey bool
	// problem keeps it from being captured, and remark does not.
	problem, remark *Finding
}

// Neither query locks a table, so a long migration of one holds up no other. They return the database's own bytes,
// so that a name which the server cannot convert does not fail them.
const (
	listTables = `SELECT c.oid, convert_to(nspname, getdatabaseencoding()), convert_to(relname, getdatabaseencoding()),
		relispartition OR nspname = '_gale' OR description IS NOT DISTINCT FROM $1
		FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
		LEFT JOIN pg_description ON objoid = c.oid AND classoid = 'pg_class'::regclass AND objsubid = 0
		WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND c.oid >= 16384 AND nspname <> 'information_schema' ORDER BY 2, 3`

	describeTables = `WITH RECURSIVE tree (root, oid) AS (
		SELECT oid, oid FROM unnest($1::oid[]) oid
		UNION ALL SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid JOIN pg_class c ON c.oid = inhrelid AND relispartition
	) SELECT convert_to(json_build_object(
		'OID', c.oid::int8, 'Root', root::int8, 'File', relfilenode::int8, 'Schema', nspname, 'Relation', relname, 'Kind', relkind, 'Part', relispartition,
		'ReplicaIdentity', relreplident, 'Logged', relpersistence = 'p', 'Rows', greatest(reltuples, 0),
		'Owned', pg_has_role(relowner, 'USAGE'), 'Reachable', has_schema_privilege(n.oid, 'USAGE'), 'HidesRows', row_security_active(c.oid),
		'Backfilled', (SELECT json_agg(attname) FROM pg_attribute WHERE attrelid = c.oid AND atthasmissing),
		'Indexes', (SELECT json_agg(json_build_object('Name', x.relname, 'Primary', indisprimary, 'Identity', indisreplident,
			'Deferrable', NOT indimmediate, 'Columns',
			(SELECT json_agg(attname ORDER BY place) FROM unnest(indkey) WITH ORDINALITY k (number, place)
				JOIN pg_attribute ON attrelid = c.oid AND attnum = number WHERE place <= indnkeyatts)) ORDER BY indisprimary DESC, indisreplident DESC, x.oid)
			FROM pg_index JOIN pg_class x ON x.oid = indexrelid
			WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL),
		'Columns', (SELECT json_agg(json_build_object('Name', attname, 'Number', attnum, 'Type', atttypid::int8, 'Modifier', atttypmod, 'NotNull', attnotnull,
			'Readable', has_column_privilege(c.oid, attnum, 'SELECT'), 'Generated', attgenerated, 'Version', a.xmin::text,
			'Money', EXISTS (SELECT FROM pg_type m WHERE m.oid IN (t.oid, t.typelem) AND m.typoutput = 'cash_out'::regproc),
			'Labels', (SELECT json_object_agg(e.oid::text, enumlabel) FROM pg_enum e WHERE enumtypid IN (t.oid, typelem, typbasetype))) ORDER BY attnum)
			FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid WHERE attrelid = c.oid AND c.oid = root AND attnum > 0 AND NOT attisdropped),
		'Traces', ` + tracesSQL + `, 'HasPartitionTrigger', ` + hasPartitionTriggerSQL + `,
		'Member', coalesce(m.oid::text, {schema}), 'Listed', {columns}, 'Filter', {filter})::text, getdatabaseencoding())
	FROM tree JOIN pg_class c USING (oid) JOIN pg_namespace n ON n.oid = relnamespace
	LEFT JOIN pg_publication_rel m ON prrelid = c.oid AND prpubid = $2 ORDER BY c.oid <> root, nspname, relname`
)

// Version 15 brought publications of schemas, of some columns and of some rows.
var (
	before15 = strings.NewReplacer("{schema}", "NULL", "{columns}", "NULL", "{filter}", "NULL").Replace(describeTables)
	since15  = strings.NewReplacer("{schema}", "(SELECT 'schema ' || s.oid FROM pg_publication_namespace s WHERE pnpubid = $2 AND pnnspid = n.oid)",
		"{columns}", "prattrs::int2[]", "{filter}", "pg_get_expr(prqual, prrelid)").Replace(describeTables)
)

// catalogue reads what a source's database says of itself.
type catalogue struct {
	*Config
	server
	names
	probe prober
	// keyless has the record's field of that name, for loops that do not hold its lock.
	keyless sync.Map
	// keys is the same for the record's Keys.
	keys sync.Map
}

func (c *catalogue) publication(ctx context.Context, conn *pgx.Conn) (p publication, err error) {
	err = conn.QueryRow(ctx, `SELECT oid, pg_has_role(pubowner, 'USAGE'), puballtables, pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot,
		coalesce(to_jsonb(p) ->> 'pubgencols' = 's', false) FROM pg_publication p WHERE pubname = $1`, c.names.Publication).
		Scan(&p.OID, &p.Owned, &p.AllTables, &p.AllKinds, &p.ViaRoot, &p.HasStoredGeneratedColumns)
	if errors.Is(err, pgx.ErrNoRows) {
		return publication{Owned: true, AllKinds: true, ViaRoot: true, HasStoredGeneratedColumns: c.Version >= 180000}, nil // as Gale would make it
	}
	return p, err
}

// choose lets no pattern take a partition, which is left to its table, or a warehouse's table, whose copies would be copied without end.
func (c *catalogue) choose(ctx context.Context, conn *pgx.Conn) (map[uint32]Choice, error) {
	chosen := map[uint32]Choice{}
	var oid uint32
	var schema, name []byte
	var onlyByName bool
	rows, _ := conn.Query(ctx, listTables, warehouse.Comment) // the rows have the error
	_, err := pgx.ForEachRow(rows, []any{&oid, &schema, &name, &onlyByName}, func() error {
		choice, ok := c.Choose(c.Database, c.charset.decodeName(schema), c.charset.decodeName(name))
		if ok && (!onlyByName || choice.Entry == choice.Name) {
			chosen[oid] = choice
		}
		return nil
	})
	return chosen, err
}

func (c *catalogue) scanTable(row pgx.CollectableRow) (t *table, _ error) {
	var description []byte
	if err := row.Scan(&description); err != nil {
		return nil, err
	}
	description, _ = c.charset.decode(description) // judgeNames finds what is replaced
	err := json.Unmarshal(description, &t)
	return t, err
}

// describe returns the chosen tables that exist, each judged.
func (c *catalogue) describe(ctx context.Context, conn *pgx.Conn, p publication, chosen map[uint32]Choice) (tables []*table, _ error) {
	query, oids, byOID := since15, make([]uint32, 0, len(chosen)), map[uint32]*table{}
	if c.Version < 150000 {
		query = before15
	}
	for oid := range chosen {
		oids = append(oids, oid)
	}
	rows, _ := conn.Query(ctx, query, oids, p.OID) // the rows have the error
	all, err := pgx.CollectRows(rows, c.scanTable)
	for _, t := range all {
		if t.OID == t.Root {
			t.Choice, byOID[t.OID], tables = chosen[t.OID], t, append(tables, t)
		} else if root := byOID[t.Root]; root != nil {
			maps.Copy(root.Traces, t.Traces)
			if t.Kind != "p" {
				root.partitions = append(root.partitions, t.storage)
			}
		}
	}
	taken := map[string]bool{}
	for _, t := range tables {
		if p.AllTables || t.Member != "" {
			t.Member = fmt.Sprint(p.OID, " ", t.Member)
		}
		if t.problem = c.judge(t, p); taken[t.Name] {
			t.problem = mend("", "another table has the same name in the lake, since one of them has a dot in its own")
		}
		taken[t.Name] = true
		if t.keyless { // its rows may be equal, so its indexes do not matter
			maps.DeleteFunc(t.Traces, func(name, _ string) bool { return strings.HasPrefix(name, "key ") })
		}
	}
	return tables, err
}
