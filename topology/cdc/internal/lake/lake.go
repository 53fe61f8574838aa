// Package lake knows where each thing is in a lake and how it is stored. docs/cdc-lake.md describes the same for people.
package lake

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/bucket"
)

// Version is that of the layout, and of every record that has no NewestVersion.
const Version = 1

// revised is a record whose format has had several versions. All of them are read.
type revised interface{ NewestVersion() int }

const (
	versionKey = "_gale/lake.json"
	// stampLayout has no colon, which Hadoop's paths cannot have.
	stampLayout = "2006-01-02T15-04-05Z"
	// maxNameBytes bounds a name once it is escaped, so that it fits a folder's.
	maxNameBytes = 240
)

// Lake is a bucket with Gale's layout in it.
type Lake struct{ *bucket.Bucket }

// ErrDamaged marks a stored thing that cannot be read, which waiting will not cure.
var ErrDamaged = errors.New("cannot be read")

func damaged(key string, why any) error {
	return fmt.Errorf("the lake's %s %w: %v", key, ErrDamaged, why)
}

func otherVersion(version, newest int) error {
	return fmt.Errorf("it has version %d, and this program reads version %d", version, newest)
}

// Prepare makes a new lake, or checks the version of one that exists.
func (l Lake) Prepare(ctx context.Context) error {
	err := l.CheckVersion(ctx)
	if errors.Is(err, bucket.ErrNotFound) {
		if err = l.Create(ctx, versionKey, fmt.Appendf(nil, "{\"version\":%d}\n", Version)); errors.Is(err, bucket.ErrExists) {
			return l.CheckVersion(ctx)
		}
	}
	return err
}

// CheckVersion gives [bucket.ErrNotFound] where there is no lake.
func (l Lake) CheckVersion(ctx context.Context) error {
	return l.getJSON(ctx, versionKey, new(struct{}))
}

func (l Lake) getJSON(ctx context.Context, key string, into any) error {
	data, err := l.Get(ctx, key)
	if err != nil {
		return err
	}
	newest := Version
	if record, ok := into.(revised); ok {
		newest = record.NewestVersion()
	}
	var head struct{ Version int }
	if err = json.Unmarshal(data, &head); err == nil && (head.Version < 1 || head.Version > newest) {
		err = otherVersion(head.Version, newest)
	} else if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return damaged(key, err)
	}
	return nil
}

// Holds reports whether a file is one of those of a lake in a folder. Both paths are absolute.
func Holds(folder, file string) bool {
	rest, inside := strings.CutPrefix(file, strings.TrimSuffix(folder, "/")+"/")
	top, _, _ := strings.Cut(rest, "/")
	return inside && slices.Contains([]string{"raw", "deltas", "snapshots", "quarantine", "_gale"}, top)
}

// TableID names a table of a source.
type TableID struct{ Source, Table string }

func (id TableID) String() string { return id.Source + "." + id.Table }

// The folders' names have a prefix, because a reader would take a partition called source or table for a column of that name.
const (
	sourcePrefix = "cdc_source="
	tablePrefix  = "cdc_table="
)

func (id TableID) path() string { return sourcePath(id.Source) + tablePrefix + escape(id.Table) + "/" }

func sourcePath(source string) string { return sourcePrefix + escape(source) + "/" }

// escape is Hive's percent-encoding, of all but the plainest characters.
func escape(name string) string {
	var escaped []byte
	for _, c := range []byte(name) {
		if c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= '0' && c <= '9' || c == '_' || c == '-' || c == '.' {
			escaped = append(escaped, c)
		} else {
			escaped = fmt.Appendf(escaped, "%%%02X", c)
		}
	}
	return string(escaped)
}

func unescape(folder, prefix string) (string, bool) {
	escaped, ok := strings.CutPrefix(folder, prefix)
	name, err := url.PathUnescape(escaped)
	return name, ok && err == nil
}

// CheckName says why a table cannot have a folder, or returns nil.
func CheckName(table string) error {
	if size := len(escape(table)); size > maxNameBytes {
		return fmt.Errorf("the table's name takes %d bytes in a path, and may take %d", size, maxNameBytes)
	}
	return nil
}

func stamp(t time.Time) string { return t.UTC().Format(stampLayout) }

// Floor returns the last multiple of an interval since 1970 that is not after t. The interval is whole seconds.
func Floor(t time.Time, interval time.Duration) time.Time {
	step := int64(interval / time.Second)
	return time.Unix(t.Unix()-(t.Unix()%step+step)%step, 0).UTC()
}

// uniqueName sorts by the time at which it was made.
func uniqueName() string { return fmt.Sprintf("%016d-%s", time.Now().UnixMicro(), rand.Text()[:10]) }

// DeltaKey is where the Parquet file of an interval is.
func (id TableID) DeltaKey(start time.Time) string {
	return id.DeltasPrefix() + "cdc_interval=" + stamp(start) + "/data.parquet"
}

// SnapshotKey is where the Parquet file of a snapshot is.
func (id TableID) SnapshotKey(at time.Time) string {
	return id.SnapshotsPrefix() + "cdc_snapshot=" + stamp(at) + "/data.parquet"
}

// DeltasPrefix begins the keys of all of a table's deltas.
func (id TableID) DeltasPrefix() string { return "deltas/" + id.path() }

// SnapshotsPrefix begins the keys of all of a table's snapshots.
func (id TableID) SnapshotsPrefix() string { return "snapshots/" + id.path() }

// RawPrefix begins the keys of all of a table's raw batches.
func (id TableID) RawPrefix() string { return "raw/" + id.path() }

// TimeIn returns the time that names the folder of a raw batch, a delta or a snapshot.
func TimeIn(key string) (time.Time, bool) {
	folder := key[:max(strings.LastIndexByte(key, '/'), 0)]
	at, err := time.Parse(stampLayout, folder[strings.LastIndexByte(folder, '=')+1:])
	return at, err == nil
}
