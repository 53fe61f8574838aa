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

var errPlaceholder = errors.New("its options have secrets, and the file was loaded without them")

// File is a topology that has been loaded and validated.
type File struct {
	Name     string
	Warnings Problems

	path       string
	settings   []config.Option
	components []*componentSpec
	section    *section
	// config holds the YAML entries that settings was made from.
	config []entry
	// secrets holds the names of the secrets that the file refers to.
	secrets []string
	// variables holds the properties and environment variables that the file used.
	variables map[string]string
	// files holds the paths of all files that a worker needs.
	files []string
}

// Loader holds the options for loading files. The zero Loader is ready to use.
type Loader struct {
	// Properties are the values of ${name}.
	Properties map[string]string
	// WithoutSecrets leaves ${SECRET-name} unread. The file can then be checked and submitted, but not run.
	WithoutSecrets bool
	// Secrets, unless nil, supplies the secrets instead of the environment. A missing secret stays in a section's
	// options as its reference, ${SECRET-name}, and any mistakes that this causes are ignored.
	Secrets map[string]string
	// SecretsOptional reads secrets from the environment, but treats a missing one as Secrets does.
	SecretsOptional bool
	// Check, if set, replaces a section's own Check method and the trial build of its graph. Use it for a section that
	// will run on another machine.
	Check func(section any) error
}

func (l Loader) reader() *reader {
	return &reader{
		variables: variables{
			properties:      l.Properties,
			readSecrets:     !l.WithoutSecrets,
			suppliedSecrets: l.Secrets,
			secretsOptional: l.SecretsOptional,
		},
		check: l.Check,
	}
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

// Define adds the topology to a builder. Pass it to cluster.Main or actors.Run.
func (f *File) Define(b *topology.Builder) { f.define(b, new(report)) }

// Settings returns the file's config as options, plus one that names its secrets.
func (f *File) Settings() []config.Option { return slices.Clone(f.settings) }

// Types returns the type of each component, by its id.
func (f *File) Types() map[string]string {
	types := map[string]string{}
	for _, p := range f.components {
		types[p.id] = p.kind.Name
	}
	return types
}

func (r *reader) load(displayName, absolute string) (*File, error) {
	r.variables.used = map[string]string{}
	r.variables.secrets = map[string]string{}
	f := &File{path: absolute}
	if d := r.read(displayName, absolute, nil); d != nil {
		r.assemble(f, d, &node{file: displayName})
	}
	problems := r.sorted()
	for i := range problems {
		problems[i].Text = r.variables.redact(problems[i].Text)
	}
	if r.errors > 0 {
		return nil, problems
	}
	f.Warnings = problems
	f.variables = r.variables.used
	f.files = slices.Concat(r.files, r.shipped)
	return f, nil
}

var notPlain = regexp.MustCompile(`[^A-Za-z0-9_.-]+`)

// assemble validates a document and fills in f from it. Problems that have no line are reported at wholeFile.
func (r *reader) assemble(f *File, d *document, wholeFile *node) {
	r.readSection(d)

	f.section = d.section
	f.config = d.settings
	f.secrets = slices.Collect(maps.Keys(r.variables.secrets))
	f.Name = r.text(d.name, "name")
	if f.Name == "" {
		base := filepath.Base(f.path)
		f.Name = strings.Trim(notPlain.ReplaceAllString(strings.TrimSuffix(base, filepath.Ext(base)), "-"), "_.-")
		if !spelling.IsPlain(f.Name) {
			r.fail(wholeFile, "the topology has no name")
		}
	} else if !spelling.IsPlain(f.Name) {
		r.fail(d.name, "the name %q %s", f.Name, plainRule)
	}

	f.settings = r.settings(d.settings, config.TopologyScope)
	for _, p := range d.components {
		r.readComponent(p)
	}
	for _, n := range d.streams {
		r.readSubscription(d, n)
	}
	f.components = r.sortTopologically(d.components)
	notifySpouts(f.components)
	inheritTimeOptions(f.components)

	if len(r.variables.secrets) > 0 {
		listed, _ := config.Defaults().With(config.TopologyScope, "", f.settings...)
		names := slices.Sorted(slices.Values(slices.AppendSeq(listed.Secrets, maps.Keys(r.variables.secrets))))
		f.settings = append(f.settings, config.Secrets(slices.Compact(names)...))
	}
	// A section that Loader.Check validates, or whose mistakes were ignored, would fail a trial build.
	if d.section == nil || !d.section.hasIgnoredMistake && r.check == nil {
		r.checkGraph(f, d, wholeFile)
	}
}

// checkGraph does a trial build of the topology, and reports the builder's mistakes at their lines.
func (r *reader) checkGraph(f *File, d *document, wholeFile *node) {
	b := topology.NewBuilder("trial")
	f.define(b, &r.report)
	_, err := b.Build(config.Defaults())
	read := map[*componentSpec]bool{}
	for _, p := range f.components {
		for _, l := range p.inputs {
			read[l.from] = true
		}
	}
	for _, err := range leafErrors(err) {
		m, ok := errors.AsType[*topology.Mistake](err)
		if !ok || d.find(m.Component) < 0 {
			if r.errors == 0 { // otherwise it is a consequence of the errors already reported
				r.fail(wholeFile, "%v", err)
			}
			continue
		}
		switch p := d.components[d.find(m.Component)]; {
		case p.hasNoInput && m.Option == "": // already reported
		case m.Option != "" && p.with.present():
			r.fail(findOption(p.with, m.Option), "%s: %s: %s", p, m.Option, m.Text)
		case m.Option != "":
			r.fail(p.at, "%s: %s: %s", p, m.Option, m.Text)
		default:
			r.fail(p.at, "%s: %s", p, m.Text)
		}
	}
	for _, p := range f.components {
		if p.role == Spout && !read[p] && r.errors == 0 {
			r.warn(p.at, "%s: no stream comes from it, so its tuples go nowhere", p)
		}
	}
}

// findOption returns the node of an option such as set.total, or else its closest enclosing node.
func findOption(with *node, option string) *node {
	name, rest, nested := strings.Cut(option, ".")
	if e := with.find(option); e != nil {
		return e.key
	}
	if e := with.find(name); nested && e != nil {
		return findOption(e.value, rest)
	}
	return with
}
