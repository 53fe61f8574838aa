package pgsource

import (
	"bytes"
	"fmt"
	"reflect"
	"testing"
	"unicode/utf8"
)

// Lakes have identities in their keys. The digest here is PostgreSQL's, from the expression of identitySQL.
func TestTheIdentityOfARowNeverChanges(t *testing.T) {
	fields := []field{{name: "n", at: 0}, {name: "added", at: 1}, {name: "v", at: 2}}
	row := []cell{{present, []byte("7")}, {kind: null}, {present, []byte(`it's \`)}}
	if got := identityOf(fields, row).String(); got != "7b5108f116b65cb6943dd8ce542ea7f1" {
		t.Fatalf("it is now %s", got)
	}
}

func TestASpoolReturnsItsChangesFromFileAndMemory(t *testing.T) {
	layouts := []*layout{
		{table: new(table), fields: []field{{at: 0}}},
		{table: new(table), fields: []field{{at: 0}, {at: 2}}},
	}
	changeOf := func(i int) change {
		row := []cell{{present, fmt.Appendf(nil, "%0*d", i, i)}, {}, {}}
		if i >= 500 {
			row[2] = cell{null, []byte{}}
		}
		c := change{op: 'c', after: row, commit: lsn(i), at: lsn(i + 1), millis: int64(i + 2), xid: uint32(i + 3)}
		if i%3 == 0 {
			c.op, c.before, c.after = 'd', row, nil
		}
		return c
	}
	s := new(spool)
	defer s.close()
	for i := range 1000 {
		if err := s.add(layouts[i/500], changeOf(i), identity{byte(i)}); err != nil {
			t.Fatal(err)
		}
	}
	seen := 0
	err := s.each(func(entry spooled, l *layout, c change) error {
		if l != layouts[seen/500] || entry.id != (identity{byte(seen)}) || !reflect.DeepEqual(c, changeOf(seen)) {
			return fmt.Errorf("change %d is %+v", seen, c)
		}
		seen++
		return nil
	})
	if err != nil || seen != 1000 || s.fileBytes == 0 || len(s.tail) == 0 {
		t.Fatalf("%d changes came from %d bytes of a file and %d of memory: %v", seen, s.fileBytes, len(s.tail), err)
	}
}

func TestAViewSeesTransactionsAcrossAWraparound(t *testing.T) {
	view := transactionView{horizon: 1<<32 + 10, running: []int64{1<<32 - 5, 1<<32 + 7}}
	for xid, want := range map[uint32]bool{1<<32 - 6: true, 1<<32 - 5: false, 6: true, 7: false, 9: true, 10: false} {
		if view.sees(xid) != want {
			t.Errorf("sees(%d) is not %v", xid, want)
		}
	}
}

// FuzzCharset holds that any bytes become UTF-8, and that those which are accepted can be had back.
func FuzzCharset(f *testing.F) {
	c := &charset{encoding: "EUC_JP", toUTF8: map[string]string{}, fromUTF8: map[string]string{}}
	c.add("\xa4\xa2", "あ")
	c.add("\xa4\xab", "か")
	c.add("\xa4\xf7", "か\u309a")
	c.add("\x8f\xb0\xa1", "丂")
	f.Add([]byte("a\xa4\xab\xa4\xf7\x8f\xb0\xa1"))
	f.Add([]byte("\xa4\xa2\x8f\xb0"))
	f.Fuzz(func(t *testing.T, text []byte) {
		decoded, ok := c.decode(text)
		if !utf8.Valid(decoded) || ok != bytes.Equal(c.encode(string(decoded)), text) {
			t.Fatalf("%q became %q, %v", text, decoded, ok)
		}
	})
}
