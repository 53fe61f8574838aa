package tuple_test

import (
	"testing"

	"github.com/gale-stream/gale/topology/tuple"
)

func TestNestedFields(t *testing.T) {
	const text = `{"m":{"a.b":{"c":3},"t":1,"u":2},"m.u":"own","none":null,"n":5}`
	record, err := new(tuple.Parser).Object([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]any{"m.t": int64(1), "m.u": "own", "m.a.b.c": int64(3), "none.x.y": nil} {
		if got, ok := record.Lookup(name); !ok || got != want {
			t.Errorf("%s is %v, %v", name, got, ok)
		}
	}
	for _, name := range []string{"m.x", "n.x", "m.", ".", "m.t.x", "x.t"} {
		if got, ok := record.Lookup(name); ok {
			t.Errorf("%s is %v", name, got)
		}
	}
	if got := record.Lift("m.t", "m.u", "m.x").Without("m.a.b.c").Without("n").String(); got !=
		`{"m":{"a.b":{},"t":1,"u":2},"m.u":"own","none":null,"m.t":1}` {
		t.Error(got)
	}
	if got := record.Replace("m.a.b.c", 0).Replace("m.u", 0).Replace("m.x", 0).Replace("none.x", 0).String(); got !=
		`{"m":{"a.b":{"c":0},"t":1,"u":2},"m.u":0,"none":null,"n":5}` {
		t.Error(got)
	}
	if record.String() != text {
		t.Errorf("the tuple was changed to %v", record)
	}
}
