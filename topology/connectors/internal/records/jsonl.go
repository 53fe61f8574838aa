package records

import (
	"bytes"

	"github.com/gale-stream/gale/topology/tuple"
)

func (d *decoder) readJSON() error {
	if from := d.input.From; from.Items > 0 || from.Dialect == nil && d.lines.source.beginsDocument() {
		return d.readDocument()
	}
	var parser tuple.Parser
	for {
		l, err := d.lines.nextFilled()
		if err != nil {
			return err
		}
		var t tuple.Tuple
		why := l.damage
		if why == nil { // files that were joined may each have had a mark
			t, why = parser.Object(bytes.TrimPrefix(l.text, []byte(utf8BOM)))
		}
		if why == nil {
			d.accept(&l, &l, selected(t, d.Fields))
			continue
		}
		if err := l.check(); err != nil {
			why = err
		} else if bytes.IndexByte(l.text, 0) >= 0 {
			why = errNUL
		}
		d.refuse(&l, &l, l.text, why)
	}
}

func selected(t tuple.Tuple, fields []string) tuple.Tuple {
	if len(fields) == 0 {
		return t
	}
	chosen := make(tuple.Tuple, len(fields))
	for i, name := range fields {
		chosen[i] = tuple.Field{Name: name, Value: t.Get(name)}
	}
	return chosen
}
