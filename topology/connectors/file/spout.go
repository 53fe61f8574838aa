// Package file has the spout that reads files and the bolt that appends to one.
// YAML topologies name both as file.
package file

import (
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/connectors/internal/records"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/state"
	"github.com/gale-stream/gale/topology/tuple"
)

func init() {
	flux.RegisterSpout("file", "Reads lines, JSON lines or CSV from files, which may be gzipped, and can follow them as they grow.", AddSpout, flux.NeverDirect)
	flux.RegisterBolt("file", "Appends tuples to a file as JSON lines or CSV, and acks them once they are on disk.", AddBolt, flux.NeverDirect)
}

// SpoutOptions are the options of [AddSpout].
type SpoutOptions struct {
	Paths          []string          `yaml:"paths" required:"" help:"The files to read, as names or as globs in which ** stands for any folders. With several tasks, each file is read by one of them."`
	Format         string            `yaml:"format" enum:"lines,jsonl,csv" help:"How records are written; lines gives the one field line, and jsonl also reads an array of objects. If unset, .json, .jsonl and .ndjson are jsonl, .csv and .tsv are csv, and other files are lines unless a CSV option is set."`
	Follow         bool              `yaml:"follow" help:"Keep reading as files grow, are rotated and appear."`
	PollEvery      time.Duration     `yaml:"poll_every" default:"250ms" min:"1ms" help:"How often follow looks for more."`
	Fields         []string          `yaml:"fields" help:"The fields to emit, in this order. One that a JSON object lacks is null. If unset, all are emitted."`
	Delimiter      string            `yaml:"delimiter" help:"The character between CSV cells, or tab. If unset, it is told from the file: a comma, a semicolon, a tab or a pipe."`
	Columns        []string          `yaml:"columns" help:"The names of the columns of a CSV that has no header. With header_line, they replace the header's."`
	Types          map[string]string `yaml:"types" enum:"string,int,float,decimal,bool,time,json" help:"The types of CSV columns, by name; the others are strings. An empty cell is then null."`
	DecimalMark    string            `yaml:"decimal_mark" help:"The decimal mark of CSV numbers, a point or a comma. If unset, the numbers themselves show it, and a number that could be read both ways, such as 1.200 in a semicolon file, is a dead letter."`
	Totals         string            `yaml:"totals" default:"refuse" enum:"refuse,skip,keep" help:"What to do with a last CSV row that has only a label such as Total and numbers. Refusing it makes it a dead letter."`
	HeaderLine     int               `yaml:"header_line" min:"1" help:"The line of the CSV header, counted from 1. If unset, it is the first that is neither blank nor a title."`
	Encoding       string            `yaml:"encoding" help:"The encoding of files that have no byte-order mark, such as windows-1252. If unset, it is UTF-8."`
	MaxRecordBytes int               `yaml:"max_record_bytes" default:"1048576" min:"1" max:"15728640" help:"The size of the longest record. A longer one becomes a dead letter that has only its beginning."`
	flux.TimeOptions

	// Dir is the folder to which relative paths are relative, and is never taken for a glob. The default is the working directory.
	Dir string

	named, numbers, checked []string
	checkAll                bool
}

// Locate makes the paths relative to the YAML file, and ships the files that are read only once.
func (o *SpoutOptions) Locate(home flux.Home) error {
	if o.Follow {
		o.Dir = home.Fixed(".")
		return nil
	}
	o.Dir = home.Dir()
	for _, pattern := range o.Paths {
		if !filepath.IsAbs(pattern) {
			found, _ := expand(o.Dir, pattern, false) // Open reports what is missing, which need not be there yet
			for _, m := range found {
				home.Ship(m.name)
			}
		}
	}
	return nil
}

// Expect names the fields that bolts read, and those of them that they compute with. CSV columns take these spellings,
// and numbers such as 1,5 in the latter become 1.5. For a YAML topology it is called with what the file names.
func (o *SpoutOptions) Expect(named, numbers []string) { o.named, o.numbers = named, numbers }

// CheckNumbers names untyped CSV columns, or all of them, that stay as they are written but may be read as numbers.
// A row is a dead letter if such a cell would be misread, as 1.200 is where the decimal mark is a comma.
func (o *SpoutOptions) CheckNumbers(fields []string, all bool) { o.checked, o.checkAll = fields, all }

