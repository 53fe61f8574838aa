package main

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gale-stream/gale/cluster/testdata/promises"
)

const modulePrefix = "github.com/gale-stream/gale/"

func TestPromises(t *testing.T) {
	var lines []string
	for _, p := range publicPackages(t) {
		if !slices.Contains(notForUsers, strings.TrimPrefix(p.Path(), modulePrefix)) {
			lines = append(lines, exported(p)...)
		}
	}
	promises.Check(t, "testdata/api.txt", slices.DeleteFunc(lines, namesNotForUsers.MatchString))
}

// notForUsers lists the packages that are not for users. They can be imported only because Go cannot share an
// internal package between top-level folders.
var notForUsers = []string{
	"actors/engine", "actors/telemetry", "serialization/wirepb",
	"topology/cdc/admin", "topology/cdc/hosting", "topology/cdc/pgtable", "topology/cdc/progress",
	"topology/bucket", "topology/checkpoint", "topology/deadletter", "topology/driver", "topology/expression",
	"topology/ledger", "topology/statedisk", "topology/support/filelock", "topology/support/scratch",
	"topology/support/wait",
}

// namesNotForUsers matches what a public package exports only for the engine or for change data capture.
var namesNotForUsers = regexp.MustCompile(
	`^serialization\.(Codec|CutRow|Dynamic|For|GroupOwner|Key|Migration|MaxTuple|New|SameKey|Shape|Sizer|Slab)|` +
		`^topology/connectors/kafka\.(Assignment|Compacted|Deleted|Gap|NewSource|Offset|PartitionStore|Position|` +
		`Recreated|Source|Truncated)|` +
		`^actors\.Reply\S*\.ReplyAnchor|` +
		`^topology/config\.(MemoryShares|Config\.WithinMemory)|` +
		`^topology/tuple\.(Projection|NewProjection|Slab|Parser\.Project|TimeFormat\.Parsed)|` +
		`^topology/tuple\.Tuple\.(Expanded|Packed|Detach|IsPartial)|` +
		`Options\.(Project|PassPartialTuples|TakesPartialTuples|ReadsInBulk) `)

// publicPackages loads the types of each package that a program can import.
func publicPackages(t *testing.T) (public []*types.Package) {
	folders := goList(t, "{{if ne .Name \"main\"}}{{.ImportPath}}\t{{.Dir}}{{end}}", "./...")
	maps.DeleteFunc(folders, func(path, _ string) bool { return isHidden(path) })
	compiled := goList(t, "{{.ImportPath}}\t{{.Export}}",
		slices.AppendSeq([]string{"-deps", "-export"}, maps.Keys(folders))...)
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[path])
	})
	for path, folder := range folders {
		_, _ = os.ReadDir(folder) // so that go test does not reuse a result once the folder has changed
		p, err := load.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		public = append(public, p)
	}
	return public
}

// goList maps what the format prints before a tab to what it prints after.
func goList(t *testing.T, format string, args ...string) map[string]string {
	list := exec.Command("go", append([]string{"list", "-f", format}, args...)...)
	list.Dir = checkout
	list.Env = append(os.Environ(), "CGO_ENABLED=0")
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	listed := map[string]string{}
	for line := range strings.Lines(string(out)) {
		key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		listed[key] = value
	}
	return listed
}

func isHidden(path string) bool {
	return strings.Contains(path+"/", "/internal/") || strings.Contains(path, "/testdata/")
}

// apiLister collects a line for each part of a package's API that a program may rely on.
type apiLister struct {
	pkg   *types.Package
	lines []string
}

func exported(p *types.Package) []string {
	l := &apiLister{pkg: p}
	for _, name := range p.Scope().Names() {
		if !token.IsExported(name) {
			continue
		}
		switch o := p.Scope().Lookup(name).(type) {
		case *types.Const:
			l.add("%s const %s = %s", name, l.formatType(o.Type()), o.Val().ExactString())
		case *types.Var:
			l.add("%s var %s", name, l.formatType(o.Type()))
		case *types.Func:
			l.add("%s func%s%s", name, l.typeParameters(o.Signature().TypeParams()), l.signature(o.Signature()))
		case *types.TypeName:
			l.addType(name, o.Type())
		}
	}
	return l.lines
}

