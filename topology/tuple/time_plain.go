package tuple

import (
	"strings"
	"time"

	"github.com/gale-stream/gale/topology/internal/calendar"
)

// readPlain reads the commonest timestamps without the time package's parser: 2024-01-31T09:30:00Z, the same without
// the Z, and that with a space for the T. Each may have up to nine decimals. It declines any other text.
func (f TimeFormat) readPlain(text string) (time.Time, bool) {
	const length = len(time.DateTime)
	if len(text) < length || text[4] != '-' || text[7] != '-' || text[13] != ':' || text[16] != ':' {
		return time.Time{}, false
	}
	century, year := twoDigits(text[0], text[1]), twoDigits(text[2], text[3])
	month, day := twoDigits(text[5], text[6]), twoDigits(text[8], text[9])
	hour, minute, second := twoDigits(text[11], text[12]), twoDigits(text[14], text[15]), twoDigits(text[17], text[18])
	if century-1 > 98 || year > 99 || month-1 > 11 || hour > 23 || minute > 59 || second > 59 {
		return time.Time{}, false
	}
	year += 100 * century
	if day-1 >= daysInMonth(year, month) {
		return time.Time{}, false
	}

	nanos, rest := cutFraction(text[length:])
	seconds := daysSince1970(year, month, day)*86400 + int64(hour*3600+minute*60+second)
	wall := time.Unix(seconds, nanos).UTC()
	switch {
	case text[10] == 'T' && rest == "Z":
		return wall, true
	case rest == "" && (text[10] == 'T' || text[10] == ' '):
		return calendar.FromWallClock(wall, f.zone), true
	}
	return time.Time{}, false
}

// Parsed returns what [TimeFormat.Read] would for a field of a partial tuple, if that was parsed with the record. The
// spout and the bolts then need not each parse it. It is not for users.
func (f TimeFormat) Parsed(t Tuple, field string) (_ time.Time, ok bool) {
	u := t.undecoded()
	if u == nil || u.nanos == 0 || f.pattern != nil || field != u.projection.timeField || !u.isOriginal(t) {
		return time.Time{}, false
	}
	return time.Unix(0, u.nanos).UTC(), true
}

// nanosOfUTC returns zero unless text is a plain timestamp that ends in Z, so that no option changes its meaning, and
// is of the years 2000 to 2099.
func nanosOfUTC(text string) int64 {
	if !strings.HasPrefix(text, "20") || !strings.HasSuffix(text, "Z") {
		return 0
	}
	at, ok := TimeFormat{}.readPlain(text)
	if !ok {
		return 0
	}
	return at.UnixNano()
}

// twoDigits returns a number above 99 unless both bytes are digits.
func twoDigits(tens, ones byte) uint {
	if tens-'0' > 9 || ones-'0' > 9 {
		return 100
	}
	return uint(tens-'0')*10 + uint(ones-'0')
}

// nanosPerDigit has the value of the last digit of a fraction, by the number of its digits.
var nanosPerDigit = [...]int64{1e9, 1e8, 1e7, 1e6, 1e5, 1e4, 1e3, 100, 10, 1}

// cutFraction removes a point and up to nine digits from the start of text.
func cutFraction(text string) (nanos int64, rest string) {
	if len(text) < 2 || text[0] != '.' || text[1]-'0' > 9 {
		return 0, text
	}
	end := 1
	for end < len(text) && end < len(nanosPerDigit) && text[end]-'0' <= 9 {
		nanos = nanos*10 + int64(text[end]-'0')
		end++
	}
	return nanos * nanosPerDigit[end-1], text[end:]
}

var monthLengths = [...]uint{1: 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}

func daysInMonth(year, month uint) uint {
	if month == 2 && year%4 == 0 && (year%100 != 0 || year%400 == 0) {
		return 29
	}
	return monthLengths[month]
}

// daysSince1970 counts in years that begin in March, so that a leap day is the last day of its year.
func daysSince1970(year, month, day uint) int64 {
	const daysBefore1970 = 719_468
	if month < 3 {
		year--
		month += 12
	}
	return int64(365*year+year/4-year/100+year/400+(153*(month-3)+2)/5+day-1) - daysBefore1970
}
