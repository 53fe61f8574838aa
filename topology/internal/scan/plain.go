package scan

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// PlainLength returns how many bytes at the start of text a JSON string holds as they are, without a check for UTF-8.
// It stops at a quote, a backslash, a control character or a byte that is not ASCII.
func PlainLength(text []byte) int {
	rest := text
	for len(rest) >= 8 {
		if special := specialBytes(binary.LittleEndian.Uint64(rest)); special != 0 {
			return len(text) - len(rest) + bits.TrailingZeros64(special)/8
		}
		rest = rest[8:]
	}
	for len(rest) > 0 && isPlainByte(rest[0]) {
		rest = rest[1:]
	}
	return len(text) - len(rest)
}

// IsPlainString reports whether [PlainLength] would pass all of text.
func IsPlainString(text string) bool {
	if len(text) < 8 {
		for i := range len(text) {
			if !isPlainByte(text[i]) {
				return false
			}
		}
		return true
	}
	special := specialBytes(firstWord(text[len(text)-8:]))
	for ; len(text) > 8; text = text[8:] {
		special |= specialBytes(firstWord(text))
	}
	return special == 0
}

func firstWord(text string) uint64 { return binary.LittleEndian.Uint64([]byte(text[:8])) }

func isPlainByte(c byte) bool { return c-' ' < 0x80-' ' && c != '"' && c != '\\' }

// specialBytes is zero if all eight bytes are plain. Otherwise its lowest set bit is in the first one that is not.
func specialBytes(word uint64) uint64 {
	quotes, slashes := word^eachByte*'"', word^eachByte*'\\'
	return ((quotes - eachByte) | (slashes - eachByte) | (word - eachByte*' ') | word) & highBits
}

// IsPlain reports whether text is all printable ASCII with no backslash, and long enough for that to matter. Each of
// its strings then ends at the next quote, which is faster to find than to check every string with [PlainLength].
func IsPlain(text []byte) bool {
	if len(text) < 32 || bytes.IndexByte(text, '\\') >= 0 {
		return false
	}
	found := unprintable(text[len(text)-32:])
	for ; len(text) > 32; text = text[32:] {
		found |= unprintable(text)
	}
	return found&highBits == 0
}

// unprintable has a high bit set if any of the first 32 bytes is a control character or is not ASCII.
func unprintable(text []byte) uint64 {
	a, b := binary.LittleEndian.Uint64(text[:8]), binary.LittleEndian.Uint64(text[8:16])
	c, d := binary.LittleEndian.Uint64(text[16:24]), binary.LittleEndian.Uint64(text[24:32])
	const spaces = eachByte * ' '
	return a | b | c | d | (a - spaces) | (b - spaces) | (c - spaces) | (d - spaces)
}

// NextMember reads what comes between two values of an object, or with isFirst what comes before its first value.
// It returns the member's name as it is written, and the offset of its value, which is -1 if there is no member.
func NextMember(text []byte, isFirst bool) (name []byte, valueAt int) {
	separator := byte(',')
	if isFirst {
		separator = '{'
	}
	at := skipSpace(text, 0)
	if !hasByte(text, at, separator) {
		return nil, -1
	}
	at = skipSpace(text, at+1)
	end, _ := skipString(text, at)
	colon := skipSpace(text, end)
	if !hasByte(text, colon, ':') {
		return nil, -1
	}
	return text[at+1 : end-1], skipSpace(text, colon+1)
}

// ValueLength returns the length of the value with which text begins, or -1 after a syntax error.
func ValueLength(text []byte) int { return skipValue(text, 0, 0) }

// EndsObject reports whether text is a closing brace, with nothing but white space around it.
func EndsObject(text []byte) bool {
	at := skipSpace(text, 0)
	return hasByte(text, at, '}') && skipSpace(text, at+1) == len(text)
}
