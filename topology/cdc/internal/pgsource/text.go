package pgsource

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/gale-stream/gale/topology/cdc/internal/debezium"
)

const (
	// maxDigits is the most that the lake's decimals have.
	maxDigits = 1000
	// lastSecond is about where microseconds since 1970 end, some years before PostgreSQL's timestamps do.
	lastSecond = math.MaxInt64/1_000_000 - 60
)

func appendString(buf, text []byte) ([]byte, bool) {
	w := jx.Writer{Buf: buf}
	w.ByteStr(text)
	return disguise(w.Buf, len(buf)), utf8.Valid(text)
}

// disguise escapes a character of the string at start if that happens to be the marker of an unchanged value.
func disguise(buf []byte, start int) []byte {
	if !debezium.IsUnavailable(buf[start:]) {
		return buf
	}
	return fmt.Appendf(buf[:start], `"\u%04x%s`, buf[start+1], string(buf[start+2:]))
}

func appendBool(buf, text []byte) ([]byte, bool) {
	return strconv.AppendBool(buf, string(text) == "t"), string(text) == "t" || string(text) == "f"
}

func isNumber(text []byte) bool {
	if len(text) == 0 || text[0] != '-' && (text[0] < '0' || text[0] > '9') {
		return false
	}
	d := jx.GetDecoder()
	defer jx.PutDecoder(d)
	d.ResetBytes(text)
	return d.Validate() == nil
}

func appendNumber(buf, text []byte) ([]byte, bool) {
	return append(buf, text...), len(text) <= maxDigits && isNumber(text)
}

// appendNumeric spells NaN and the infinities as Debezium does.
func appendNumeric(buf, text []byte) ([]byte, bool) {
	switch string(text) {
	case "NaN":
		return append(buf, `"NAN"`...), true
	case "Infinity":
		return append(buf, `"POSITIVE_INFINITY"`...), true
	case "-Infinity":
		return append(buf, `"NEGATIVE_INFINITY"`...), true
	}
	return appendNumber(buf, text)
}

// appendFloat puts NaN and the infinities in strings.
func appendFloat(buf, text []byte) ([]byte, bool) {
	if _, err := strconv.ParseFloat(string(text), 64); err != nil {
		return buf, false
	} else if isNumber(text) {
		return append(buf, text...), true
	}
	return appendString(buf, text)
}

func appendBytes(buf, text []byte) ([]byte, bool) {
	digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
	data, err := hex.AppendDecode(nil, digits)
	return disguise(append(base64.StdEncoding.AppendEncode(append(buf, '"'), data), '"'), len(buf)), isHex && err == nil
}

func isInfinite(text []byte) bool { return string(text) == "infinity" || string(text) == "-infinity" }

// parseClock reads a time of day, which may be 24:00:00.
func parseClock(text []byte) (time.Duration, bool) {
	if string(text) == "24:00:00" {
		return 24 * time.Hour, true
	}
	at, err := time.Parse(time.TimeOnly, string(text))
	return at.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)), err == nil
}

// parseMoment reads a date or a timestamp in UTC, whose year may have more than four digits, or be BC.
func parseMoment(text []byte) (time.Time, bool) {
	text, bc := bytes.CutSuffix(text, []byte(" BC"))
	date, clock, hasClock := bytes.Cut(bytes.TrimSuffix(text, []byte("+00")), []byte(" "))
	var parts [3]int
	for i := range parts {
		var digits []byte
		digits, date, _ = bytes.Cut(date, []byte("-"))
		n, err := strconv.ParseUint(string(digits), 10, 23)
		if parts[i] = int(n); err != nil {
			return time.Time{}, false
		}
	}
	if bc {
		parts[0] = 1 - parts[0]
	}
	at := time.Date(parts[0], time.Month(parts[1]), parts[2], 0, 0, 0, 0, time.UTC)
	if !hasClock {
		return at, true
	}
	since, ok := parseClock(clock)
	return at.Add(since), ok
}

func appendDate(buf, text []byte) ([]byte, bool) {
	if isInfinite(text) {
		return appendString(buf, text)
	}
	at, ok := parseMoment(text)
	return strconv.AppendInt(buf, at.Unix()/(24*60*60), 10), ok
}

func appendTimestamp(buf, text []byte) ([]byte, bool) {
	if isInfinite(text) {
		return appendString(buf, text)
	}
	at, ok := parseMoment(text)
	if at.Unix() >= lastSecond {
		return at.AppendFormat(buf, `"2006-01-02T15:04:05.999999"`), ok
	}
	return strconv.AppendInt(buf, at.UnixMicro(), 10), ok
}

func appendZonedTimestamp(buf, text []byte) ([]byte, bool) {
	if isInfinite(text) {
		return appendString(buf, text)
	}
	at, ok := parseMoment(text)
	return at.AppendFormat(buf, `"2006-01-02T15:04:05.999999Z"`), ok
}

func appendTime(buf, text []byte) ([]byte, bool) {
	since, ok := parseClock(text)
	return strconv.AppendInt(buf, since.Microseconds(), 10), ok
}

func appendZonedTime(buf, text []byte) ([]byte, bool) {
	if string(text) == "24:00:00+00" { // which is not the midnight that begins the day
		return append(buf, `"24:00:00Z"`...), true
	}
	sign := bytes.IndexAny(text, "+-")
	if sign < 0 {
		return buf, false
	}
	since, isClock := parseClock(text[:sign])
	offset, isOffset := parseClock(fmt.Appendf(nil, "%.8s", string(text[sign+1:])+":00:00"))
	if text[sign] == '+' {
		offset = -offset
	}
	return time.Unix(0, int64(since+offset)).UTC().AppendFormat(buf, `"15:04:05.999999Z"`), isClock && isOffset
}
