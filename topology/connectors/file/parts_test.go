package file_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/connectors/file"
	"github.com/gale-stream/gale/topology/tuple"
)

func (d *commitDriver) sealPart(c *file.Committer, checkpoint uint64, part int, value any) topology.Staged {
	must(d.T, c.Stage(tuple.Of("v", value)))
	data, err := c.SealPart()
	must(d.T, err)
	return topology.Staged{StateID: "state", Checkpoint: checkpoint, Part: part, Data: data}
}

func TestEachPartIsWrittenOnceEvenIfPartsAreAlike(t *testing.T) {
	d := newCommitDriver(t, "out.csv")
	c := d.open()
	first, second, third := d.sealPart(c, 1, 0, 1), d.sealPart(c, 1, 1, 1), d.sealPart(c, 1, 2, 2)
	next := d.sealPart(c, 2, 0, 3)
	d.publish(first, second)
	d.publish(first, second, third, first, third, next, second)
	d.has("v\n1\n1\n2\n3\n")
}

// inBlob gives a part a file, as a state folder does.
func (d *commitDriver) inBlob(s topology.Staged) topology.Staged {
	s.File = filepath.Join(d.TempDir(), "blob")
	must(d.T, os.WriteFile(s.File, s.Data, 0o600))
	return s
}

func TestATornPartIsCompletedFromItsLinkAfterItsStateIsDeleted(t *testing.T) {
	const rows = "\"two\nlines\"\n"
	for written, want := range map[string]string{"": rows, rows[:6]: rows, rows: rows, "theirs\n": "theirs\n" + rows} {
		d := newCommitDriver(t, "out.csv")
		c, folder := d.open(), filepath.Join(d.dir, ".out.csv.gale")
		torn := d.inBlob(d.sealPart(c, 1, 0, "two\nlines"))
		next := d.inBlob(d.sealPart(c, 1, 0, 4))
		next.StateID = "another"
		d.tear(c, torn, written)
		journal := contents(filepath.Join(folder, "journal"))
		if strings.Contains(journal, "lines") || !strings.HasPrefix(journal, `{"version":2`) {
			t.Errorf("the journal of a linked part is %q", journal)
		}

		must(t, os.Remove(torn.File))
		d.publish(next, torn, next)
		d.has("v\n" + want + "4\n")
		journal = contents(filepath.Join(folder, "journal"))
		if contents(filepath.Join(folder, "pending")) != "" || !strings.HasPrefix(journal, `{"version":1`) {
			t.Errorf("the link is left, or the idle journal is %q", journal)
		}
	}
}

func TestAPartThatCannotBeLinkedIsCopied(t *testing.T) {
	d := newCommitDriver(t, "out.csv")
	c := d.open()
	s := d.sealPart(c, 1, 0, 11)
	s.File = filepath.Join(d.dir, "missing")
	d.tear(c, s, "1")
	d.open()
	d.has("v\n11\n")
}

func TestALinkedPartGetsItsHeaderInANewFile(t *testing.T) {
	d := newCommitDriver(t, "out.csv")
	c := d.open()
	s := d.inBlob(d.sealPart(c, 1, 0, 11))
	must(t, os.Truncate(d.path, 0))
	d.tear(c, s, "v")
	d.open()
	d.has("v\n11\n")
}

func TestAJournalWithoutItsLinkIsDamaged(t *testing.T) {
	d := newCommitDriver(t, "out.csv")
	c := d.open()
	s := d.inBlob(d.sealPart(c, 1, 0, 11))
	d.tear(c, s, "")
	must(t, os.Remove(filepath.Join(d.dir, ".out.csv.gale", "pending")))
	fails(t, c.Publish(t.Context(), s), "journal is damaged")
}

func TestALaterCopyOfTheStateAfterAnOlderOneRepeatsNothing(t *testing.T) {
	d := newCommitDriver(t, "out.csv")
	later := d.seal(d.open(), 9, 0, 1)
	d.publish(later)
	d.publish(d.seal(d.open(), 5, 0, 2))
	d.publish(later)
	d.publish(d.seal(d.open(), 10, 0, 3))
	d.has("v\n1\n2\n3\n")
}

func TestRotatedOutputIsNotRepeatedWithoutItsJournal(t *testing.T) {
	d := newCommitDriver(t, "out.csv")
	s, journal := d.seal(d.open(), 1, 0, 1), filepath.Join(d.dir, ".out.csv.gale")
	d.publish(s)
	must(t, os.Rename(d.path, d.path+".1"))
	must(t, os.RemoveAll(journal))
	d.publish(s)
	d.has("")

	// Once the old file has gone as well, only the store's receipt can tell.
	must(t, os.Remove(d.path+".1"))
	must(t, os.RemoveAll(journal))
	s.Published = true
	d.publish(s)
	d.has("")
}
