package cdc

import (
	"cmp"
	"slices"
	"time"

	"github.com/gale-stream/gale/topology/bucket"
	"github.com/gale-stream/gale/topology/cdc/internal/lake"
	"github.com/gale-stream/gale/topology/cdc/internal/table"
	"github.com/gale-stream/gale/topology/cdc/internal/value"
	"github.com/gale-stream/gale/topology/connectors/connect"
	"github.com/gale-stream/gale/topology/flux"
)

// Pipeline is the cdc section of a file.
type Pipeline struct {
	Name        string        `yaml:"name" required:"" shown:"" help:"The name of the pipeline and of its topology."`
	Lake        string        `yaml:"lake" required:"" shown:"" help:"A folder, or s3://bucket/prefix."`
	S3          S3            `yaml:"s3" help:"How S3 is reached."`
	Sources     []Source      `yaml:"sources" required:"" help:"The databases whose changes are captured."`
	Window      time.Duration `yaml:"window" default:"30s" min:"10ms" help:"How long a raw folder must go without a write to be ready."`
	MaxWait     time.Duration `yaml:"max_wait" default:"10m" min:"10ms" help:"How long a folder that never goes quiet waits."`
	Freshness   time.Duration `yaml:"freshness" min:"10ms" help:"The freshness of the tables that set none."`
	Retention   Retention     `yaml:"retention" help:"The retention of the tables that set none."`
	Parallelism int           `yaml:"parallelism" default:"2" min:"1" max:"1024" help:"The tasks of each stage, in the pools that set none."`
	Pools       []Pool        `yaml:"pools" help:"The limits of the pools. Without this, a source may name any."`
	Warehouse   []Warehouse   `yaml:"warehouse" help:"The databases in which the tables are kept current."`
	Dir         string        `yaml:"dir" help:"What the sources' files are relative to. The default is the folder of this file."`
	Removed     []Source      `yaml:"removed" help:"Sources that have left the pipeline, and whose slots are yet to be dropped."`

	// Once makes the topology take the input that there is, finish every stage and end.
	Once bool
	// OnlyPool is the one pool to run. Empty runs all.
	OnlyPool string
	// Version is the one that a cluster has given it. It rises with each [Live.Update] of a pipeline that runs in several processes.
	Version int64
}

// S3 is [bucket.Options] for a lake. What is unset comes from the AWS environment.
type S3 struct {
	Endpoint      string        `yaml:"endpoint" help:"The URL of a server other than Amazon's."`
	Region        string        `yaml:"region" help:"The bucket's region."`
	PathStyle     bool          `yaml:"path_style" help:"Put the bucket in the path and not in the host's name."`
	AccessKey     string        `yaml:"access_key" help:"The id of the access key."`
	AccessKeyFile string        `yaml:"access_key_file" help:"A file that holds it."`
	SecretKey     string        `yaml:"secret_key" help:"The secret of the access key."`
	SecretKeyFile string        `yaml:"secret_key_file" help:"A file that holds it."`
	TLS           connect.TLS   `yaml:"tls" help:"How an https endpoint is verified."`
	Timeout       time.Duration `yaml:"timeout" min:"1ms" help:"How long a request may take."`
}

// Source is a stream of change events, from files, Kafka or PostgreSQL.
type Source struct {
	Name     string   `yaml:"name" required:"" help:"The source's name in the lake."`
	Pool     string   `yaml:"pool" default:"default" shown:"" help:"The pool in which it runs."`
	Files    []string `yaml:"files" help:"Paths or patterns of files with a message on each line."`
	Kafka    Kafka    `yaml:"kafka" help:"The topics to read, in place of files."`
	Postgres Postgres `yaml:"postgres" help:"The database to read by logical replication, in place of files or kafka."`
	Format   string   `yaml:"format" default:"debezium" help:"The decoder of the messages."`
	Tables   []Table  `yaml:"tables" required:"" help:"The tables that get deltas and snapshots."`
	Unlisted string   `yaml:"unlisted" default:"keep" enum:"keep,skip" help:"Whether the messages of other tables are kept in raw."`
}

