package statedisk

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/gale-stream/gale/serialization"
	"github.com/gale-stream/gale/serialization/wirepb"
	"github.com/gale-stream/gale/topology/config"
)

func TestAFilterRulesOutAbsentKeysAndNoOthers(t *testing.T) {
	settings := config.Defaults()
	folder := NewFolder(t.Context(), "", &settings)
	defer folder.Close()
	s, _, err := folder.Open(t.Context(), Spec{Groups: AllGroups, OnFailure: func(err error) { t.Error(err) }}, nil)
	if err != nil {
		t.Fatal(err)
	}
	record := func(n int) *Record {
		return &Record{Group: n % serialization.KeyGroups, Key: fmt.Append(nil, n), Due: Never}
	}
	has := func(n int) bool {
		_, found, err := s.Get(record(n).Group, record(n).Key)
		if err != nil {
			t.Fatal(err)
		}
		return found
	}

	// The filter is built and then outgrown, and each time keys are added during the scan.
	const keys, keysPerCheckpoint = 90_000, 10_000
	var firstFilter *keyFilter
	for n := range keys {
		if has(n) {
			t.Fatalf("key %d is there before it is added", n)
		}
		s.Set(record(n), Never)
		if n%keysPerCheckpoint == keysPerCheckpoint/2 {
			s.Freeze(n)
			s.Snapshot()
		}
		if n%keysPerCheckpoint == 0 && s.built != nil {
			<-s.built
		}
		if firstFilter == nil {
			firstFilter = s.filter
		}
	}
	ruledOut := 0
	for n := range keys {
		if !has(n) {
			t.Fatalf("key %d is missing", n)
		}
		if r := record(keys + n); s.rulesOut(appendKey(nil, r.Group, r.Key)) {
			ruledOut++
		}
	}
	if s.filter == firstFilter || ruledOut < keys*9/10 {
		t.Errorf("the filter was not renewed, or rules out only %d of %d absent keys", ruledOut, keys)
	}
}

func TestATasksGroupsAreThoseThatItOwns(t *testing.T) {
	for _, tasks := range []int{1, 3, 7, 1000, 1024, 1500} {
		for group := range serialization.KeyGroups {
			owner := serialization.GroupOwner(group, tasks)
			if !GroupsOf(owner, tasks).has(group) || GroupsOf(owner+1, tasks).has(group) {
				t.Fatalf("of %d tasks, %d has %v and owns %d", tasks, owner, GroupsOf(owner, tasks), group)
			}
		}
	}
}

func TestAShareCannotNameAFileOutsideItsFolder(t *testing.T) {
	files := []*wirepb.DatabaseFile{{Name: "../000001.sst"}}
	share := &wirepb.Share{Databases: []*wirepb.Database{{Keys: []uint64{1}, Files: files}}}
	if _, err := sourcesOf([]*wirepb.Share{share}, AllGroups); err == nil {
		t.Error("the name is accepted")
	}
}

func FuzzRecord(f *testing.F) {
	r := &Record{Group: 7, Key: []byte("key"), Value: []byte("value"), Expires: 1 << 40, Due: -5}
	f.Add(appendKey(nil, r.Group, r.Key), appendValue(nil, r))
	f.Add(appendTimerKey(nil, r), []byte{hasDue, 0x80})
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if r, err := parseTimerKey(key); err == nil && !bytes.Equal(appendTimerKey(nil, &r)[1:], key[1:]) {
			t.Errorf("the timer %x is read as %+v", key, r)
		}
		r, err := parseRecord(key, value)
		if err != nil {
			return
		}
		again, err := parseRecord(appendKey(nil, r.Group, r.Key), appendValue(nil, &r))
		if err != nil || fmt.Sprint(again) != fmt.Sprint(r) {
			t.Errorf("%+v is stored as %+v: %v", r, again, err)
		}
	})
}
