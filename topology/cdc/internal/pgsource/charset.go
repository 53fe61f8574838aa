package pgsource

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

// charset converts between a database's encoding and UTF-8. Rows are read in the database's own bytes, because the
// server fails a whole query, or the stream for good, at one character that it cannot convert.
//
// A nil charset converts nothing. It is that of UTF8, and of SQL_ASCII, whose bytes have no known meaning.
type charset struct {
	encoding string
	// The maps have the characters beyond ASCII, as the server itself converts them.
	toUTF8, fromUTF8 map[string]string
}

// charsets has those that the process has loaded, by name.
var charsets sync.Map

// listCharacters tries each sequence of bytes that can be a character. A server's encoding is EUC or has single bytes.
// Where several have one meaning, gale.preferred has the one that the server writes for it.
const listCharacters = `DO $$
DECLARE
	encoding name := getdatabaseencoding();
	starts text[] := '{""}';
	start text; last int; own bytea; meaning bytea; back bytea;
	line text; lines text[] := '{}'; preferred text := '';
BEGIN
	IF encoding LIKE 'EUC%' THEN
		starts := '{8e}'::text[] || ARRAY(
			SELECT plane || to_hex(n) FROM generate_series(161, 254) n, unnest(CASE encoding
				WHEN 'EUC_TW' THEN '{"",8ea1,8ea2,8ea3,8ea4,8ea5,8ea6,8ea7}' ELSE '{"",8f}' END::text[]) plane
			ORDER BY length(plane), 1);
	END IF;
	FOREACH start IN ARRAY starts LOOP
		line := '';
		FOR last IN 128..255 LOOP
			BEGIN
				own := decode(start || to_hex(last), 'hex');
				meaning := convert(own, encoding, 'UTF8');
				line := concat_ws(' ', line, encode(own, 'hex'), encode(meaning, 'hex'));
				back := convert(meaning, 'UTF8', encoding);
				IF back <> own THEN
					preferred := concat_ws(' ', preferred, encode(back, 'hex'), encode(meaning, 'hex'));
				END IF;
			EXCEPTION WHEN untranslatable_character OR character_not_in_repertoire THEN
			END;
		END LOOP;
		lines := lines || line;
	END LOOP;
	PERFORM set_config('gale.characters', array_to_string(lines, ''), false);
	PERFORM set_config('gale.preferred', preferred, false);
END $$`

func loadCharset(ctx context.Context, conn *pgx.Conn) (*charset, error) {
	name := conn.PgConn().ParameterStatus("server_encoding")
	if name == "UTF8" || name == "SQL_ASCII" {
		return nil, nil
	}
	if known, ok := charsets.Load(name); ok {
		return known.(*charset), nil
	}
	var list, preferred string
	_, err := conn.Exec(ctx, listCharacters)
	if err == nil {
		err = conn.QueryRow(ctx, `SELECT current_setting('gale.characters'), current_setting('gale.preferred')`).
			Scan(&list, &preferred)
	}
	if err != nil {
		return nil, fmt.Errorf("listing the characters of the encoding %s: %w", name, err)
	}
	c := &charset{encoding: name, toUTF8: map[string]string{}, fromUTF8: map[string]string{}}
	eachPair(list, c.add)
	eachPair(preferred, func(own, converted string) { c.fromUTF8[converted] = own })
	// Windows takes the bytes of this range that its code pages leave undefined for the controls of the same numbers.
	for b := byte(0x80); b < 0xa0 && strings.HasPrefix(name, "WIN"); b++ {
		c.add(string([]byte{b}), string(rune(b)))
	}
	charsets.Store(name, c)
	return c, nil
}

// eachPair visits the characters of a list from listCharacters.
func eachPair(list string, visit func(own, converted string)) {
	for pair := range slices.Chunk(strings.Fields(list), 2) {
		own, _ := hex.DecodeString(pair[0]) // the server has just encoded both
		converted, _ := hex.DecodeString(pair[len(pair)-1])
		visit(string(own), string(converted))
	}
}

