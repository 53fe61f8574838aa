package serialization

import (
	"fmt"
	"slices"
	"strings"
)

// This file decides which field of a struct takes over each stored one. It goes by names and
// declarations, never by position: a field that is replaced looks just like one that is renamed.

// matchFields returns, for each stored field, the index of its successor, or -1 if it is dropped.
func matchFields(from, to *form, at spot) ([]int, error) {
	successors := make([]int, len(from.fields))
	for i := range successors {
		successors[i] = -1
	}
	// Renames come first, since a new field may have taken the old name.
	for j, f := range to.fields {
		i, err := renamedFrom(f, from, to, at)
		if err != nil {
			return nil, err
		}
		if i >= 0 {
			successors[i] = j
		}
	}
	for i, old := range from.fields {
		if j := to.named(old.Name); successors[i] < 0 && !slices.Contains(successors, j) {
			successors[i] = j
		}
	}
	for i, old := range from.fields {
		if successors[i] >= 0 || to.drops(old.Name) {
			continue
		}
		for j, f := range to.fields {
			if !slices.Contains(successors, j) && mayBeRenamed(old, f, from, to) {
				return nil, unclear(old, f, at)
			}
		}
	}
	return successors, nil
}

// renamedFrom returns the index of the stored field that f is declared to be under another name, or -1.
func renamedFrom(f formField, from, to *form, at spot) (int, error) {
	namesake := from.named(f.Name)
	var found []int
	for i, old := range from.fields {
		left := to.named(old.Name) < 0 && !to.drops(old.Name)
		switch {
		case i == namesake:
		case namesake >= 0 && slices.Contains(from.fields[namesake].Was, old.Name):
			// The rename was done before this was stored, so old is a later field with the name.
		case slices.Contains(f.Was, old.Name),
			left && slices.Contains(old.Was, f.Name), // the program is rolled back to before the rename
			left && namesake < 0 && old.Protobuf && f.Protobuf && old.Number == f.Number:
			found = append(found, i)
		}
	}
	if len(found) == 0 {
		return -1, nil
	}
	if namesake >= 0 {
		found = append(found, namesake)
	}
	if len(found) > 1 {
		first, second := from.fields[found[0]].Name, from.fields[found[1]].Name
		remedy := "remove one of them in a version of its own first"
		if !slices.Contains(f.Was, first) {
			remedy = fmt.Sprintf("to drop the former, tag %s `gale:\",drops=%s\"`", f.Name, first)
		}
		return -1, at.field(f.Name).errorf("could take the stored value of %s or that of %s; %s", first, second, remedy)
	}
	return found[0], nil
}

// mayBeRenamed reports whether a field that is gone and one that is new could be the same.
func mayBeRenamed(old, f formField, from, to *form) bool {
	if old.Protobuf && f.Protobuf { // their numbers differ, and in protobuf those are what counts
		return false
	}
	rolledBack := slices.ContainsFunc(from.fields, func(stored formField) bool {
		return to.named(stored.Name) < 0 && slices.Contains(stored.Drops, f.Name)
	})
	if rolledBack {
		return false
	}
	was, is := old.Type.innermost(), f.Type.innermost()
	return was.Kind == is.Kind || was.isNumber() && is.isNumber() || was.isText() && is.isText() ||
		is.named(old.Name) >= 0 || was.named(f.Name) >= 0 // it moved into a nested struct, or out of one
}

func unclear(old, f formField, at spot) error {
	var choices []string
	if f.Protobuf {
		choices = append(choices, "keep the stored names in the first version that has this protobuf message")
	} else {
		choices = append(choices, fmt.Sprintf("if it was renamed, tag %s `gale:\",was=%s\"`", f.Name, old.Name))
	}
	if !f.Protobuf && at.role == inValue {
		choices = append(choices,
			fmt.Sprintf("to drop its values and start %s from zero, tag %[1]s `gale:\",drops=%s\"`", f.Name, old.Name))
	}
	return at.field(old.Name).errorf("(%s) is gone and %s (%s) is new, which may or may not be a rename; %s",
		old.Type, f.Name, f.Type, strings.Join(choices, "; "))
}

func (f *form) named(name string) int {
	return slices.IndexFunc(f.fields, func(m formField) bool { return m.Name == name })
}

func (f *form) drops(name string) bool {
	return slices.ContainsFunc(f.fields, func(m formField) bool { return slices.Contains(m.Drops, name) })
}

// innermost looks through pointers and collections.
func (f *form) innermost() *form {
	for f.Kind == formPointer || f.Kind == formList || f.Kind == formArray || f.Kind == formMap {
		f = f.Elem
	}
	return f
}

func (f *form) isNumber() bool { return f.isInteger() || f.Kind == formFloat }

func (f *form) isText() bool {
	return f.Kind == formString || f.Kind == formBytes || f.Kind == formByteArray
}
