package flux

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gale-stream/gale/topology"
	"github.com/gale-stream/gale/topology/expression"
)

// expecter is the options of a spout that wants to know which of its fields are read downstream.
type expecter interface{ Expect(named, numbers []string) }

// use is how a field is read. Of two uses, the greater one counts.
type use int

const (
	// asIs is a key, or a value that is only passed on.
	asIs use = iota
	// asNumber is a value that is computed with, if it is a number.
	asNumber
	// asText is a value that the topology takes apart itself, so its separators must stay.
	asText
)

type fieldUses map[string]use

func (u fieldUses) add(how use, fields ...string) {
	for _, field := range fields {
		u[field] = max(u[field], how)
	}
}

// tellSpouts calls each spout's Expect. The parts are in flow order.
func tellSpouts(parts []*part) {
	if !slices.ContainsFunc(parts, func(p *part) bool { _, ok := p.options.(expecter); return ok }) {
		return
	}
	downstream := map[*part]fieldUses{}
	for _, p := range parts {
		downstream[p] = fieldUses{}
	}
	for _, p := range slices.Backward(parts) {
		uses := downstream[p]
		if p.eventTime != nil {
			uses.addOption("time", p.eventTime.Field)
		}
		if hook, ok := p.options.(expecter); ok {
			named := slices.Sorted(maps.Keys(uses))
			numbers := slices.DeleteFunc(slices.Clone(named), func(f string) bool { return uses[f] != asNumber })
			hook.Expect(named, numbers)
		}
		if p.role == Spout {
			continue
		}
		uses.passThrough(p.with)
		for _, l := range p.inputs {
			if from := downstream[l.from]; from != nil && l.stream != topology.DeadLetterStream {
				from.add(asIs, l.keys...)
				for field, how := range uses {
					from.add(how, field)
				}
			}
		}
	}
}

var (
	placeholder   = regexp.MustCompile(`\{([^{}]+)\}`)
	aggregateCall = regexp.MustCompile(`^\s*(\w+)\s*\((.*)\)\s*$`)
	stringLiteral = regexp.MustCompile(`"(\\.|[^"\\])*"|'(\\.|[^'\\])*'`)
	arithmetic    = regexp.MustCompile(`[-*/%^<>]|\b\d|\b(int|float|decimal|round|abs|ceil|floor|min|max|sum|mean)\s*\(`)
	// separatorLiteral is one such as "," or "1,5".
	separatorLiteral = regexp.MustCompile(`^.[\d\[\]\\ ]*[.,][\d.,\[\]\\ ]*.$`)
)

// passThrough turns the uses of a bolt's output into those of its input. It goes by the names of the options,
// which mean the same in all the ready-made bolts.
func (u fieldUses) passThrough(with *node) {
	if with == nil {
		return
	}
	u.add(asIs, slices.Concat(scalarsOf(with.get("keep")), scalarsOf(with.get("drop")))...)
	for _, e := range slices.Backward(entriesOf(with.get("set"))) {
		u.assign(e.key.text, e.value.text)
	}
	for _, e := range entriesOf(with.get("aggregates")) {
		delete(u, e.key.text)
	}
	for _, made := range scalarsOf(with.get("as")) {
		delete(u, made)
	}
	for _, e := range with.entries {
		for _, text := range scalarsOf(e.value) {
			u.addOption(e.key.text, text)
		}
	}
}

// assign notes that a field is set to an expression. A mere copy is used as the field is.
func (u fieldUses) assign(field, source string) {
	how := u[field]
	delete(u, field)
	if read := expressionFields(source); len(read) == 1 && read[0] == strings.TrimSpace(source) {
		u.add(how, read...)
	} else {
		u.addOption("expr", source)
	}
}

func (u fieldUses) addOption(option, text string) {
	switch option {
	case "time", "right_time":
		u.add(asIs, text)
		if !plainField.MatchString(text) {
			u.add(asIs, expressionFields(text)...)
		}
	case "by", "right_by", "take", "fields", "columns", "params", "value", "headers",
		"value_field", "version_field":
		u.add(asIs, text)
	case "amount_field", "score_field":
		u.add(asNumber, text)
	case "field":
		u.add(asText, text)
	case "key", "member", "hash_field", "url", "topic", "index", "id", "routing":
		for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
			u.add(asIs, match[1])
		}
		if option == "key" && !strings.Contains(text, "{") {
			u.add(asIs, text)
		}
	case "partition_by":
		u.add(asIs, expressionFields(text)...)
	case "expr":
		u.add(useIn(text), expressionFields(text)...)
	case "aggregates":
		u.addAggregate(text)
	}
}

// useIn judges an expression as a whole.
func useIn(source string) use {
	literals, code := stringLiteral.FindAllString(source, -1), stringLiteral.ReplaceAllString(source, "")
	switch {
	case slices.ContainsFunc(literals, separatorLiteral.MatchString):
		return asText
	case arithmetic.MatchString(code), len(literals) == 0 && strings.Contains(code, "+"):
		return asNumber
	}
	return asIs
}

func (u fieldUses) addAggregate(text string) {
	call := aggregateCall.FindStringSubmatch(text)
	if call == nil {
		return
	}
	for i, field := range strings.Split(call[2], ",") {
		how := asNumber
		const weight = 2 // top's third argument
		if slices.Contains([]string{"count", "distinct", "top"}, strings.ToLower(call[1])) && i != weight {
			how = asIs
		}
		u.add(how, strings.TrimSpace(field))
	}
}

// expressionFields leaves it to the bolt to report an expression that does not compile.
func expressionFields(source string) []string {
	e, err := expression.Compile(source, expression.Options{})
	if err != nil {
		return nil
	}
	return e.Fields()
}

func entriesOf(n *node) []entry {
	if n == nil {
		return nil
	}
	return n.entries
}

// scalarsOf returns the text of a value, of a list's items or of a map's values.
func scalarsOf(n *node) (texts []string) {
	if n == nil || n.secret {
		return nil
	}
	if n.kind == scalar {
		return []string{n.text}
	}
	for _, item := range n.items {
		texts = append(texts, scalarsOf(item)...)
	}
	for _, e := range n.entries {
		texts = append(texts, scalarsOf(e.value)...)
	}
	return texts
}
