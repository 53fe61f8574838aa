package nimbus

import (
	"cmp"
	"crypto/subtle"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/rest"
	"github.com/gale-stream/gale/cluster/internal/security"
)

// admit returns the caller or nil, and tells a known one where the other nimbuses are.
func (n *nimbus) admit(w http.ResponseWriter, r *http.Request, s *pb.State) *security.Caller {
	caller := n.identify(s, rest.BearerToken(r))
	if caller != nil {
		addresses := n.self.Address
		for _, m := range *n.others.Load() {
			addresses += " " + m.Address
		}
		w.Header().Set(api.NimbusHeader, addresses)
	}
	return caller
}

// admitHere is for what is not passed to the leader. A standby knows no named tokens.
func (n *nimbus) admitHere(w http.ResponseWriter, r *http.Request) *security.Caller {
	if l := n.term.Load(); l != nil {
		return n.admit(w, r, l.state())
	}
	return n.admit(w, r, nil)
}

func (n *nimbus) identify(s *pb.State, token string) *security.Caller {
	key, digest, now := n.key.Load(), security.Digest(token), time.Now()
	if token == "" || key == nil {
		return nil
	}
	if subtle.ConstantTimeCompare(digest, security.Digest(key.DaemonToken())) == 1 {
		return &security.Caller{Name: "daemon", Role: security.Daemon}
	}
	if worker := key.Worker(token); worker != nil {
		return worker
	}
	admin := &pb.Token{Name: "admin", Role: string(security.Admin), Sha256: security.Digest(cmp.Or(n.Token, key.AdminToken()))}
	for _, t := range slices.AppendSeq([]*pb.Token{admin}, maps.Values(s.GetTokens())) {
		caller := &security.Caller{Name: t.Name, Role: security.Role(t.Role), Pools: t.Pools}
		if subtle.ConstantTimeCompare(digest, t.Sha256) == 1 {
			return caller
		}
		if caller.Browser = key.StandsFor(token, t.Sha256, now); caller.Browser {
			if caller.Role == security.Admin {
				caller.Role = security.Operator
			}
			return caller
		}
	}
	return nil
}
