package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/change"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/internal/structs"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/internal/records"
	"github.com/gale-stream/gale/topology/tuple"
)

// Under at-least-once, a sink locks the file, repairs a torn last record, appends a batch and syncs. Under
// exactly-once, a committer stages the records in the checkpoint and appends them once that is complete. A journal
// beside the file records what has been appended, so that a repeated publish writes nothing.

// batchSize is large because each batch costs an fsync.
const batchSize = 8192

// BoltOptions are the options of [AddBolt].
type BoltOptions struct {
	Path      string   `yaml:"path" required:"" help:"The file to append to. It is made if it is missing, and so are its folders. For Parquet and Avro it is a folder, to which whole files are added."`
	Format    string   `yaml:"format" enum:"jsonl,csv,parquet,avro" help:"How tuples are written. If unset, it is csv for .csv and .tsv or if a CSV option is set, parquet for .parquet, avro for .avro, and otherwise jsonl."`
	Columns   []string `yaml:"columns" help:"The fields to write to a CSV; the others are left out. If unset, a new file gets those of the input, and a tuple with a field that is not a column fails."`
	Delimiter string   `yaml:"delimiter" help:"The character between CSV cells, or tab. If unset, it is that of the existing file, or else a tab for .tsv and a comma for the rest."`
	Raw       bool     `yaml:"raw" help:"Write CSV text as it is. If unset, text that a spreadsheet would run as a formula, such as =1+1, gets an apostrophe before it."`
}

// Locate makes the path relative to the YAML file.
func (o *BoltOptions) Locate(home flux.Home) error {
	if o.Path != "" {
		o.Path = home.Fixed(o.Path)
	}
	return nil
}

// TakesPartialTuples reports whether the bolt writes JSON, which it can copy from a record that has not changed. It is
// only for the YAML loader.
func (o *BoltOptions) TakesPartialTuples() bool { return o.writtenFormat() == records.JSONLines }

func (o *BoltOptions) writtenFormat() string {
	format := records.Options{Format: o.Format, Columns: o.Columns, Delimiter: o.Delimiter}.FormatOf(o.Path)
	if format == records.Lines {
		return records.JSONLines
	}
	return format
}

// AddBolt adds a sink that appends to a file.
func AddBolt(b *topology.Builder, name string, o BoltOptions, inputs ...flux.Input) *topology.Component[topology.None] {
	var declared []string
	allDeclared := len(inputs) > 0
	for _, in := range inputs {
		declared = union(declared, in.Declared())
		allDeclared = allDeclared && in.Declared() != nil
	}
	valid := o.resolve(b, name)
	inputs = change.InOrder(b, name, inputs...)
	b.Reject(name, "columns", change.CheckWritten(o.Columns, inputs...))
	if records.IsContainer(o.Format) {
		return addTableBolt(b, name, o, structs.Tuples(nil), inputs).TakesUpdates()
	}
	if valid && allDeclared {
		b.Reject(name, "columns", records.CheckKnown(o.Columns, declared))
	}
	shared := &pipeState{}
	newSink := func() *sink { return &sink{options: o, declared: declared, pipe: shared} }
	c := topology.AddSink(b, name, newSink, inputs...)
	if !isStream(o.Path) {
		topology.AddCommitter(c, func() *committer { return &committer{sink: newSink()} })
	}
	return c.TakesUpdates()
}

// resolve validates the options, and sets the format and the delimiter that they imply.
func (o *BoltOptions) resolve(b *topology.Builder, name string) (isComplete bool) {
	if !flux.Complete(b, name, o) {
		return false
	}
	format := o.writtenFormat()
	if format != records.CSV {
		csvOptions := map[string]bool{"columns": len(o.Columns) > 0, "delimiter": o.Delimiter != "", "raw": o.Raw}
		for option, set := range csvOptions {
			if set {
				b.Reject(name, option, fmt.Errorf("it is for the format csv, and the format is %s", format))
			}
		}
	}
	var err error
	o.Delimiter, err = records.ParseDelimiter(o.Delimiter)
	b.Reject(name, "delimiter", err)
	b.Reject(name, "columns", records.CheckNames(o.Columns))
	b.Reject(name, "path", o.checkExtension(format))
	o.Format = format
	return true
}

