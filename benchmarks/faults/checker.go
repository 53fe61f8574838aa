package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"strconv"
	"time"
)

// The checker uses nothing of Gale's. It reads the files that the sinks wrote, and the notes of the at-least-once source.

// sequence is the numbers from zero that have been seen.
type sequence struct {
	// All below next have, and so have those in ahead.
	next    int64
	ahead   map[int64]bool
	repeats int64
	// skipped are those below next that were given up as lost.
	skipped int64
}

func (s *sequence) see(n int64) (isNew bool) {
	if n < s.next || s.ahead[n] {
		s.repeats++
		return false
	}
	if s.ahead == nil {
		s.ahead = map[int64]bool{}
	}
	s.ahead[n] = true
	s.giveUpBelow(0)
	return true
}

func (s *sequence) giveUpBelow(limit int64) {
	for ; s.ahead[s.next] || s.next < limit; s.next++ {
		if !s.ahead[s.next] {
			s.skipped++
		}
		delete(s.ahead, s.next)
	}
}

func (s *sequence) end() int64 {
	end := s.next
	for n := range s.ahead {
		end = max(end, n+1)
	}
	return end
}

// checker follows the output and the dead letters of both topologies. Each record must be in one or the other.
type checker struct {
	load
	read          map[string]int64
	sunk, counted [partitions]sequence
	counts        [keys]sequence
	// garbled counts the lines of the exactly-once output that are no record.
	garbled int64
	// good counts the good records in each topology's output, each once.
	good map[string]int64
	letterCounts
}

// letterCounts says what has become of bad records, in both topologies together.
type letterCounts struct {
	// BadLetters counts the bad records that are dead letters, as they should be.
	BadLetters int64 `json:"bad_letters"`
	// GoodLetters counts the dead letters of good records, and BadInOutput the bad records that a sink has written.
	GoodLetters int64 `json:"good_letters"`
	BadInOutput int64 `json:"bad_in_output"`
}

func newChecker(l load) *checker {
	return &checker{load: l, read: map[string]int64{}, good: map[string]int64{}}
}

// follow reads what is new. A record is lost once its source has noted an ack and no sink has it, so the notes are read first.
func (c *checker) follow() (err error) {
	var acked [partitions]int64
	for p := range acked {
		acked[p], _ = lastNumber(c.path(ackedPrefix, p))
	}
	for task := 0; task < 3 && err == nil; task++ {
		err = c.lines(c.path(sunkPrefix, task), c.takeSunk)
	}
	if err == nil {
		err = c.lines(c.path(sunkLettersPrefix, 0), c.takeSunkLetter)
	}
	if err != nil {
		return err
	}
	for p := range acked {
		c.sunk[p].giveUpBelow(acked[p])
	}
	if err := c.lines(c.path(countedFile), c.takeCounted); err != nil {
		return err
	}
	return c.lines(c.path(countedLettersFile), c.takeCountedLetter)
}

// lines stops at a hole, which a task leaves that publishes before its neighbour.
func (c *checker) lines(path string, take func([]byte)) error {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	for buf := make([]byte, 256<<10); ; {
		size, err := file.ReadAt(buf, c.read[path])
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		text, _, _ := bytes.Cut(buf[:size], []byte{0})
		if text = text[:bytes.LastIndexByte(text, '\n')+1]; len(text) == 0 {
			return nil
		}
		c.read[path] += int64(len(text))
		for line := range bytes.Lines(text) {
			take(bytes.TrimSpace(line))
		}
	}
}

// numbers returns nil unless each is from zero to below its limit.
func numbers(line []byte, limits ...int64) (found []int64) {
	for field := range bytes.SplitSeq(line, []byte(",")) {
		n, err := strconv.ParseInt(string(field), 10, 64)
		if err != nil || len(found) == len(limits) || n < 0 || n >= limits[len(found)] {
			return nil
		}
		found = append(found, n)
	}
	if len(found) < len(limits) {
		return nil
	}
	return found
}