// add keeps the first meaning that it is given of a character.
func (c *charset) add(own, converted string) {
	if c.toUTF8[own] != "" {
		return
	}
	c.toUTF8[own] = converted
	if c.fromUTF8[converted] == "" {
		c.fromUTF8[converted] = own
	}
}

// width returns the length of the character that begins with a byte beyond ASCII.
func (c *charset) width(first byte) int {
	switch {
	case !strings.HasPrefix(c.encoding, "EUC"):
		return 1
	case first == 0x8e && c.encoding == "EUC_TW":
		return 4
	case first == 0x8f:
		return 3
	}
	return 2
}

func isASCII(text []byte) bool {
	return !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf })
}

// decode returns a text in UTF-8. If it reports false, the text has U+FFFD for what could not be converted.
func (c *charset) decode(text []byte) (_ []byte, ok bool) {
	if c == nil || isASCII(text) {
		return text, true
	}
	decoded, ok := make([]byte, 0, len(text)+len(text)/4), true
	for len(text) > 0 {
		if text[0] < utf8.RuneSelf {
			decoded, text = append(decoded, text[0]), text[1:]
			continue
		}
		width := min(c.width(text[0]), len(text))
		character, known := c.toUTF8[string(text[:width])]
		if !known {
			character, ok = string(utf8.RuneError), false
		}
		decoded, text = append(decoded, character...), text[width:]
	}
	return decoded, ok
}

// decodeName returns a name in UTF-8, with U+FFFD for what cannot be converted.
func (c *charset) decodeName(name []byte) string {
	decoded, _ := c.decode(name)
	return string([]rune(string(decoded))) // as encoding/json replaces bytes that are not UTF-8
}

// verbatim returns a name that encode turns into the same bytes again, even if it is not UTF-8.
func (c *charset) verbatim(name []byte) string {
	if decoded, ok := c.decode(name); ok {
		return string(decoded)
	}
	return string(name)
}

// encode returns a text in the database's encoding. It leaves a character that this lacks as it is.
func (c *charset) encode(text string) []byte {
	if c == nil {
		return []byte(text)
	}
	var encoded []byte
	for len(text) > 0 {
		_, width := utf8.DecodeRuneInString(text)
		_, next := utf8.DecodeRuneInString(text[width:])
		if c.fromUTF8[text[:width+next]] != "" { // EUC_JIS_2004 has characters that are two in Unicode
			width += next
		}
		if own, known := c.fromUTF8[text[:width]]; known {
			encoded = append(encoded, own...)
		} else {
			encoded = append(encoded, text[:width]...)
		}
		text = text[width:]
	}
	return encoded
}

// exec runs a statement that returns no rows, and may have names that the server cannot convert.
func (c *charset) exec(ctx context.Context, conn *pgx.Conn, sql string) error {
	return c.query(ctx, conn, sql, nil, func([]cell) bool { return false })
}

// query runs a statement that is written in UTF-8, and whose parameters and rows have the database's own bytes.
// It calls visit, which must not keep the row, until that returns false.
func (c *charset) query(ctx context.Context, conn *pgx.Conn, sql string, params [][]byte,
	visit func(row []cell) bool,
) (err error) {
	if c != nil {
		if _, err := conn.Exec(ctx, withoutConversion); err != nil {
			return err
		}
		defer func() {
			if !conn.IsClosed() && conn.PgConn().TxStatus() != 'E' { // otherwise the rollback undoes the setting
				_, restoring := conn.Exec(ctx, "SET client_encoding = 'UTF8'")
				err = errors.Join(err, restoring)
			}
		}()
	}
	rows := conn.PgConn().ExecParams(ctx, string(c.encode(sql)), params, nil, nil, nil)
	var row []cell
	for more := true; more && rows.NextRow(); more = visit(row) {
		row = row[:0]
		for _, text := range rows.Values() {
			row = append(row, cellOf(text))
		}
	}
	_, err = rows.Close()
	return err
}
