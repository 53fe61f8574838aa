package cli

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/gale-stream/gale/cluster/internal/api"
)

// This file has what other commands say of dead letters. They go on if the letters cannot be counted.

func (s *session) countLetters(name string) (api.Letters, error) {
	return clusterLetters{session: s, name: name}.do(http.MethodGet, "", url.Values{"limit": {"0"}, "quick": {"true"}})
}

func someLetters(n int) string {
	if n == 1 {
		return "1 dead letter"
	}
	return fmt.Sprintf("%d dead letters", n)
}

// tellOfLettersLeft follows a kill. A token that is limited to pools can count them only before it.
func (s *session) tellOfLettersLeft(name string, before api.Letters) {
	found, err := s.countLetters(name)
	if err != nil {
		found = before
	}
	if found.Total > 0 {
		fmt.Fprintf(s.progress, "it leaves %s, which a new topology of this name inherits:\n"+
			"  gale dead-letters %[2]s            lists them\n"+
			"  gale dead-letters %[2]s --replay   replays them, once it is submitted again\n"+
			"  gale dead-letters %[2]s --discard  deletes them\n", someLetters(found.Total), name)
	}
	if len(found.Problems) > 0 {
		fmt.Fprintf(s.progress, "not all of its dead letters could be counted (%s); gale dead-letters %s lists them\n",
			printable(strings.Join(found.Problems, "; ")), name)
	}
}

// tellOfLettersInherited is given the count from before a submit.
func (s *session) tellOfLettersInherited(name string, found api.Letters) {
	if found.Total == 0 {
		return
	}
	fmt.Fprintf(s.progress, "%s inherits %s from an earlier topology of this name; %s\n",
		name, someLetters(found.Total), lettersAdvice(name))
	if found.Queued > 0 {
		fmt.Fprintf(s.progress, "of those, %d are queued for replay already, and its spouts will emit them\n", found.Queued)
	}
}

// showLetters is a line of a topology's status.
func (s *session) showLetters(t api.Topology) {
	found, err := s.countLetters(t.Name)
	if err != nil || found.Total == 0 {
		return
	}
	text := someLetters(found.Total)
	if len(found.Problems) > 0 {
		text = "at least " + text
	}
	if found.Queued > 0 {
		text += fmt.Sprintf(", %d queued for replay", found.Queued)
	}
	if !found.Oldest.IsZero() && found.Oldest.Before(t.Submitted) {
		text += ", the oldest from an earlier topology of this name"
	}
	fmt.Fprintf(s.out, "it has %s; %s\n", text, lettersAdvice(t.Name))
}

func lettersAdvice(name string) string {
	return fmt.Sprintf("gale dead-letters %s lists them, and takes --replay or --discard", name)
}
