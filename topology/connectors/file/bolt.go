package file

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/connectors/internal/records"
	"github.com/gale-stream/gale/topology/flux"
	"github.com/gale-stream/gale/topology/tuple"
)

// batchSize is large because each batch costs an fsync.
const batchSize = 8192

// BoltOptions are the options of [AddBolt].
type BoltOptions struct {
	Path      string   `yaml:"path" required:"" help:"The file to append to. It is made if it is missing, and so are its folders."`
	Format    string   `yaml:"format" enum:"jsonl,csv" help:"How tuples are written. If unset, it is csv for .csv and .tsv or if a CSV option is set, and otherwise jsonl."`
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

// AddBolt adds a sink that appends to a file.
func AddBolt(b *topology.Builder, name string, o BoltOptions, inputs ...flux.Input) *topology.Component[topology.None] {
	var declared []string
	allDeclared := len(inputs) > 0
	for _, in := range inputs {
		declared, allDeclared = union(declared, in.Declared()), allDeclared && in.Declared() != nil
	}
	if flux.Complete(b, name, &o) {
		o.settle(b, name)
		if allDeclared {
			b.Reject(name, "columns", records.Among(o.Columns, declared))
		}
	}
	shared := &pipeState{}
	newSink := func() *sink { return &sink{options: o, declared: declared, pipe: shared} }
	c := topology.AddSink(b, name, newSink, inputs...)
	topology.AddCommitter(c, func() *committer { return &committer{file: newSink()} })
	return c
}

// settle checks the options, and works out the format and the delimiter.
func (o *BoltOptions) settle(b *topology.Builder, name string) {
	format := records.Options{Format: o.Format, Columns: o.Columns, Delimiter: o.Delimiter}.FormatOf(o.Path)
	if format != records.CSV {
		format = records.JSONLines
		csvOptions := map[string]bool{"columns": len(o.Columns) > 0, "delimiter": o.Delimiter != "", "raw": o.Raw}
		for option, set := range csvOptions {
			if set {
				b.Reject(name, option, errors.New("it is for the format csv, and the format is jsonl"))
			}
		}
	}
	var err error
	o.Delimiter, err = records.ParseDelimiter(o.Delimiter)
	b.Reject(name, "delimiter", err)
	b.Reject(name, "columns", records.CheckNames(o.Columns))
	b.Reject(name, "path", o.checkExtension(format))
	o.Format = format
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

type sink struct {
	options  BoltOptions
	declared []string
	task     *topology.Task
	pipe     *pipeState
	out      output
	buf      []byte
}

func (s *sink) Config() []config.Option { return []config.Option{config.SinkBatchSize(batchSize)} }

// Open makes the file and mends it, so that a bad path is found before any input is read.
func (s *sink) Open(task *topology.Task) error {
	s.task, s.out = task, output{path: s.options.Path}
	if err := s.Write(task.Context(), nil); err != nil && !errors.Is(err, errNoReader) {
		s.out.close()
		return err
	}
	return nil
}

func (s *sink) Close() error { return s.out.close() }

func (s *sink) Write(ctx context.Context, tuples []tuple.Tuple) error {
	var rejects error
	if s.options.Format == records.JSONLines { // that needs nothing from the file, so tasks do it side by side
		s.buf, rejects = records.AppendLines(s.buf[:0], tuples, "\n", tuple.Tuple.AppendJSON)
	}
	if err := s.out.acquire(ctx); err != nil {
		return err
	}
	defer s.out.release()

	var table *table
	if s.out.regular {
		var err error
		if table, err = s.inspect(); err != nil {
			return err
		}
	} else {
		s.pipe.Lock()
		defer s.pipe.Unlock()
		table = s.pipe.table
	}
	if s.options.Format == records.CSV {
		if s.buf = s.buf[:0]; table == nil && len(tuples) > 0 {
			table, s.buf = s.newTable(tuples, s.buf)
		}
		s.buf, rejects = table.appendRows(s.buf, tuples)
	}
	if err := s.out.append(ctx, s.buf); err != nil {
		return err
	}
	if s.out.table = table; !s.out.regular {
		s.pipe.table = table
	}
	return rejects
}

// inspect mends the file and returns its CSV header, if it has one. There is nothing to do if nobody else has written.
func (s *sink) inspect() (table *table, err error) {
	if s.out.size == s.out.sound && (s.out.table != nil || s.out.size == 0 || s.options.Format == records.JSONLines) {
		return s.out.table, nil
	}
	if table, err = s.examine(); err != nil {
		return nil, err
	}
	if s.options.Format == records.JSONLines {
		return nil, s.mendJSON()
	}
	if err = s.mendCSV(table); err != nil || table == nil || s.out.size == 0 {
		return nil, err
	}
	return table, s.checkColumns(table)
}

func (s *sink) checkColumns(t *table) error {
	missing := slices.DeleteFunc(slices.Clone(s.options.Columns), func(name string) bool { return t.find(name) >= 0 })
	if err := records.Among(missing, t.names); err != nil {
		return topology.Permanent(fmt.Errorf("the header of %s lacks one of columns: %w", s.out.path, err))
	}
	return nil
}

// examine refuses a file that cannot be appended to, and returns its CSV header, if it has one. It changes nothing.
func (s *sink) examine() (*table, error) {
	if err := s.checkKind(); err != nil {
		return nil, topology.Permanent(fmt.Errorf("%s cannot be appended to: %w", s.out.path, err))
	}
	if s.options.Format == records.JSONLines {
		return nil, nil
	}
	return s.readTable()
}

func (s *sink) newDelimiter() string {
	if records.Extension(s.options.Path) == ".tsv" {
		return cmp.Or(s.options.Delimiter, "\t")
	}
	return cmp.Or(s.options.Delimiter, ",")
}
