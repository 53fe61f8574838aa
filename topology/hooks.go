package topology

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/config"
	"github.com/gale-stream/gale/topology/internal/spelling"
	"github.com/gale-stream/gale/topology/state"
)

// The optional methods of components.
type (
	configurer  interface{ Config() []config.Option }
	opener      interface{ Open(*Task) error }
	closer      interface{ Close() error }
	activator   interface{ Activate() }
	deactivator interface{ Deactivate() }
	failer      interface{ Fail(uint64, Failure) }

	sourceDrainer interface{ Drain() }
	ender         interface{ Ends() bool }
	stateful      interface{ State() state.Parts }
	snapshotter   interface{ Snapshot() error }

	acker[ID any]       interface{ Ack(ID) }
	deadLetterer[P any] interface{ DeadLetter(P, Failure) }
	continuer[P any]    interface{ TraceParent(P) (string, string) }
	drainer[T any]      interface{ Drain(*SpoutEmitter[T]) error }
	ticker[T any]       interface{ Tick(*Emitter[T]) error }
	flusher[T any]      interface{ Flush(*Emitter[T]) error }
	finisher[T any]     interface{ Finish(*Emitter[T]) error }
	watermarker[T any]  interface {
		Watermark(time.Time, *Emitter[T]) error
	}
)

func hook[I any]() reflect.Method { return reflect.TypeFor[I]().Method(0) }

func commonHooks(more ...reflect.Method) []reflect.Method {
	return append(more, hook[configurer](), hook[opener](), hook[closer]())
}

func sourceHooks[P any]() []reflect.Method {
	return append(emitterHooks[P](), hook[deadLetterer[P]](), hook[continuer[P]](), hook[sourceDrainer](),
		hook[Partitioned[P]](), reflect.TypeFor[Partitioned[P]]().Method(1))
}

func emitterHooks[ID any]() []reflect.Method {
	return commonHooks(hook[activator](), hook[deactivator](), hook[acker[ID]](), hook[stateful](), hook[snapshotter]())
}

func spoutHooks[T any]() []reflect.Method {
	return append(emitterHooks[uint64](), hook[failer](), hook[drainer[T]]())
}

func boltHooks[T any]() []reflect.Method {
	return commonHooks(hook[ticker[T]](), hook[flusher[T]](), hook[finisher[T]](), hook[watermarker[T]](), hook[stateful](), hook[snapshotter]())
}

func callOpen(instance any, task *Task) error {
	if hook, ok := instance.(opener); ok {
		return hook.Open(task)
	}
	return nil
}

func callClose(instance any) error {
	if hook, ok := instance.(closer); ok {
		return hook.Close()
	}
	return nil
}

func callSnapshot(instance any) error {
	if hook, ok := instance.(snapshotter); ok {
		return hook.Snapshot()
	}
	return nil
}

func callSetActive(instance any, active bool) {
	if hook, ok := instance.(activator); ok && active {
		hook.Activate()
	}
	if hook, ok := instance.(deactivator); ok && !active {
		hook.Deactivate()
	}
}

// inspect reads a component's own settings, and reports methods that were meant
// as hooks but would never be called. It makes an instance, and does not open
// it, only if it needs one: to call Config or State, or to see behind an interface.
func inspect[C any](n *node, newInstance func() C, hooks []reflect.Method) {
	if newInstance == nil {
		n.mistake("its factory is nil")
		return
	}
	t := reflect.TypeFor[C]()
	if t.Kind() == reflect.Interface || t.Implements(reflect.TypeFor[configurer]()) || t.Implements(reflect.TypeFor[stateful]()) {
		instance := any(newInstance())
		if t = reflect.TypeOf(instance); t == nil {
			n.mistake("its factory returns nil")
			return
		}
		if hook, ok := instance.(configurer); ok {
			n.ownOptions = hook.Config()
		}
		n.describeState(instance)
	}
	n.instanceType = t
	reportNearMisses(n, t, hooks)
	reportUnlistedState(n, t)
}

// stormNames maps the names that Storm gives to hooks to Gale's.
var stormNames = map[string]string{"Prepare": "Open", "Cleanup": "Close", "GetComponentConfiguration": "Config"}

func reportNearMisses(n *node, t reflect.Type, hooks []reflect.Method) {
	all := t
	if t.Kind() != reflect.Pointer {
		all = reflect.PointerTo(t)
	}
	names := make([]string, len(hooks))
	for i, h := range hooks {
		names[i] = h.Name
	}
	for m := range all.Methods() {
		got := reflect.Zero(all).Method(m.Index).Type()
		meant, edits := spelling.Nearest(m.Name, names)
		if renamed, ok := stormNames[m.Name]; ok {
			meant, edits = renamed, 1
		}
		want := hooks[slices.Index(names, meant)].Type
		_, hasMeant := t.MethodByName(meant)
		switch exact := m.Name == meant; {
		case exact && got != want:
			n.mistake("%s has %s, which is never called; it must be %s", t, signature(m.Name, got), signature(meant, want))
		case exact && !hasMeant:
			n.mistake("%s is a method of %s, but the factory returns %s, so it is never called", m.Name, all, t)
		case !exact && got == want && !hasMeant && edits <= min(2, len(meant)/2):
			n.mistake("%s has %s, which is never called; did you mean %s?", t, signature(m.Name, got), meant)
		case !exact && isForeignHook(m.Name):
			n.mistake("%s has %s, which is never called on this kind of component", t, signature(m.Name, got))
		}
	}
}

// isForeignHook recognises a hook of another kind of component, such as Tick on a spout.
func isForeignHook(name string) bool {
	return slices.ContainsFunc(slices.Concat(spoutHooks[None](), boltHooks[None]()), func(h reflect.Method) bool { return h.Name == name })
}

var importPath = regexp.MustCompile(`[\w.~-]+/`)

func signature(name string, method reflect.Type) string {
	return name + importPath.ReplaceAllString(strings.TrimPrefix(method.String(), "func"), "")
}
