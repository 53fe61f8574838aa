package tuple

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unsafe"
	"weak"
)

func checkWrittenLikeWholeTuple(t *testing.T, p *Parser, text string) (wasCopied bool) {
	t.Helper()
	partial, err := p.Object([]byte(text))
	whole, wantErr := new(Parser).anyObject([]byte(text))
	if fmt.Sprint(err) != fmt.Sprint(wantErr) {
		t.Fatalf("%q gives %v, want %v", text, err, wantErr)
	}
	for _, form := range []Tuple{partial, partial.Packed()} {
		got, _ := form.AppendJSON(nil)
		want, _ := whole.AppendJSON(nil)
		if string(got) != string(want) {
			t.Fatalf("%q is written as %s, want %s", text, got, want)
		}
	}
	return partial.IsPartial() && partial.undecoded().isCanonical
}

func TestARecordIsCopiedOnlyIfItWouldBeWrittenTheSame(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 5))
	var p Parser
	p.Project(NewProjection([]string{"b"}))
	copied := 0
	for range 20_000 {
		number := pick(r, "", "-") + pick(r, "0", "7", "123456789012") +
			pick(r, "", ".5", ".0", ".250", ".000001", ".0000001", ".00001", ".1234567890123", "e2")
		for _, text := range []string{randomObject(r), damage(r, `{"a":`+number+`,"b":`+number+"}", "0-. ")} {
			if checkWrittenLikeWholeTuple(t, &p, text) {
				copied++
			}
		}
	}
	if copied < 3000 {
		t.Errorf("only %d records were copied", copied)
	}
}

func TestATimeThatIsParsedWithItsRecordIsTheOneThatWouldBeRead(t *testing.T) {
	var p Parser
	p.Project(NewProjection([]string{"t", "other"}).WithTime("t"))
	inTokyo, _ := NewTimeFormat("", "Asia/Tokyo")
	dayFirst, _ := NewTimeFormat("%Y-%d-%mT%H:%M:%SZ", "")
	for text, isParsed := range map[string]bool{
		"2024-01-02T09:30:00Z": true, "2099-12-31T23:59:59.123456789Z": true, "2024-01-02T09:30:00": false,
		"2024-02-30T09:30:00Z": false, "9999-01-02T09:30:00Z": false, "2024-01-02T09:30:00+01:00": false,
	} {
		record, _ := p.Object([]byte(`{"t":"` + text + `","other":"2001-01-01T00:00:00Z"}`))
		want, _ := inTokyo.Read(text)
		if got, ok := inTokyo.Parsed(record, "t"); ok != isParsed || ok && got != want {
			t.Errorf("%s is parsed as %v, %v", text, got, ok)
		}
		changed := slices.Clone(record)
		changed[1].Value = "2002-01-01T00:00:00Z"
		_, ofChanged := inTokyo.Parsed(changed, "t")
		_, ofOther := inTokyo.Parsed(record, "other")
		_, withPattern := dayFirst.Parsed(record, "t")
		if ofChanged || ofOther || withPattern {
			t.Errorf("%s counts for a changed tuple (%v), another field (%v) or a pattern (%v)",
				text, ofChanged, ofOther, withPattern)
		}
	}
}

func FuzzPartialTuples(f *testing.F) {
	f.Add(`{"a":1,"b":"x"}`, `{"a":1.5,"b":"é", "c":[null]}`)
	f.Fuzz(func(t *testing.T, first, second string) {
		var p Parser
		p.Project(NewProjection([]string{"b"}))
		checkWrittenLikeWholeTuple(t, &p, first)
		checkWrittenLikeWholeTuple(t, &p, second)
	})
}

func TestLaterRecordsDoNotChangeEarlierOnes(t *testing.T) {
	r := rand.New(rand.NewPCG(6, 6))
	var p Parser
	p.Project(NewProjection([]string{"a", "c"}))
	var got, want []Tuple
	for range 5000 {
		data := []byte(randomObject(r))
		if partial, err := p.Object(data); err == nil {
			whole, _ := new(Parser).anyObject(data)
			got = append(got, append(partial, Field{"added", true}))
			want = append(want, append(whole, Field{"added", true}))
		}
		clear(data)
	}
	for i := range got {
		if !reflect.DeepEqual(got[i].Expanded(), want[i]) {
			t.Fatalf("record %d is %v, want %v", i, got[i], want[i])
		}
	}
}

// slabPointers returns weak pointers to all the memory of a slab.
func slabPointers(s *Slab) (pointers []weak.Pointer[byte]) {
	for _, first := range []unsafe.Pointer{
		unsafe.Pointer(&s.text[0]), unsafe.Pointer(&s.records[0]), unsafe.Pointer(&s.fields[0]),
		unsafe.Pointer(&s.strings[0]), unsafe.Pointer(&s.integers[0]),
	} {
		pointers = append(pointers, weak.Make((*byte)(first)))
	}
	return pointers
}

func TestWhatABoltKeepsDoesNotKeepTheSlabAlive(t *testing.T) {
	data := []byte(`{"n":123456,"s":"some text","rest":"` + strings.Repeat("x", 200) + `"}`)
	for name, keep := range map[string]func(Tuple) Tuple{
		"expanded":             Tuple.Expanded,
		"packed":               Tuple.Packed,
		"changed, then packed": func(t Tuple) Tuple { return t.With("copy", t.Get("n")).Packed() },
		"detached": func(t Tuple) Tuple {
			values := Tuple{{"n", t.Get("n")}, {"list", []any{map[string]any{t.Get("s").(string): t.Get("s")}}}}
			values.Detach()
			return values
		},
		"derived, then packed": func(t Tuple) Tuple { return new(Slab).Derive(t, t[1:]).Packed() },
		"a later record":       nil,
	} {
		var p Parser
		p.Project(NewProjection([]string{"n", "s"}))
		var record Tuple
		parse := func(count int) {
			for range count {
				record, _ = p.Object(data)
			}
		}
		parse(slabRecords + 10)
		pointers := slabPointers(&p.slab)
		var kept Tuple
		if keep != nil {
			kept = keep(record)
		}
		parse(slabRecords)

		runtime.GC()
		for i, pointer := range pointers {
			if pointer.Value() != nil {
				t.Errorf("%s: part %d of the slab is alive", name, i)
			}
		}
		runtime.KeepAlive([]any{kept, record, &p})
	}
}

func TestATupleDerivedFromALongRecordCountsIt(t *testing.T) {
	data := []byte(`{"id":"k1","rest":"` + strings.Repeat("x", 50_000) + `"}`)
	var p Parser
	p.Project(NewProjection([]string{"id"}))
	record, err := p.Object(data)
	if err != nil {
		t.Fatal(err)
	}
	var slab Slab
	for range 2 { // The second time, it is derived from a derived tuple.
		record = slab.Derive(record, Tuple{{"id", record.Get("id")}})
		if size := record.Footprint(); size < len(data) {
			t.Errorf("the footprint is %d, and the tuple keeps %d bytes alive", size, len(data))
		}
		if got, want := record.Expanded(), Of("id", "k1"); !reflect.DeepEqual(got, want) || record.Get("rest") != nil {
			t.Errorf("the tuple is %v, want %v", got, want)
		}
	}
}
