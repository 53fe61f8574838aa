package scan

import (
	"bytes"
	"testing"
)

func TestEveryByteThatIsNotPlainIsFoundAtEveryPlace(t *testing.T) {
	for length := 1; length <= 25; length++ {
		for at := range length {
			for c := range 256 {
				text := bytes.Repeat([]byte("a"), length)
				text[at] = byte(c)
				want := length
				if c < ' ' || c >= 0x80 || c == '"' || c == '\\' {
					want = at
				}
				if PlainLength(text) != want || IsPlainString(string(text)) != (want == length) {
					t.Fatalf("%q is plain for %d bytes, and as a string %v", text, PlainLength(text),
						IsPlainString(string(text)))
				}
			}
		}
	}
}
