package file

import (
	"os"

	"github.com/gale-stream/gale/topology/connectors/internal/records"
)

const (
	positionsVersion = 1
	// checkedWhole is the most of a file that has only grown which is compared in full.
	checkedWhole = 1 << 20
)

// positions is a task's state.
type positions struct {
	Version int
	Files   []place
}

// place is how far a file has been read.
type place struct {
	// Name is the last under which the file matched, and Origin the first, which gives its format and its positions.
	Name, Origin string
	// Repeat counts the files that had its Origin before it.
	Repeat    int
	Partition string

	// These are the file's when it was last looked at.
	Inode                uint64
	Born, Size, Modified int64

	// Read covers all before the mark, and a block or so more.
	Read fingerprint
	// Hole is the run of zeros at the top, after which the mark's offsets count.
	Hole int64
	Mark records.Mark
	// Whole says that there is no record between the mark and Read.Size.
	Whole bool

	// CaughtUp says that a follower has read all that it could of Size, and Failed that an error stopped it.
	CaughtUp, Failed bool
	// Missing says that the file was searched for in vain. The place is kept in case it returns.
	Missing bool
	// Retired says that the file was finished and no longer matches.
	// The place is kept so that neither the file nor its gzipped copy is taken for a new one.
	Retired bool
	// RotatedInto names the folder inside its own in which the file was found, if any.
	RotatedInto string
}

// isOf goes by the inode, and not the device, whose number may change when it is mounted again.
func (p *place) isOf(m match) bool { return p.Inode == identify(m.info).inode && p.Born == m.born() }

// isUnchanged reports whether the file is as it was when it was last looked at.
func (p *place) isUnchanged(m match) bool {
	return p.Inode == identify(m.info).inode && p.Size == m.info.Size() && p.Modified == m.info.ModTime().UnixNano()
}

// fits reports whether a file has what was read. One that was only appended to is not read through for that.
func (p *place) fits(file *os.File, m match) (bool, error) {
	appended := m.info.Size() > p.Size && p.Read.Size > checkedWhole
	return p.Read.fits(file, !p.isOf(m) || !p.isUnchanged(m) && !appended)
}

func (p *place) isGzip() bool { return p.Mark.Dialect != nil && p.Mark.Dialect.Gzip }

// offset is the number of bytes that need not be read again.
func (p *place) offset() int64 { return p.Hole + p.Mark.Offset }

// hasUnread reports whether the file was seen to have records after the mark.
// A file that could not be decoded does not count, since replacing it is the remedy for its error.
func (p *place) hasUnread() bool { return !p.CaughtUp && !p.Whole && !p.Failed && p.offset() < p.Size }
