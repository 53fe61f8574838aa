package pgsource

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/zeebo/xxh3"

	"github.com/gale-stream/gale/topology/cdc/internal/value"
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
	return identitySQLOf(fields, func(f field) string { return quote(f.name) })
}

func identitySQLOf(fields []field, expression func(field) string) string {
	values := make([]string, len(fields))
	for i, f := range fields {
		values[i] = fmt.Sprintf(`'%x' || nullif(format('%%L', %s) COLLATE "C", 'NULL')`,
			xxh3.HashString(f.name), expression(f))
	}
	return fmt.Sprintf("substr(sha256(convert_to(array_to_string(ARRAY[%s], ''), getdatabaseencoding())), 1, %d)",
		strings.Join(values, ", "), len(identity{}))
}

// keyIdentity returns the identity of a row's key. Numbers that the lake takes for one key, such as 1 and 1.00 or
// 0 and -0, have the same.
func (l *layout) keyIdentity(row []cell) identity {
	plain := make([]cell, len(row))
	for _, f := range l.key {
		c := row[f.at]
		switch l.numberType(f) {
		case pgtype.NumericOID:
			if bytes.IndexByte(c.text, '.') >= 0 {
				c.text = bytes.TrimSuffix(bytes.TrimRight(c.text, "0"), []byte("."))
			}
		case pgtype.Float4OID, pgtype.Float8OID:
			if string(c.text) == "-0" {
				c.text = c.text[1:]
			}
		}
		plain[f.at] = c
	}
	return identityOf(l.key, plain)
}

// keyIdentitySQL returns an expression that has the server compute [layout.keyIdentity].
func (l *layout) keyIdentitySQL() string {
	return identitySQLOf(l.key, func(f field) string {
		switch l.numberType(f) {
		case pgtype.NumericOID:
			return "trim_scale(" + quote(f.name) + ")"
		case pgtype.Float4OID, pgtype.Float8OID:
			return "(" + quote(f.name) + " + 0::float4)"
		}
		return quote(f.name)
	})
}

// numberType returns a field's type, or 0 if the lake has its text.
func (l *layout) numberType(f field) uint32 {
	if l.declared(f.name) == value.String {
		return 0
	}
	return f.oid
}

// parseIdentity reads the text of a bytea that [identitySQL] has made.
func parseIdentity(text []byte) (identity, error) {
	data, err := hex.AppendDecode(nil, bytes.TrimPrefix(text, []byte(`\x`)))
	if err != nil || len(data) != len(identity{}) {
		return identity{}, fmt.Errorf("the server has sent %.40q for the digest of a row", text)
	}
	return identity(data), nil
}
