package flux

import (
	"errors"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/internal/spelling"
)

var errStandIn = errors.New("its options have secrets, and the file was loaded without them")

// File is a topology that has been read and found valid.
type File struct {
	Name     string
	Warnings Problems

	path     string
	settings []config.Option
	parts    []*part
	section  *section
	// config is what settings was made from, and secrets has the names of those that the file refers to.
	config  []entry
	secrets []string
	// variables has the properties and environment variables that were used, and files all that a worker needs.
	variables map[string]string
	files     []string
}

// Loader says how files are read. The zero Loader is ready to use.
type Loader struct {
	// Properties are the values of ${name}.
	Properties map[string]string
	// WithoutSecrets leaves ${SECRET-name} unread. The file can then be checked and submitted, but not run.
	WithoutSecrets bool
	// Secrets, unless nil, takes the place of the environment's. One that it lacks stays in a section's
	// options as its reference, ${SECRET-name}, and the mistakes that may follow from that are passed over.
	Secrets map[string]string
	// SecretsOptional takes secrets from the environment, and treats one that is not there as one that Secrets lacks.
	SecretsOptional bool
	// Check, if set, takes the place of a section's own and of the trial of its graph. It is for one that will run elsewhere.
	Check func(section any) error
}

func (l Loader) reader() *reader {
	return &reader{variables: variables{given: l.Properties, readSecrets: !l.WithoutSecrets, supplied: l.Secrets, optional: l.SecretsOptional}, check: l.Check}
}

// Load reads a topology with no properties, as [Loader.Load] does.
func Load(path string) (*File, error) { return Loader{}.Load(path) }

// Load reads and checks a topology, with the files that it includes. It starts and
// changes nothing. If the topology is not valid, the error is [Problems].
func (l Loader) Load(path string) (*File, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	return l.reader().load(path, absolute)
}

// Define adds the topology to a builder. It suits cluster.Main and actors.Run.
func (f *File) Define(b *topology.Builder) { f.define(b, new(report)) }

// Settings returns what the file has under config, and the names of its secrets.
func (f *File) Settings() []config.Option { return slices.Clone(f.settings) }

// Types returns the type of each component, by its id.
func (f *File) Types() map[string]string {
	types := map[string]string{}
	for _, p := range f.parts {
		types[p.id] = p.kind.Name
	}
	return types
}

func (r *reader) load(shown, absolute string) (*File, error) {
	r.variables.used, r.variables.secrets = map[string]string{}, map[string]string{}
	f := &File{path: absolute}
	if d := r.read(shown, absolute, nil); d != nil {
		r.assemble(f, d, &node{file: shown})
	}
	problems := r.sorted()
	for i := range problems {
		problems[i].Text = r.variables.redact(problems[i].Text)
	}
	if r.errors > 0 {
		return nil, problems
	}
	f.Warnings, f.variables, f.files = problems, r.variables.used, slices.Concat(r.files, r.shipped)
	return f, nil
}

var notPlain = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

func (r *reader) assemble(f *File, d *document, wholeFile *node) {
	r.readSection(d)
	f.section, f.config, f.secrets = d.section, d.settings, slices.Collect(maps.Keys(r.variables.secrets))
	if f.Name = r.text(d.name, "name"); f.Name == "" {
		base := filepath.Base(f.path)
		f.Name = strings.Trim(notPlain.ReplaceAllString(strings.TrimSuffix(base, filepath.Ext(base)), "-"), "_.-")
		if !spelling.IsPlain(f.Name) {
			r.fail(wholeFile, "the topology has no name")
		}
	} else if !spelling.IsPlain(f.Name) {
		r.fail(d.name, "the name %q %s", f.Name, plainRule)
	}
	f.settings = r.settings(d.settings, config.TopologyScope)
	for _, p := range d.parts {
		r.readPart(p)
	}
	for _, n := range d.streams {
		r.readLink(d, n)
	}
	f.parts = r.inFlowOrder(d.parts)
	tellSpouts(f.parts)
	shareTimeOptions(f.parts)
	if len(r.variables.secrets) > 0 {
		listed, _ := config.Defaults().With(config.TopologyScope, "", f.settings...)
		names := slices.Sorted(slices.Values(slices.AppendSeq(listed.Secrets, maps.Keys(r.variables.secrets))))
		f.settings = append(f.settings, config.Secrets(slices.Compact(names)...))
	}
	if d.section == nil || !d.section.excused && r.check == nil { // its define would meet the same mistakes
		r.checkGraph(f, d, wholeFile)
	}
}

// checkGraph builds the topology, and finds the lines of the builder's mistakes.
func (r *reader) checkGraph(f *File, d *document, wholeFile *node) {
	b := topology.NewBuilder("trial")
	f.define(b, &r.report)
	_, err := b.Build(config.Defaults())
	read := map[*part]bool{}
	for _, p := range f.parts {
		for _, l := range p.inputs {
			read[l.from] = true
		}
	}
	for _, err := range leaves(err) {
		m, ok := errors.AsType[*topology.Mistake](err)
		if !ok || d.find(m.Component) < 0 {
			if r.errors == 0 { // or else it follows from those
				r.fail(wholeFile, "%v", err)
			}
			continue
		}
		switch p := d.parts[d.find(m.Component)]; {
		case p.starved && m.Option == "": // that has been reported
		case m.Option != "" && p.with.present():
			r.fail(placeOf(p.with, m.Option), "%s: %s: %s", p, m.Option, m.Text)
		case m.Option != "":
			r.fail(p.at, "%s: %s: %s", p, m.Option, m.Text)
		default:
			r.fail(p.at, "%s: %s", p, m.Text)
		}
	}
	for _, p := range f.parts {
		if p.role == Spout && !read[p] && r.errors == 0 {
			r.warn(p.at, "%s: no stream comes from it, so its tuples go nowhere", p)
		}
	}
}

// placeOf finds an option such as set.total, or as much of it as there is.
func placeOf(with *node, option string) *node {
	name, rest, nested := strings.Cut(option, ".")
	if e := with.find(option); e != nil {
		return e.key
	}
	if e := with.find(name); nested && e != nil {
		return placeOf(e.value, rest)
	}
	return with
}
