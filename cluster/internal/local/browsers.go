package local

import (
	"bytes"
	"slices"
	"sync"

	"github.com/gale-stream/gale/cluster/internal/security"
)

// maxBrowsers bounds the browsers' tokens of one run. One more ends the oldest.
const maxBrowsers = 1000

// browsers has the digests of the browsers' tokens. They are the run's own, since its token may be a cluster's too.
type browsers struct {
	mu      sync.Mutex
	digests [][]byte
}

func (b *browsers) newToken() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	token := security.NewToken()
	b.digests = append(b.digests[max(len(b.digests)+1-maxBrowsers, 0):], security.Digest(token))
	return token
}

func (b *browsers) has(digest []byte) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.digests, func(known []byte) bool { return bytes.Equal(known, digest) })
}

func (b *browsers) signOut(digest []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.digests = slices.DeleteFunc(b.digests, func(known []byte) bool { return bytes.Equal(known, digest) })
}