func union(names, more []string) []string {
	names = slices.Clone(names)
	for _, name := range more {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// sink appends batches of tuples under at-least-once. A committer also uses one, to open and repair the file.
type sink struct {
	options BoltOptions
	// declared has the fields that the inputs declare.
	declared []string
	task     *topology.Task
	pipe     *pipeState
	out      output
	buf      []byte
	// appendLine, if set, encodes a line in place of JSON.
	appendLine func(tuple.Tuple, []byte) ([]byte, error)
}

func (s *sink) encodeLine(t tuple.Tuple, buf []byte) ([]byte, error) {
	if s.appendLine != nil {
		return s.appendLine(t, buf)
	}
	return t.AppendJSON(buf)
}

func (s *sink) Config() []config.Option { return []config.Option{config.SinkBatchSize(batchSize)} }

// Open creates or repairs the file, so that a bad path is reported before any input is read.
func (s *sink) Open(task *topology.Task) error {
	if task.Config().Guarantee == config.ExactlyOnce { // Any regular file has a committer then.
		return notRegularError(s.options.Path)
	}
	s.task = task
	s.out = output{path: s.options.Path}
	if err := s.Write(task.Context(), nil); err != nil && !errors.Is(err, errNoReader) {
		s.out.close()
		return err
	}
	return nil
}

func (s *sink) Close() error { return s.out.close() }

func (s *sink) Write(ctx context.Context, tuples []tuple.Tuple) error {
	var rejects error
	if s.options.Format == records.JSONLines { // JSON needs no header, so tasks encode it before they take the lock
		s.buf, rejects = records.AppendLines(s.buf[:0], tuples, "\n", s.encodeLine)
	}
	if err := s.out.acquire(ctx); err != nil {
		return err
	}
	defer s.out.release()

	var table *csvTable
	if s.out.regular {
		var err error
		if table, err = s.prepareAppend(); err != nil {
			return err
		}
	} else {
		s.pipe.Lock()
		defer s.pipe.Unlock()
		table = s.pipe.table
	}
	if s.options.Format == records.CSV {
		s.buf = s.buf[:0]
		if table == nil && len(tuples) > 0 {
			table, s.buf = s.newTable(tuples, s.buf)
		}
		s.buf, rejects = table.appendRows(s.buf, tuples)
	}
	if err := s.out.append(ctx, s.buf); err != nil {
		return err
	}
	s.out.table = table
	if !s.out.regular {
		s.pipe.table = table
	}
	return rejects
}

// prepareAppend repairs the file's end and returns its CSV header, if it has one. It reads nothing if the file has not
// changed since this task's last append.
func (s *sink) prepareAppend() (table *csvTable, err error) {
	unchanged := s.out.size == s.out.validSize
	if unchanged && (s.out.table != nil || s.out.size == 0 || s.options.Format == records.JSONLines) {
		return s.out.table, nil
	}
	if table, err = s.validateFile(); err != nil {
		return nil, err
	}
	if s.options.Format == records.JSONLines {
		return nil, s.repairJSON()
	}
	if err = s.repairCSV(table); err != nil || table == nil || s.out.size == 0 {
		return nil, err
	}
	return table, s.checkColumns(table)
}

func (s *sink) checkColumns(t *csvTable) error {
	missing := slices.DeleteFunc(slices.Clone(s.options.Columns), func(name string) bool { return t.find(name) >= 0 })
	if err := records.CheckKnown(missing, t.names); err != nil {
		return topology.Permanent(fmt.Errorf("the header of %s lacks one of columns: %w", s.out.path, err))
	}
	return nil
}

// validateFile rejects a file that cannot be appended to, and returns its CSV header, if any. It changes nothing.
func (s *sink) validateFile() (*csvTable, error) {
	if err := s.checkKind(); err != nil {
		return nil, topology.Permanent(fmt.Errorf("%s cannot be appended to: %w", s.out.path, err))
	}
	if s.options.Format == records.JSONLines {
		return nil, nil
	}
	return s.readTable()
}

// defaultDelimiter returns the delimiter for a file that does not show one.
func (s *sink) defaultDelimiter() string {
	if records.Extension(s.options.Path) == ".tsv" {
		return cmp.Or(s.options.Delimiter, "\t")
	}
	return cmp.Or(s.options.Delimiter, ",")
}
