package security

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gale-stream/gale/cluster/internal/store"
)

// Key is the cluster's root secret. It is kept in the store and not in the log.
// Whoever can read it there could also write the log, so it gives them nothing new.
type Key []byte

// LoadKey returns the cluster's key, and makes one if there is none.
func LoadKey(ctx context.Context, s store.Store) (Key, error) {
	return s.CreateOnce(ctx, "key", []byte(rand.Text()+rand.Text()))
}

func (k Key) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, k)
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// AdminToken is the token of a cluster that was not given one.
func (k Key) AdminToken() string { return "gale_" + hex.EncodeToString(k.derive("admin")) }

// DaemonToken lets daemons poll and fetch code, and nothing else.
func (k Key) DaemonToken() string { return "gale_" + hex.EncodeToString(k.derive("daemon")) }

// LinkSecret lets the workers of one deployment, and no others, talk to each other.
func (k Key) LinkSecret(deployment string) []byte { return k.derive("link " + deployment) }

const workerPrefix = "gale_worker_"

// WorkerToken lets workers use the dead letters that nimbus keeps for one topology in one pool, and nothing else.
func (k Key) WorkerToken(topology, pool string) string {
	scope := topology + "/" + pool
	return workerPrefix + hex.EncodeToString([]byte(scope)) + "_" + hex.EncodeToString(k.derive("worker "+scope))
}

// Worker returns the caller that a [Key.WorkerToken] stands for, whose name is its topology's. For any other it is nil.
func (k Key) Worker(token string) *Caller {
	digits, _, _ := strings.Cut(strings.TrimPrefix(token, workerPrefix), "_")
	scope, _ := hex.DecodeString(digits) // the comparison fails if it is not a scope
	topology, pool, _ := strings.Cut(string(scope), "/")
	if !hmac.Equal([]byte(token), []byte(k.WorkerToken(topology, pool))) {
		return nil
	}
	return &Caller{Name: topology, Role: Worker, Pools: []string{pool}}
}

const (
	browserPrefix = "gale_ui_"
	browserFor    = 12 * time.Hour
)

// BrowserToken stands for the token with this digest for some hours, and no longer than that token is good.
func (k Key) BrowserToken(digest []byte, now time.Time) string {
	return k.browserToken(digest, strconv.FormatInt(now.Add(browserFor).Unix(), 10))
}

func (k Key) browserToken(digest []byte, until string) string {
	return browserPrefix + until + "_" + hex.EncodeToString(k.derive("browser "+until+" "+string(digest)))
}

// StandsFor reports whether a token is a browser's that stands for the one with this digest.
func (k Key) StandsFor(token string, digest []byte, now time.Time) bool {
	rest, isBrowsers := strings.CutPrefix(token, browserPrefix)
	until, _, _ := strings.Cut(rest, "_")
	seconds, _ := strconv.ParseInt(until, 10, 64)
	return isBrowsers && now.Unix() < seconds && hmac.Equal([]byte(token), []byte(k.browserToken(digest, until)))
}

// NewToken returns a random token.
func NewToken() string { return "gale_" + rand.Text() + rand.Text() }

// Digest is the form in which tokens are stored and compared.
func Digest(token string) []byte {
	sum := sha256.Sum256([]byte(token))
	return sum[:]
}

// Role is what a caller may do.
type Role string

// The roles. Each of the first three includes those before it.
const (
	Viewer   Role = "viewer"
	Operator Role = "operator"
	Admin    Role = "admin"
	Daemon   Role = "daemon"
	Worker   Role = "worker"
)

// Grantable lists the roles that a named token can have.
var Grantable = []Role{Viewer, Operator, Admin}

// Caller is who made a request.
type Caller struct {
	Name string
	Role Role
	// Pools limits the caller to topologies and nodes in these pools, unless it is empty.
	Pools []string
	// Browser says that the token is the UI's, which is at most an operator.
	Browser bool
}

// Has reports whether the caller has a role. An admin who is limited to pools is neither a daemon nor a worker.
func (c Caller) Has(role Role) bool {
	if role == Daemon || role == Worker || c.Role == Daemon || c.Role == Worker {
		return c.Role == role || c.Role == Admin && len(c.Pools) == 0
	}
	return slices.Index(Grantable, c.Role) >= slices.Index(Grantable, role)
}

// Reaches reports whether a pool is within the caller's limits.
func (c Caller) Reaches(pool string) bool { return len(c.Pools) == 0 || slices.Contains(c.Pools, pool) }
