package cdc

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gale-stream/gale/topology/cdc/progress"
)

const (
	withheld = "(withheld)"
	// withheldReason stands for the error of a user's format, which may quote any part of a message in any way.
	withheldReason = "the reason may quote the message, so only gale cdc quarantine shows it"
)

var (
	// quotedText finds a string in quotes, or one that is cut short,
	// with the word before it if that makes it a column's name.
	quotedText = regexp.MustCompile(`(\b(?:column|decimal) |\bkey \[)?("(?:[^"\\]|\\.)*"?)`)
	// unknownOp finds what a message has in place of an op, which may be any JSON.
	unknownOp = regexp.MustCompile(`(?s)^its op is .*, and not `)
)

func (s *Source) hasOwnFormat() bool { return s.Format != "debezium" }

// withoutContent returns copies whose reasons have no value of a row and no name of an excluded column.
func (s *Source) withoutContent(events []progress.QuarantinedEvent) []progress.QuarantinedEvent {
	events = slices.Clone(events)
	for i := range events {
		events[i].Reason = s.reasonWithoutContent(events[i].Reason)
	}
	return events
}

// reasonWithoutContent relies on Gale's own reasons putting quotes around any value that they take from a message.
func (s *Source) reasonWithoutContent(reason string) string {
	if s.hasOwnFormat() {
		return withheldReason
	}
	reason = unknownOp.ReplaceAllString(reason, "its op is "+withheld+", and not ")
	return quotedText.ReplaceAllStringFunc(reason, func(match string) string {
		parts := quotedText.FindStringSubmatch(match)
		name, err := strconv.Unquote(parts[2])
		if err == nil && (parts[1] != "" || s.hasKeyColumn(name)) && !s.excludes(name) {
			return match
		}
		return parts[1] + withheld
	})
}

func (s *Source) hasKeyColumn(column string) bool {
	return slices.ContainsFunc(s.Tables, func(t Table) bool { return slices.Contains(t.Key, column) })
}

// excludes reports whether any of the source's tables excludes a column.
func (s *Source) excludes(column string) bool {
	return slices.ContainsFunc(s.Tables, func(t Table) bool {
		return slices.ContainsFunc(t.Exclude, func(name string) bool { return strings.EqualFold(name, column) })
	})
}