// Postgres has the options of a source that is read straight from its database. Every such source has a URL, and a slot there.
type Postgres struct {
	URL          string        `yaml:"url" short:"" required:"" help:"The database, as postgres://user:password@host/name."`
	PasswordFile string        `yaml:"password_file" help:"A file that holds the password."`
	Slot         string        `yaml:"slot" help:"A replication slot of your own, which is never created or dropped."`
	Publication  string        `yaml:"publication" help:"A publication of your own, which is never changed or dropped."`
	SnapshotRate int           `yaml:"snapshot_rate" min:"1" help:"The most rows that snapshots read in a second."`
	WALWarningMB int           `yaml:"wal_warning_mb" default:"1024" min:"1" max:"1000000000" help:"The log that the slot may retain without a warning."`
	PollEvery    time.Duration `yaml:"poll_every" default:"10s" min:"10ms" max:"1h" help:"How often the catalogue, the slot and the requests for snapshots are looked at."`

	Verify      string        `yaml:"verify" default:"repair" enum:"repair,report,never" help:"What a running pipeline does about comparing each table with the database."`
	VerifyEvery time.Duration `yaml:"verify_every" default:"24h" min:"10ms" max:"8784h" help:"How long after one such comparison of a table the next is due."`
	VerifyRate  int           `yaml:"verify_rate" default:"10000" min:"1" help:"The most rows that such a comparison reads in a second."`
}

// Table is one that is mirrored.
type Table struct {
	Name          string        `yaml:"name" short:"" required:"" help:"The table's name, alone or after its schema or database and a dot. It may be a pattern, with * and ?."`
	Key           []string      `yaml:"key" help:"The columns that identify a row. The default is the primary key, or those of the messages' keys, which files do not have."`
	Interval      time.Duration `yaml:"interval" default:"1h" min:"1s" max:"8784h" help:"The event time that a raw folder and a delta cover."`
	SnapshotEvery int           `yaml:"snapshot_every" default:"6" min:"1" max:"1000" help:"The intervals from one snapshot to the next."`
	Columns       flux.Pairs    `yaml:"columns" help:"Types by column, for what the messages do not say."`
	Exclude       []string      `yaml:"exclude" help:"Columns that reach no layer of the lake."`
	Merge         bool          `yaml:"merge" help:"Take the rows of all schemas and databases that have a table of this name, as for shards."`
	Freshness     time.Duration `yaml:"freshness" min:"10ms" help:"How long a change may wait in raw, also in the open interval."`
	Retention     Retention     `yaml:"retention" help:"What is kept."`
}

// Retention says what is kept. What is unset is kept for ever.
type Retention struct {
	Raw       time.Duration `yaml:"raw" min:"1ms" help:"How long after its interval a raw folder is kept."`
	Snapshots int           `yaml:"snapshots" min:"1" help:"How many snapshots are kept, with the deltas after the oldest."`
}

// Locate makes the paths relative to the YAML file. Nothing is shipped to a cluster, since the files go on growing.
func (p *Pipeline) Locate(home flux.Home) error {
	if p.Dir = home.Fixed(cmp.Or(p.Dir, ".")); p.Lake != "" && bucket.IsFolder(p.Lake) {
		p.Lake = home.Fixed(p.Lake)
	}
	p.S3.TLS.Locate(home)
	connect.Locate(home, &p.S3.AccessKeyFile, &p.S3.SecretKeyFile)
	for _, sources := range [][]Source{p.Sources, p.Removed} {
		for i := range sources {
			sources[i].Kafka.TLS.Locate(home)
			connect.Locate(home, &sources[i].Kafka.PasswordFile, &sources[i].Postgres.PasswordFile)
		}
	}
	return nil
}

func (p *Pipeline) spec(s *Source, t *Table) table.Spec {
	spec := table.Spec{
		TableID: lake.TableID{Source: s.Name, Table: t.Name}, Key: t.Key, Exclude: t.Exclude, Interval: t.Interval, SnapshotEvery: t.SnapshotEvery,
		Merge: t.Merge, FromKafka: s.kind() == "kafka",
		Matched: !slices.ContainsFunc(s.Tables, func(listed Table) bool { return listed.Name == t.Name }),
		KeepRaw: cmp.Or(t.Retention.Raw, p.Retention.Raw), KeepSnapshots: cmp.Or(t.Retention.Snapshots, p.Retention.Snapshots),
	}
	for _, c := range t.Columns {
		declared, _ := value.ParseType(c.Value) // Check has seen to it
		spec.Declared = append(spec.Declared, table.Declared{Name: c.Name, Type: declared})
	}
	return spec
}
