package supervisor

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/pause"
	"github.com/gale-stream/gale/cluster/internal/security"
)

const (
	credentialFile    = "credential"
	credentialVersion = 1
	// legacyKeyFile is where an earlier release cached the cluster's key.
	legacyKeyFile = "key"
)

var errRevoked = errors.New("this node's credential is revoked")

// credential is the node's own secret. It is saved before nimbus hears of it, so that no crash can lose it.
type credential struct {
	Version int    `json:"version"`
	Secret  string `json:"secret"`
	// Next is set while it is replacing Secret.
	Next string `json:"next,omitempty"`
}

// tokenOf includes the node's name, so that a folder that is started under another name does not pass for the old node.
func (s *supervisor) tokenOf(secret string) string {
	return secret + "_" + url.QueryEscape(s.node.Name)
}

func (s *supervisor) loadCredential() error {
	if _, err := s.joinToken(); err != nil {
		s.Log.Warn("the join token cannot be read", "error", err) // a node that has enrolled needs none
	}
	if s.Token != "" {
		s.Log.Warn("this node has an admin's token, which gives it the whole cluster; " +
			"remove --token or GALE_TOKEN, and enrol nodes with --join-token-file")
	}
	path := s.path(credentialFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return s.saveCredential(credential{Secret: security.NewToken()})
	}
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, &s.credential); err != nil || s.credential.Secret == "" {
		return fmt.Errorf("%s is damaged; delete it, and give the supervisor a join token", path)
	}
	if s.credential.Version != credentialVersion {
		return fmt.Errorf("%s has format version %d, and this release reads version %d",
			path, s.credential.Version, credentialVersion)
	}
	s.client.SetToken(s.tokenOf(s.credential.Secret))
	return nil
}

func (s *supervisor) saveCredential(c credential) error {
	c.Version = credentialVersion
	err := disk.WriteDurably(s.path(credentialFile), 0o600, func(w io.Writer) error {
		return json.NewEncoder(w).Encode(c)
	})
	if err != nil {
		return fmt.Errorf("save the node's credential: %w", err)
	}
	s.credential = c
	s.client.SetToken(s.tokenOf(c.Secret))
	return nil
}

// joinToken reads the file each time, so that it can be put in place while the supervisor waits.
func (s *supervisor) joinToken() (string, error) {
	if s.JoinTokenFile == "" {
		return s.JoinToken, nil
	}
	text, err := os.ReadFile(s.JoinTokenFile)
	return strings.TrimSpace(string(text)), err
}

// keepCredential follows each poll, and returns what its error has become.
func (s *supervisor) keepCredential(answer *pb.PollAnswer, pollErr error) error {
	switch {
	case api.HasStatus(pollErr, http.StatusForbidden):
		return fmt.Errorf("%w; to join again, delete %s and give the supervisor a join token",
			errRevoked, s.path(credentialFile))
	case !errors.Is(pollErr, api.ErrUnproven) && !api.HasStatus(pollErr, http.StatusUnauthorized):
	case s.finishRenewal():
		return errNews
	case s.accepted:
		// Other nodes may have the join token, and could pose as a nimbus to a node that enrolled at any time.
		return fmt.Errorf("%w; if Consul has lost its data, restore the metadata, or restart this supervisor "+
			"with a join token", pollErr)
	default:
		return cmp.Or(s.enrol(pollErr), errNews)
	}
	s.accepted = s.accepted || pollErr == nil
	if pollErr == nil && answer.RenewCredential {
		if err := s.renew(); err != nil { // the next answer asks again
			s.Log.Debug("the node's credential cannot be renewed", "error", err)
		}
	}
	return pollErr
}

func (s *supervisor) renew() error {
	if s.credential.Next == "" {
		if err := s.saveCredential(credential{Secret: s.credential.Secret, Next: security.NewToken()}); err != nil {
			return err
		}
	}
	if err := s.register(s.credential.Next, s.tokenOf(s.credential.Secret)); err != nil {
		return err
	}
	return s.saveCredential(credential{Secret: s.credential.Next})
}

// finishRenewal reports whether nimbus has stored the next credential, and its answer was lost.
func (s *supervisor) finishRenewal() bool {
	next := s.credential.Next
	return next != "" && s.register(next, s.tokenOf(next)) == nil && s.saveCredential(credential{Secret: next}) == nil
}

// enrol tries each way that this node has of making its credential known.
func (s *supervisor) enrol(cause error) error {
	join, problem := s.joinToken()
	tokens := []string{join, s.Token}
	// Every node has seen the legacy key, so it is the last resort.
	key, _ := os.ReadFile(s.path(legacyKeyFile))
	if len(key) > 0 && join == "" && s.Token == "" {
		tokens = append(tokens, security.Key(key).DaemonToken())
	}
	for _, token := range tokens {
		if token == "" {
			continue
		}
		err := s.register(s.credential.Secret, token)
		if err == nil {
			s.Log.Info("the node has enrolled", "node", s.node.Name, "pool", s.Pool)
			_ = os.Remove(s.path(legacyKeyFile)) // the rotation of the key makes it worthless in any case
			return nil
		}
		if api.HasStatus(err, http.StatusConflict) || api.HasStatus(err, http.StatusBadRequest) {
			return err
		}
		problem = cmp.Or(problem, err)
	}
	// The text alone is kept, since a status would be taken for the poll's own.
	return fmt.Errorf("this node cannot enrol: %s; it needs --join-token-file with what "+
		"`gale token create NAME --role join --pool %s` prints", cmp.Or(problem, cause).Error(), s.Pool)
}

// register has nimbus store the digest of the token that a secret makes, on the strength of another token.
func (s *supervisor) register(secret, authority string) error {
	ctx, cancel := context.WithTimeout(s.ctx, pollWithin)
	defer cancel()
	client := api.NewVerifyingClient(s.tls, authority, s.client.Addresses()...)
	defer client.Close()
	in := api.Enrolment{Pool: s.Pool, Instance: s.node.Instance, SHA256: security.Digest(s.tokenOf(secret))}
	return client.Call(ctx, http.MethodPut, "/nodes/"+url.PathEscape(s.node.Name)+"/credential", in, nil)
}

// leave ends the workers of a node that is revoked, since nimbus starts them elsewhere.
func (s *supervisor) leave() {
	_ = os.Remove(s.path("metadata")) // or the next start would bring them back
	s.reconcile(&pb.State{})
	for s.ctx.Err() == nil && len(s.reports()) > 0 {
		pause.For(s.ctx, steadyLook)
	}
}

// linkSecretOf returns the secret that a worker's process was started with, or nil.
func (s *supervisor) linkSecretOf(r *pb.WorkerReport) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	k := s.keepers[folderOf(&pb.Launch{Topology: r.Topology, Deployment: r.Deployment, Index: r.Index, Epoch: r.Epoch})]
	if k == nil {
		return nil
	}
	return k.launchedWith.Load().GetLinkSecret()
}

// hasStaleCredentials is true of a worker whose key was retired under it, or whose node has had to enrol again.
// One that is about to end is left to do so.
func (k *keeper) hasStaleCredentials() bool {
	wanted, has := k.credentials.Load(), k.launchedWith.Load()
	if wanted == nil || has == nil || k.orders.Load().GetStage() > pb.Deployment_RUNNING || k.dismissed.Load() {
		return false
	}
	return !bytes.Equal(wanted.LinkSecret, has.LinkSecret) || has.Token != "" && has.Token != wanted.Token
}
