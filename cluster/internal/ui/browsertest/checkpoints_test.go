package browsertest

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestCheckpointsAndWatermarks(t *testing.T) {
	t.Parallel()
	b, c := newBrowser(t), newCluster(t)
	check(t, os.WriteFile(filepath.Join(c.Dir, "sales.yaml"), []byte(hourlySales), 0o600))
	check(t, os.WriteFile(filepath.Join(c.Dir, "sales.jsonl"), []byte(salesWithALateOne), 0o600))
	_, address := openRun(b, c, "run", "sales.yaml", "--state", "kept")
	b.click(".tabs a[href$=checkpoints]")
	b.sees(".stats", "Last checkpoint", "s ago", "Rollbacks")
	b.sees("[aria-label=Checkpoints]", "kept")
	b.sees("[aria-label=State] tr", "hourly")
	// The latest record is of 01:03:00, and the spout allows a lag of one second.
	b.sees("[aria-label=Watermarks] tr", "sales", "2026-01-01T01:02:59Z")
	b.sees("[aria-label=Watermarks] tr", "hourly", "2026-01-01T01:02:59Z")
	b.sees(".event-time", "hourly waits for", "sales.jsonl")
	b.onPhone(b.expectFit)
	b.expectCleanConsole("http://" + address)
}

const countsOnDisk = `
name: visits
config: {topology.state.cached.keys: 10}
spouts: [{id: visits, type: file, with: {paths: [visits.jsonl], follow: true}}]
bolts:
  - {id: pages, type: count, parallelism: 1, with: {by: [page]}}
  - {id: out, type: file, with: {path: /dev/null, format: jsonl}}
streams: [{from: visits, to: pages}, {from: pages, to: out}]
`

func TestStateOnDiskShowsItsSizesAndItsCache(t *testing.T) {
	t.Parallel()
	b, c := newBrowser(t), newCluster(t)
	var visits []byte
	for i := range 900 {
		visits = fmt.Appendf(visits, "{\"page\":%d}\n", i/3)
	}
	check(t, os.WriteFile(filepath.Join(c.Dir, "visits.yaml"), []byte(countsOnDisk), 0o600))
	check(t, os.WriteFile(filepath.Join(c.Dir, "visits.jsonl"), visits, 0o600))
	_, address := openRun(b, c, "run", "visits.yaml")
	b.sees(".stats + .stats", "Keys in state", "300", "KiB on disk")
	b.click(".tabs a[href$=checkpoints]")
	b.sees("[aria-label=State] tr", "In memory", "On disk", "Cache hits")
	b.expect(`/^pages\|300\|.+KiB\|.+B\|.+KiB\|[1-9]\d%\|/.test(
		[...document.querySelectorAll('[aria-label=State] tbody td')].map((cell) => cell.textContent).join('|'))`)
	b.onPhone(b.expectFit)
	b.expectCleanConsole("http://" + address)
}
