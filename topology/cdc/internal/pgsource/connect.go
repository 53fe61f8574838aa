package pgsource

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/gale-stream/gale/topology/connectors/connect"
)

const (
	connectTimeout = 10 * time.Second
	closeTimeout   = 2 * time.Second
)

// The SQLSTATEs that are told apart.
const (
	undefinedObject       = "42704"
	duplicateObject       = "42710"
	objectInUse           = "55006"
	lockNotAvailable      = "55P03"
	noSuchDatabase        = "3D000"
	insufficientPrivilege = "42501"
)

func codeOf(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

// Login leads to a database.
type Login struct{ URL, PasswordFile string }

// CheckURL says what is wrong with a URL, without quoting it. It refuses one in which part of a password
// would be taken for the host or the database, which errors show.
func CheckURL(text string) error {
	u, err := url.Parse(text)
	if !strings.HasPrefix(text, "postgres://") && !strings.HasPrefix(text, "postgresql://") {
		return errors.New("it must be such as postgres://user:password@host:5432/database")
	} else if err != nil || strings.Contains(u.EscapedPath()+u.RawQuery, "@") || strings.Count(text, "@") > 1 || strings.Contains(text, "#") {
		return errors.New("it is not a valid URL; write @ as %40, / as %2F, ? as %3F, # as %23 and % as %25 in its user, password and database, or use password_file")
	}
	return nil
}

// withoutSecrets keeps only what is known to be none.
func withoutSecrets(text string) string {
	u, err := url.Parse(text)
	if err != nil {
		return ""
	}
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	query, harmless := u.Query(), strings.Fields("host port user dbname service passfile sslmode sslrootcert sslcert sslkey sslnegotiation target_session_attrs")
	maps.DeleteFunc(query, func(name string, _ []string) bool { return !slices.Contains(harmless, name) })
	u.RawQuery = query.Encode()
	return u.String()
}

// config reads the password's file each time, so that it can be rotated. It never passes the parser's error on, which can quote a password.
func (l Login) config() (*pgx.ConnConfig, error) {
	if err := CheckURL(l.URL); err != nil { // a secret in it is not known until now
		return nil, fmt.Errorf("url: %w", err)
	}
	config, err := pgx.ParseConfig(l.URL)
	if err != nil {
		return nil, errors.New("the url has a parameter that is not valid, or names a file that cannot be read")
	}
	password, err := connect.Secret("password", "", l.PasswordFile)
	config.Password, config.ConnectTimeout = cmp.Or(password, config.Password), cmp.Or(config.ConnectTimeout, connectTimeout)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "gale")
	delete(config.RuntimeParams, "replication")
	return config, err
}

// pinned makes every connection write values alike, whatever the server, the role or the URL has set. With row_security off,
// a policy gives an error and not fewer rows. The timeouts free the server of a worker that has stopped dead.
// A database with no encoding may have any bytes, at which a query in UTF8 would fail.
const pinned = `SELECT pg_catalog.set_config(name, setting, false) FROM (VALUES
	('client_encoding', CASE pg_catalog.getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END),
	('DateStyle', 'ISO, YMD'), ('TimeZone', 'UTC'), ('IntervalStyle', 'iso_8601'), ('bytea_output', 'hex'),
	('extra_float_digits', '3'), ('search_path', 'pg_catalog'), ('standard_conforming_strings', 'on'), ('row_security', 'off'), ('jit', 'off'),
	('statement_timeout', '0'), ('transaction_timeout', '0'), ('idle_session_timeout', '0'),
	('idle_in_transaction_session_timeout', '10min'), ('wal_sender_timeout', '30s')
) AS pinned (name, setting) WHERE pg_catalog.current_setting(name, true) IS NOT NULL;`

// withoutConversion has the server send and take text in the database's own encoding. See [charset].
const withoutConversion = "SET client_encoding = 'SQL_ASCII';"

// dial returns a connection that never waits long for a lock, so that neither Gale nor the application queues behind it.
func dial(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, oneLine{err}
	}
	if _, err = conn.PgConn().Exec(ctx, pinned+"SET lock_timeout = '3s'").ReadAll(); err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

func (l Login) connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := l.config()
	if err != nil {
		return nil, err
	}
	return dial(ctx, config)
}

// replicate returns a connection for the commands of replication. Making a slot waits for the transactions that are under way.
func (l Login) replicate(ctx context.Context) (*pgconn.PgConn, error) {
	config, err := l.config()
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "database"
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, oneLine{err}
	}
	if _, err = conn.Exec(ctx, pinned+withoutConversion+"SET lock_timeout = 0").ReadAll(); err != nil {
		hangUp(conn)
		return nil, err
	}
	return conn, nil
}

func hangUp(conn interface{ Close(context.Context) error }) {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	_ = conn.Close(ctx) // the socket is closed all the same
}

// oneLine is for the driver's error, which has a line for each address that it tried.
type oneLine struct{ error }

func (e oneLine) Error() string { return strings.Join(strings.Fields(e.error.Error()), " ") }
func (e oneLine) Unwrap() error { return e.error }