func (l *apiLister) add(format string, args ...any) {
	l.lines = append(l.lines, strings.TrimPrefix(l.pkg.Path(), modulePrefix)+"."+fmt.Sprintf(format, args...))
}

func (l *apiLister) addType(name string, t types.Type) {
	named, ok := types.Unalias(t).(*types.Named)
	// A generic alias is listed like the type that it has replaced, whose fields are promised under its name.
	alias, isAlias := t.(*types.Alias)
	if !ok || isAlias && alias.TypeParams().Len() == 0 && !isHidden(named.Obj().Pkg().Path()) {
		l.add("%s type = %s", name, l.formatType(types.Unalias(t)))
		return
	}
	declared := name + " type" + l.typeParameters(named.TypeParams())
	if s, ok := named.Underlying().(*types.Struct); ok {
		l.add("%s struct", declared)
		l.addFields(name, s)
	} else { // an interface takes one line, since adding a method breaks the types that implement it
		l.add("%s %s", declared, l.formatType(named.Underlying()))
	}
	if strings.HasSuffix(l.pkg.Name(), "pb") { // generated from the fields
		return
	}
	ofValue := types.NewMethodSet(named)
	for m := range types.NewMethodSet(types.NewPointer(named)).Methods() {
		receiver := "pointer method"
		if ofValue.Lookup(nil, m.Obj().Name()) != nil {
			receiver = "method"
		}
		if m.Obj().Exported() {
			l.add("%s.%s %s%s", name, m.Obj().Name(), receiver, l.signature(m.Type().(*types.Signature)))
		}
	}
}

func (l *apiLister) addFields(owner string, s *types.Struct) {
	for i := range s.NumFields() {
		f := s.Field(i)
		if inner, ok := f.Type().Underlying().(*types.Struct); ok && f.Embedded() && !f.Exported() {
			l.addFields(owner, inner)
		}
		if !f.Exported() {
			continue
		}
		keys := ""
		for _, format := range []string{"json", "yaml", "protobuf"} {
			if key := reflect.StructTag(s.Tag(i)).Get(format); key != "" {
				keys += fmt.Sprintf(" %s:%s", format, key)
			}
		}
		l.add("%s.%s field %s%s", owner, f.Name(), l.formatType(f.Type()), keys)
	}
}

// formatType formats a type. It leaves out the names of parameters, which may change.
func (l *apiLister) formatType(t types.Type) string {
	switch t := t.(type) {
	case *types.Signature:
		return "func" + l.signature(t)
	case *types.Interface:
		if t.NumMethods() > 0 {
			return l.methods(t)
		}
	}
	return types.TypeString(t, func(p *types.Package) string {
		if p == l.pkg {
			return ""
		}
		return p.Name()
	})
}

func (l *apiLister) methods(t *types.Interface) string {
	var methods []string
	for m := range t.Methods() {
		if m.Exported() {
			methods = append(methods, m.Name()+l.signature(m.Signature()))
		} else if !slices.Contains(methods, "unexported") {
			methods = append(methods, "unexported")
		}
	}
	return "interface{" + strings.Join(methods, "; ") + "}"
}

func (l *apiLister) signature(s *types.Signature) string {
	spellAll := func(list *types.Tuple) (all []string) {
		for v := range list.Variables() {
			all = append(all, l.formatType(v.Type()))
		}
		return all
	}
	parameters, results := spellAll(s.Params()), spellAll(s.Results())
	if last := len(parameters) - 1; s.Variadic() {
		parameters[last] = "..." + strings.TrimPrefix(parameters[last], "[]")
	}
	if len(results) > 1 {
		return fmt.Sprintf("(%s) (%s)", strings.Join(parameters, ", "), strings.Join(results, ", "))
	}
	return strings.TrimSpace(fmt.Sprintf("(%s) %s", strings.Join(parameters, ", "), strings.Join(results, "")))
}

func (l *apiLister) typeParameters(list *types.TypeParamList) string {
	var all []string
	for p := range list.TypeParams() {
		all = append(all, p.Obj().Name()+" "+l.formatType(p.Constraint()))
	}
	if all == nil {
		return ""
	}
	return "[" + strings.Join(all, ", ") + "]"
}
