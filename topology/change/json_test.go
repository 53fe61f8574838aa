package change_test

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/gale-stream/gale/topology/change"
)

func wantJSON[T any](t *testing.T, row change.Row[T], want string) {
	t.Helper()
	got, err := json.Marshal(row)
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v, want %s", got, err, want)
	}
	var back change.Row[T]
	if err := json.Unmarshal(got, &back); err != nil || !reflect.DeepEqual(back, row) {
		t.Errorf("%s is read as %v, %v", got, back, err)
	}
}

func TestARowIsWrittenAsATupleIs(t *testing.T) {
	type account struct{ ID int }
	wantJSON(t, change.Row[account]{Kind: change.Delete, Value: account{7}}, `{"ID":7,"_op":"delete"}`)
	wantJSON(t, change.Row[account]{Kind: change.Retract}, `{"ID":0,"_op":"retract"}`)
	wantJSON(t, change.Row[struct{}]{}, `{"_op":"insert"}`)
	wantJSON(t, change.Row[int]{Kind: change.Update, Value: 7}, `{"value":7,"_op":"update"}`)
	wantJSON(t, change.Row[map[string]int]{Value: map[string]int{"value": 7}}, `{"value":7,"_op":"insert"}`)
	for _, text := range []string{`{"_op":"upsert"}`, `{"ID":"x"}`, `[]`} {
		if err := json.Unmarshal([]byte(text), new(change.Row[account])); err == nil {
			t.Errorf("%s is accepted", text)
		}
	}
}
