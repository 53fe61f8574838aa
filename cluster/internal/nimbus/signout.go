package nimbus

import (
	"encoding/hex"
	"strings"
	"time"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/control"
	"github.com/gale-stream/gale/cluster/internal/rest"
	"github.com/gale-stream/gale/cluster/internal/security"
)

// A browser's token is signed and not stored. One that has signed out is stored as a revoked token, whose Created is
// the time at which it would have expired. It is removed by a sign-out after that time.

const (
	signedOutPrefix = "signed-out:"
	// maxSignOuts bounds those that are remembered for one token's browsers.
	maxSignOuts = 32
)

func signOutName(parent string, digest []byte) string {
	return signOutPrefixOf(parent) + hex.EncodeToString(digest[:16])
}

func signOutPrefixOf(parent string) string {
	if parent == formerAdmin { // a rotation renames the admin token, and must not undo its sign-outs
		parent = "admin"
	}
	return signedOutPrefix + parent + "/"
}

// signOutsOf counts the sign-outs of the browsers of a token, and returns the one that expires first.
func signOutsOf(s *pb.State, parent string) (count int, first *pb.Token) {
	prefix := signOutPrefixOf(parent)
	for name, t := range s.GetTokens() {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		count++
		if first == nil || t.Created < first.Created {
			first = t
		}
	}
	return count, first
}

// hasSignedOut is also true of every browser that signed in before all that a full list remembers,
// since its own sign-out may have been dropped from the list.
func hasSignedOut(s *pb.State, parent, token string) bool {
	count, first := signOutsOf(s, parent)
	return s.GetTokens()[signOutName(parent, security.Digest(token))] != nil ||
		count >= maxSignOuts && security.BrowserTokenExpiry(token).UnixMilli() <= first.Created
}

// signOut ends the caller's browser token. It has ended on every nimbus once it is in the metadata log.
func (l *leader) signOut(r *request) error {
	token, parent := rest.BearerToken(r.Request), r.Caller.Name
	digest := security.Digest(token)
	entry := &pb.Token{
		Name: signOutName(parent, digest), Sha256: digest, Role: string(security.Revoked), Revoked: true,
		Created: security.BrowserTokenExpiry(token).UnixMilli(),
	}
	err := l.change(parent, func(*pb.State, control.Observed) (*pb.Record, error) {
		summary := "token " + parent + ": a browser signed out"
		return &pb.Record{Summary: summary, Change: &pb.Record_PutToken{PutToken: entry}}, nil
	})
	for more := true; more && err == nil; {
		err = l.change("nimbus", func(s *pb.State, o control.Observed) (*pb.Record, error) {
			name := needlessSignOut(s, parent, o.Now)
			if more = name != ""; !more {
				return nil, nil
			}
			return &pb.Record{Summary: "forgot an old sign-out", Change: &pb.Record_RemoveToken{RemoveToken: name}}, nil
		})
	}
	return err
}

// needlessSignOut returns the name of one that can be forgotten, or nothing.
func needlessSignOut(s *pb.State, parent string, now time.Time) string {
	if count, first := signOutsOf(s, parent); count > maxSignOuts {
		return first.Name
	}
	for name, t := range s.Tokens {
		if strings.HasPrefix(name, signedOutPrefix) && t.Created < now.UnixMilli() {
			return name
		}
	}
	return ""
}
