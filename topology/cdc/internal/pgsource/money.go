package pgsource

import (
	"bytes"
	"fmt"
	"strconv"
)

const (
	moneyOID = 790
	// moneyDigits is the most that it has, since it is a count of cents in 64 bits.
	moneyDigits = 19
)

// appendMoney turns such as -$1,234.50 or (1.234,50 €) into a number. Whatever lc_monetary makes of the text,
// its digits are those of the count.
func (t dataType) appendMoney(buf, text []byte) ([]byte, bool) {
	digits := make([]byte, 0, moneyDigits)
	for _, b := range text {
		if b >= '0' && b <= '9' {
			digits = append(digits, b)
		}
	}
	count, err := strconv.ParseUint(string(digits), 10, 64)
	if err != nil {
		return buf, false
	}
	if bytes.ContainsAny(text, "-(") {
		buf = append(buf, '-')
	}
	digits = fmt.Appendf(digits[:0], "%0*d", t.scale+1, count)
	point := len(digits) - int(t.scale)
	buf = append(buf, digits[:point]...)
	if t.scale > 0 {
		buf = append(append(buf, '.'), digits[point:]...)
	}
	return buf, true
}