// sunkRecord returns the partition and the offset, or nil for a line that was cut short.
func sunkRecord(line []byte) []int64 {
	line, whole := bytes.CutSuffix(line, []byte("."))
	if !whole {
		return nil
	}
	return numbers(line, partitions, math.MaxInt64)
}

func (c *checker) takeSunk(line []byte) {
	if n := sunkRecord(line); n != nil {
		c.seeOutput(atLeastOnce, &c.sunk[n[0]], n[1])
	}
}

func (c *checker) takeSunkLetter(line []byte) {
	if n := sunkRecord(line); n != nil {
		c.seeLetter(&c.sunk[n[0]], n[1])
	}
}

func (c *checker) takeCountedLetter(line []byte) {
	if n := numbers(line, partitions, math.MaxInt64); n != nil {
		c.seeLetter(&c.counted[n[0]], n[1])
	} else if string(line) != "partition,offset" {
		c.garbled++
	}
}

func (c *checker) seeOutput(name string, partition *sequence, offset int64) {
	isNew := partition.see(offset)
	if c.isBad(offset) {
		c.BadInOutput++
	} else if isNew {
		c.good[name]++
	}
}

func (c *checker) seeLetter(partition *sequence, offset int64) {
	isNew := partition.see(offset)
	if !c.isBad(offset) {
		c.GoodLetters++
	} else if isNew {
		c.BadLetters++
	}
}

func (c *checker) takeCounted(line []byte) {
	if n := numbers(line, partitions, math.MaxInt64, keys, math.MaxInt64); n != nil {
		c.seeOutput(exactlyOnce, &c.counted[n[0]], n[1])
		c.counts[n[2]].see(n[3])
	} else if string(line) != "partition,offset,key,count" || c.good[exactlyOnce] > 0 {
		c.garbled++
	}
}

// reached returns the offset below which both topologies have all partitions.
func (c *checker) reached() int64 {
	least := int64(math.MaxInt64)
	for p := range partitions {
		least = min(least, c.sunk[p].next, c.counted[p].next)
	}
	return least
}

func (c *checker) String() string {
	text := fmt.Sprintf("each partition should have %d", c.dueBy(time.Now()))
	for p := range partitions {
		text += fmt.Sprintf("; %d has %d at least once and %d exactly once", p, c.sunk[p].next, c.counted[p].next)
	}
	return text
}

// verdict is what the checker has found in the output.
type verdict struct {
	Records int64 `json:"records"`
	// Lost counts the records that are neither output nor dead letters, and the counts missing from a key's run.
	Lost int64 `json:"lost"`
	// DuplicatedExactlyOnce counts the lines of that output and its dead letters which repeat a record or else a count,
	// or are no record.
	DuplicatedExactlyOnce int64 `json:"duplicated_exactly_once"`
	// DuplicatedAtLeastOnce is allowed.
	DuplicatedAtLeastOnce int64 `json:"duplicated_at_least_once"`
	letterCounts
}

func (v verdict) clean() bool { return v.Lost+v.DuplicatedExactlyOnce+v.GoodLetters+v.BadInOutput == 0 }

// judge reads all of the output afresh, since the topologies might have changed what was read before. Each partition should end at an offset.
func judge(l load, end int64) (v verdict, err error) {
	c := newChecker(l)
	err = c.follow()
	v.letterCounts = c.letterCounts
	var repeatedCounts int64
	for k := range c.counts {
		c.counts[k].giveUpBelow(c.counts[k].end())
		v.Lost, repeatedCounts = v.Lost+c.counts[k].skipped, repeatedCounts+c.counts[k].repeats
	}
	for p := range partitions {
		c.sunk[p].giveUpBelow(end)
		c.counted[p].giveUpBelow(end)
		v.Records, v.Lost = v.Records+2*end, v.Lost+c.sunk[p].skipped+c.counted[p].skipped
		v.DuplicatedAtLeastOnce, v.DuplicatedExactlyOnce = v.DuplicatedAtLeastOnce+c.sunk[p].repeats, v.DuplicatedExactlyOnce+c.counted[p].repeats
	}
	v.DuplicatedExactlyOnce = max(v.DuplicatedExactlyOnce, repeatedCounts) + c.garbled
	return v, err
}
