package pgsource

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"
)

// identity is a digest of some of a row's values. That of all its values is the first part of the key of a table that
// has none of its own.
type identity [16]byte

// String returns the value of the column _gale_row.
func (id identity) String() string { return hex.EncodeToString(id[:]) }

// identityOf returns the identity of a row. It goes by the text of the values, so it also suits types that have no
// equality. Nulls are left out, so a new column changes no identity. The lake stores the result: it must never change.
func identityOf(fields []field, row []cell) identity {
	hash := sha256.New()
	var room [256]byte
	for i := range fields {
		if c := row[fields[i].at]; c.kind == present {
			name := strconv.AppendUint(room[:0], xxh3.HashString(fields[i].name), 16)
			hash.Write(appendLiteral(name, c.text))
		}
	}
	return identity(hash.Sum(room[:0]))
}

// appendLiteral quotes a text exactly as PostgreSQL's format('%L') does.
func appendLiteral(buf, text []byte) []byte {
	if bytes.IndexByte(text, '\\') >= 0 {
		buf = append(buf, 'E')
	}
	buf = append(buf, '\'')
	for _, b := range text {
		if b == '\'' || b == '\\' {
			buf = append(buf, b)
		}
		buf = append(buf, b)
	}
	return append(buf, '\'')
}

// identitySQL returns an expression that has the server compute [identityOf], as a bytea.
func identitySQL(fields []field) string {
	values := make([]string, len(fields))
	for i, f := range fields {
		values[i] = fmt.Sprintf(`'%x' || nullif(format('%%L', %s) COLLATE "C", 'NULL')`,
			xxh3.HashString(f.name), quote(f.name))
	}
	return fmt.Sprintf("substr(sha256(convert_to(array_to_string(ARRAY[%s], ''), getdatabaseencoding())), 1, %d)",
		strings.Join(values, ", "), len(identity{}))
}

// parseIdentity reads the text of a bytea that [identitySQL] has made.
func parseIdentity(text []byte) (identity, error) {
	data, err := hex.AppendDecode(nil, bytes.TrimPrefix(text, []byte(`\x`)))
	if err != nil || len(data) != len(identity{}) {
		return identity{}, fmt.Errorf("the server has sent %.40q for the digest of a row", text)
	}
	return identity(data), nil
}
