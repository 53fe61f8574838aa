package warehouse

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/gale-stream/gale/topology/cdc/internal/value"
)

// appendValue appends one in the text format of COPY.
func appendValue(buf []byte, v value.Value, typ string) []byte {
	switch v.Kind {
	case value.Null, value.Unavailable:
		return append(buf, `\N`...)
	case value.String:
		return appendEscaped(buf, legible(v.Bytes))
	case value.JSON:
		return appendEscaped(buf, bytes.ToValidUTF8(v.Bytes, []byte("\uFFFD")))
	case value.Bytes:
		return hex.AppendEncode(append(buf, `\\x`...), v.Bytes)
	case value.Int64, value.Decimal, value.Double:
		if typ == double {
			return appendDouble(buf, v.Float())
		}
	case value.Date, value.Timestamp, value.ZonedTimestamp:
		if typ != text && !v.Infinite() {
			return appendMoment(buf, v)
		}
	case value.Time, value.ZonedTime:
		if typ != text {
			v.Int -= v.Int % 1000
		}
	}
	return value.AppendText(buf, v)
}

func appendDouble(buf []byte, f float64) []byte {
	start := len(buf)
	if buf = strconv.AppendFloat(buf, f, 'g', -1, 64); bytes.HasSuffix(buf[start:], []byte("Inf")) {
		buf = append(buf, "inity"...)
	}
	return buf
}

const lastYear, lastYearOfDates = 294276, 5874897

// firstDay is PostgreSQL's, in 4714 BC. The year 0 is 1 BC.
var firstDay = time.Date(-4713, time.November, 24, 0, 0, 0, 0, time.UTC)

// appendMoment cuts a time off at microseconds, and makes one beyond PostgreSQL's range infinite.
func appendMoment(buf []byte, v value.Value) []byte {
	at, layout, last := time.Unix(v.Int, int64(v.Nanos)).UTC(), "-01-02 15:04:05.999999Z", lastYear
	if v.Kind == value.Date {
		at, layout, last = time.Unix(v.Int*24*60*60, 0).UTC(), "-01-02", lastYearOfDates
	}
	switch year := at.Year(); {
	case at.Before(firstDay):
		return append(buf, "-infinity"...)
	case year > last:
		return append(buf, "infinity"...)
	case year <= 0:
		return append(at.AppendFormat(fmt.Appendf(buf, "%04d", 1-year), layout), " BC"...)
	case year < 1000:
		return at.AppendFormat(fmt.Appendf(buf, "%04d", year), layout)
	default:
		return at.AppendFormat(strconv.AppendInt(buf, int64(year), 10), layout)
	}
}

// legible spells out as \xNN the bytes that PostgreSQL's text cannot have, so that keys which differ in them stay apart.
func legible(s []byte) []byte {
	if bytes.IndexByte(s, 0) < 0 && utf8.Valid(s) {
		return s
	}
	var spelt []byte
	for len(s) > 0 {
		r, size := utf8.DecodeRune(s)
		if r == 0 || r == utf8.RuneError && size == 1 {
			spelt = fmt.Appendf(spelt, `\x%02x`, s[0])
		} else {
			spelt = append(spelt, s[:size]...)
		}
		s = s[size:]
	}
	return spelt
}

var escapes = [256]byte{'\\': '\\', '\t': 't', '\n': 'n', '\r': 'r'}

func appendEscaped(buf, s []byte) []byte {
	start := 0
	for i, b := range s {
		if escapes[b] != 0 {
			buf, start = append(append(buf, s[start:i]...), '\\', escapes[b]), i+1
		}
	}
	return append(buf, s[start:]...)
}
