package records

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/tuple"
)

// The formats.
const (
	Lines     = "lines"
	JSONLines = "jsonl"
	CSV       = "csv"
)

// LineField is the one field of the format [Lines].
const LineField = "line"

// Options are the spouts' options of the same names.
type Options struct {
	Format, Encoding, Delimiter string
	Fields, Columns             []string
	Types                       map[string]string
	HeaderLine, MaxRecordBytes  int
	DecimalMark, Totals         string
	// Times reads the columns of the type time.
	Times tuple.TimeFormat
	// Named and Numbers are the arguments of the spouts' Expect.
	Named, Numbers []string
	// Checked and CheckAll are the arguments of their CheckNumbers.
	Checked  []string
	CheckAll bool
	// UnparsedJSON reads JSON lines in the format [Lines], for a codec.
	UnparsedJSON bool
	// Chunks, unless nil, is used instead of the format.
	Chunks *Chunking
	// Projection, unless nil, lets a [Feed] make partial tuples of JSON lines and CSV rows.
	Projection *tuple.Projection

	// emitUnparsed, unless nil, takes JSON lines before they are parsed. It must copy their text.
	emitUnparsed func(lineBlock)
}

// Extension returns a name's extension in lower case, ignoring a final one such as ".gz".
func Extension(name string) string {
	return filepath.Ext(TrimCompression(strings.ToLower(name)))
}

// FormatOf returns the format in which the input of that name is read.
func (o Options) FormatOf(name string) string {
	format := o.writtenFormat(name)
	if format == JSONLines && o.UnparsedJSON {
		return Lines
	}
	return format
}

// CommonFormat returns the format of every input that the globs can match, or "" if they may differ.
func (o Options) CommonFormat(globs []string) string {
	const special = "*?[]{}"
	format := o.FormatOf(globs[0])
	for _, glob := range globs {
		anyExtension := strings.ContainsAny(cmp.Or(Extension(glob), filepath.Base(glob)), special)
		if o.Format == "" && (anyExtension || o.FormatOf(glob) != format) {
			return ""
		}
	}
	return format
}

func (o Options) writtenFormat(name string) string {
	switch extension := Extension(name); {
	case o.Format != "":
		return o.Format
	case ContainerOf(name) != "":
		return ContainerOf(name)
	case extension == ".json", extension == ".jsonl", extension == ".ndjson":
		return JSONLines
	case extension == ".csv", extension == ".tsv", o.csvOption() != "":
		return CSV
	}
	return Lines
}

// csvOption names an option that is set and that only CSV has.
func (o Options) csvOption() string {
	switch {
	case o.Delimiter != "":
		return "delimiter"
	case len(o.Columns) > 0:
		return "columns"
	case len(o.Types) > 0:
		return "types"
	case o.HeaderLine != 0:
		return "header_line"
	case o.DecimalMark != "":
		return "decimal_mark"
	}
	return ""
}

// Check reports invalid options to the builder, and returns the output's fields if they are known.
// The format is that of all the inputs, or empty if they may differ.
func (o Options) Check(b *topology.Builder, id, format string) (fields []string) {
	b.Reject(id, "format", CheckLinked(format))
	_, err := findEncoding(o.Encoding)
	b.Reject(id, "encoding", err)
	_, err = ParseDelimiter(o.Delimiter)
	b.Reject(id, "delimiter", err)
	if o.DecimalMark != "" && o.DecimalMark != "." && o.DecimalMark != "," {
		b.Reject(id, "decimal_mark", fmt.Errorf(`%q is neither "." nor ","`, o.DecimalMark))
	}
	b.Reject(id, "fields", CheckNames(o.Fields))
	b.Reject(id, "columns", CheckNames(o.Columns))
	if option := o.csvOption(); option != "" && format != "" && format != CSV {
		b.Reject(id, option, fmt.Errorf("it is for the format csv, and the format is %s", format))
	}
	switch {
	case format == Lines:
		fields = []string{LineField}
		if len(o.Fields) > 0 && !slices.Equal(o.Fields, fields) {
			b.Reject(id, "fields", errors.New(`the format lines has only the field "line"; set format to jsonl or csv`))
		}
	case format == CSV && len(o.Columns) > 0:
		fields = o.Columns
		b.Reject(id, "fields", CheckKnown(o.Fields, o.Columns))
		b.Reject(id, "types", CheckKnown(slices.Sorted(maps.Keys(o.Types)), o.Columns))
	}
	if len(o.Fields) > 0 {
		return o.Fields
	}
	return fields
}

// CheckNames returns an error if a name is empty or given twice.
func CheckNames(names []string) error {
	for i, name := range names {
		if name == "" {
			return errors.New("a name is empty")
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("%q is given twice", name)
		}
	}
	return nil
}

// CheckKnown returns an error for the first of the names that is not a known one.
func CheckKnown(names, known []string) error {
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%q is not one of %.60q%s", name, known, spelling.DidYouMean(name, known))
		}
	}
	return nil
}

// ParseDelimiter returns the character that the option stands for, or "" if it is unset.
func ParseDelimiter(option string) (string, error) {
	switch {
	case option == `\t`, strings.EqualFold(option, "tab"):
		return "\t", nil
	case utf8.RuneCountInString(option) > 1, strings.ContainsAny(option, "\"\r\n\uFFFD"):
		return "", fmt.Errorf("%q is neither tab nor one character other than a quote or a line break", option)
	}
	return option, nil
}
