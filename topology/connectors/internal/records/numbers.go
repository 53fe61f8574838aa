package records

import (
	"errors"
	"net/netip"
	"slices"
	"strings"
	"unicode/utf8"
)

var errUnclearMark = errors.New(`may have a decimal mark or a thousands separator; set decimal_mark to "." or ","`)

// The decimal marks that a column has shown, as bits. They are stored in checkpoints.
const (
	sawPoint byte = 1 << iota
	sawComma
)

// thousandsSeparators has the marks too, each of which separates thousands where the other is the decimal mark.
const thousandsSeparators = ".,' \u2019\u00a0\u202f"

// numberReader rewrites numbers such as 1.234,5 in the plain form, 1234.5.
type numberReader struct {
	// mark is the option decimal_mark.
	mark string
	text *text
}

// readsNumbers reports whether a column's numbers are rewritten.
// Untyped cells stay as they are unless a bolt computes with them.
func (d *decoder) readsNumbers(name string) bool {
	if kind, typed := d.Types[name]; typed {
		return kind == "int" || kind == "float" || kind == "decimal"
	}
	return slices.Contains(d.Numbers, name)
}

// plain returns the cell as it is unless it is a number.
func (r numberReader) plain(c column, cell string) (string, error) {
	number := strings.TrimSpace(cell)
	if isDigits(number) {
		return cell, nil
	}
	number = withLeadingMinus(number)
	withPoint, pointFits := plainNumber(number, ".")
	withComma, commaFits := plainNumber(number, ",")
	typed := c.convert != nil
	if !pointFits && !commaFits || !typed && isAddress(number) {
		return cell, nil
	}
	mark := r.mark
	if mark == "" {
		r.learn(c.cell, number, pointFits, commaFits)
		mark = r.markOf(c.cell)
	}
	hasFraction := pointFits && strings.Contains(number, ".") || commaFits && strings.Contains(number, ",")
	switch {
	case mark == "." && pointFits:
		return withPoint, nil
	case mark == "," && commaFits:
		return withComma, nil
	case r.mark != "", !typed && !hasFraction: // 123 456 789 may be a telephone number
		return cell, nil
	case !commaFits, withPoint == withComma:
		return withPoint, nil
	case !pointFits:
		return withComma, nil
	case withPoint == number && r.text.dialect.Delimiter != ";" && r.evidence(c.cell)&sawComma == 0:
		return withPoint, nil // nothing about the file suggests a decimal comma
	}
	return "", errUnclearMark
}

// learn notes the decimal mark of a number that can be read in only one way.
func (r numberReader) learn(column int, number string, pointFits, commaFits bool) {
	seen := r.seen(column)
	switch {
	case pointFits && !commaFits && strings.Contains(number, "."):
		seen |= sawPoint
	case commaFits && !pointFits && strings.Contains(number, ","):
		seen |= sawComma
	}
	if seen == r.seen(column) {
		return
	}
	// The marks of earlier records point to the dialect, so it is copied.
	dialect := *r.text.dialect
	dialect.DecimalMarks = make([]byte, max(column+1, len(dialect.DecimalMarks)))
	copy(dialect.DecimalMarks, r.text.dialect.DecimalMarks)
	dialect.DecimalMarks[column] = seen
	r.text.dialect = &dialect
}

func (r numberReader) seen(column int) byte {
	if marks := r.text.dialect.DecimalMarks; column < len(marks) {
		return marks[column]
	}
	return 0
}

// evidence returns the marks that a column has shown, or else those that the other columns of numbers have.
func (r numberReader) evidence(column int) (seen byte) {
	if seen = r.seen(column); seen == 0 {
		for _, other := range r.text.dialect.DecimalMarks {
			seen |= other
		}
	}
	return seen
}

// markOf returns a column's decimal mark, or "" if there is evidence of none or of both.
func (r numberReader) markOf(column int) string {
	switch r.evidence(column) {
	case sawPoint:
		return "."
	case sawComma:
		return ","
	}
	return ""
}

// withLeadingMinus rewrites the negative numbers of some locales and of accounting: with a true minus sign,
// with the sign at the end, or in parentheses.
func withLeadingMinus(number string) string {
	if rest, ok := strings.CutPrefix(number, "\u2212"); ok {
		return "-" + rest
	}
	if rest, ok := strings.CutSuffix(number, "-"); ok {
		return "-" + rest
	}
	// A mere (1) may be a footnote.
	if strings.HasPrefix(number, "(") && strings.HasSuffix(number, ")") && strings.ContainsAny(number, ".,") {
		return "-" + number[1:len(number)-1]
	}
	return number
}

// plainNumber reads a number that has the given decimal mark, and perhaps thousands separators.
func plainNumber(number, mark string) (plain string, ok bool) {
	unsigned := strings.TrimLeft(number, "+-")
	sign := number[:len(number)-len(unsigned)]
	grouped, fraction, hasMark := strings.Cut(unsigned, mark)
	if len(sign) > 1 || hasMark && !isFraction(fraction) {
		return "", false
	}
	whole, ok := ungrouped(grouped)
	switch {
	case !ok:
		return "", false
	case whole == grouped && mark == ".":
		return number, true
	case hasMark:
		return sign + whole + "." + fraction, true
	}
	return sign + whole, true
}

// ungrouped returns the digits of a whole number, which one separator may divide into groups of three.
func ungrouped(number string) (digits string, ok bool) {
	rest := strings.TrimLeft(number, "0123456789")
	if rest == "" {
		return number, number != ""
	}
	separator, _ := utf8.DecodeRuneInString(rest)
	digits = number[:len(number)-len(rest)]
	if digits == "" || len(digits) > 3 || digits[0] == '0' || !strings.ContainsRune(thousandsSeparators, separator) {
		return "", false
	}
	for group := range strings.SplitSeq(rest[utf8.RuneLen(separator):], string(separator)) {
		if len(group) != 3 || !isDigits(group) {
			return "", false
		}
		digits += group
	}
	return digits, true
}

// isFraction reports whether text is digits, with or without an exponent.
func isFraction(text string) bool {
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		return isDigits(text[:i]) && isDigits(strings.TrimLeft(text[i+1:], "+-"))
	}
	return isDigits(text)
}

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// isAddress recognises 192.168.100.200, which has the shape of a number with thousands separators.
func isAddress(text string) bool {
	if strings.Count(text, ".") != 3 {
		return false
	}
	_, err := netip.ParseAddr(text)
	return err == nil
}
