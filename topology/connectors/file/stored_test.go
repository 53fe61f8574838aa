package file

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// The tests of package keyed resume from stored positions, staged output and an idle journal. These cover the rest.

func loadedJournal(t *testing.T, text string) (*journal, error) {
	j := &journal{folder: t.TempDir()}
	if err := os.WriteFile(j.path(), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return j, j.load()
}

func TestAJournalOfVersion1HasItsUnfinishedAppend(t *testing.T) {
	j, err := loadedJournal(t,
		`{"version":1,"id":"J","writers":[{"state":"S","component":"out","checkpoint":2,"tasks":[3,4],"step":5}],`+
			`"steps":6,"pending":{"inode":7,"offset":8,"header":"n\n","lead":2},`+
			`"end":{"inode":9,"offset":10}}`+"\nn\n1\n")
	if err != nil {
		t.Fatal(err)
	}
	p := j.Pending
	got := fmt.Sprintf("%s %v %d %v; %d %d %q %d %q",
		j.ID, j.Writers, j.Steps, j.End, p.Inode, p.Offset, p.Header, p.Lead, p.data)
	if got != `J [{S out {2 [3 4] map[] 5} []}] 6 {9 10}; 7 8 "n\n" 2 "n\n1\n"` {
		t.Error(got)
	}
}

func TestAJournalOfALaterVersionIsRefused(t *testing.T) {
	_, err := loadedJournal(t, `{"version":99}`)
	if !strings.Contains(fmt.Sprint(err), "of version 99, and this program reads versions 1 and 2") {
		t.Errorf("got %v", err)
	}
}