// AddSpout adds a source that reads files.
func AddSpout(b *topology.Builder, name string, o SpoutOptions) *topology.Component[tuple.Tuple] {
	sound := flux.Complete(b, name, &o)
	reading := records.Options{
		Format: o.Format, Encoding: o.Encoding, Delimiter: o.Delimiter, Fields: o.Fields,
		Columns: o.Columns, Types: o.Types, HeaderLine: o.HeaderLine, MaxRecordBytes: o.MaxRecordBytes,
		DecimalMark: o.DecimalMark, Totals: o.Totals, Named: o.named, Numbers: o.numbers,
		Checked: o.checked, CheckAll: o.checkAll,
		Times: o.ParseTimeOptions(func(option string, err error) { b.Reject(name, option, err) }),
	}
	piped := slices.ContainsFunc(o.Paths, func(path string) bool { return isPipe(o.Dir, path) })
	c := topology.AddSource(b, name, func() *spout { return &spout{options: o, reading: reading, piped: piped} })
	if sound {
		if slices.Contains(o.Paths, "") {
			b.Reject(name, "paths", errors.New("a path is empty"))
		}
		c.Declare(reading.Check(b, name, commonFormat(reading, o.Paths))...)
	}
	return c
}

// commonFormat returns the format of every file that the paths can match, or "" if they may differ.
func commonFormat(o records.Options, paths []string) string {
	format := o.FormatOf(paths[0])
	for _, p := range paths {
		extension := records.Extension(p)
		if open := isGlob(extension) || extension == "" && isGlob(filepath.Base(p)); o.Format == "" && (open || o.FormatOf(p) != format) {
			return ""
		}
	}
	return format
}

type spout struct {
	options SpoutOptions
	reading records.Options
	piped   bool
	task    *topology.Task
	feed    *records.Feed
	// lines is set if a [LineReader] runs the spout.
	lines *lineRun

	positions state.PerTask[positions]
	memory    *memory

	// The rest is the source's. kept has the places by their ids.
	kept      map[int]keptPlace
	following []*progress
	// unfinished has the files that are yet to be read once, or a stand-in for those that a follower is about to find.
	unfinished []string
}

func (s *spout) Open(task *topology.Task) error {
	s.task = task
	found, problems := s.find()
	if s.options.Follow {
		problems = slices.DeleteFunc(problems, isAbsence)
	}
	if len(problems) > 0 {
		return topology.Permanent(errors.Join(problems...))
	}
	if i := slices.IndexFunc(found, func(m match) bool { return !m.info.Mode().IsRegular() }); i >= 0 && task.Checkpointed() && !s.piped {
		return topology.Permanent(fmt.Errorf("%s is not a regular file, so it cannot be read again after a failure", found[i].path))
	}
	places, err := restoredPlaces(s.positions.Restored())
	if err != nil {
		return err
	}
	s.recall(places, found)
	if s.options.Follow {
		s.unfinished = []string{"(files to be found)"}
		s.startFeed(task.Wake, (&follower{spout: s, mostOpen: mostOpen}).run)
		return nil
	}
	found = slices.DeleteFunc(found, func(m match) bool { return !s.ownsFile(m) })
	for _, m := range found {
		s.unfinished = append(s.unfinished, m.name)
	}
	s.startFeed(task.Wake, func() { s.readAll(found) })
	return nil
}

func (s *spout) startFeed(wake, produce func()) {
	started := make(chan struct{})
	s.feed = records.StartFeed(s.task.Context(), wake, func(*records.Feed) {
		<-started
		produce()
	})
	close(started)
}

// sharesByInode holds under a glob, since a followed file may match by its new name once it is rotated.
func (s *spout) sharesByInode() bool {
	return s.options.Follow && slices.ContainsFunc(s.options.Paths, isGlob)
}

// owns goes by the file alone, so that tasks agree even if they saw different files.
func (s *spout) owns(name string, inode uint64) bool {
	key := []byte(name)
	if s.sharesByInode() {
		key = binary.LittleEndian.AppendUint64(nil, inode)
	}
	return xxh3.Hash(key)%uint64(s.task.Count()) == uint64(s.task.Index())
}

func (s *spout) ownsFile(m match) bool { return s.owns(m.name, identify(m.info).inode) }

// report fails the run in the end. A line reader has its own list of problems.
func (s *spout) report(err error) {
	if err != nil && s.task.Context().Err() == nil && s.lines == nil {
		s.task.Logger().Error("a file cannot be read to its end", "error", err)
		s.feed.Fault(err)
	}
}

// lose reports a file that was seen to have more than was read, and of which no copy can be found.
func (s *spout) lose(k *known) {
	s.task.Warn("a file is gone that had not been read to its end", "file", k.Name, "lines_read", k.Mark.Line)
	if s.lines != nil {
		loss := Loss{File: k.Name, Lines: k.Mark.Line, Modified: time.Unix(0, k.Modified)}
		s.feed.Then(func() { s.lines.step.Lost = append(s.lines.step.Lost, loss) })
	}
}

func (s *spout) Read() (tuple.Tuple, records.Position, error) {
	record, err := s.feed.Next()
	if err != nil {
		return nil, records.Position{}, err
	}
	return record.Result()
}

func (s *spout) Close() error { return s.feed.Err() }
