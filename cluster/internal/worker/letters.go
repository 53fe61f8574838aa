package worker

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gale-stream/gale/cluster/internal/api"
	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/letters"
	"github.com/gale-stream/gale/topology/deadletter"
	"github.com/gale-stream/gale/topology/driver"
)

func checkLettersURL(plan *driver.Plan) error {
	if url := plan.Config.DeadLetterURL; url != "" && isFolder(url) && !filepath.IsAbs(url) {
		return fmt.Errorf("topology.dead.letters.url is the relative path %s, "+
			"and a worker's working folder is temporary; give an absolute one", url)
	}
	return nil
}

// placeLetters gives a plan its archive, if its settings have not, and says where that is. It returns nil for the
// node's own folder. State that is not shared ties a topology to this node, so its letters stay here with it.
func placeLetters(plan *driver.Plan, l *pb.Launch, secure *tls.Config, log *slog.Logger) (*pb.LetterPlace, error) {
	if plan.DeadLetters != nil {
		place := plan.DeadLetters.Place()
		if isFolder(place.URL) && !plan.Config.StateShared {
			return nil, fmt.Errorf("topology.dead.letters.url is the folder %s, which other nodes may not see; "+
				"set topology.state.shared=true if all do, or use s3://BUCKET/PREFIX, or leave it out", place.URL)
		}
		noted := &pb.LetterPlace{Pool: l.Spec.Pool, Url: place.URL, Endpoint: place.Endpoint, Region: place.Region}
		return noted, letters.CheckPlace(plan, log)
	}
	if plan.Checkpointed || l.LettersToken == "" {
		return nil, nil
	}
	nimbuses := &nimbusClient{client: api.NewClient(secure, l.LettersToken), file: l.NimbusFile}
	plan.DeadLetters = deadletter.NewArchive(letters.Nimbus, letters.Remote{
		Owner: letters.Owner{Topology: l.Topology, Pool: l.Spec.Pool}, Routes: letters.LeaderRoutes, Client: nimbuses.get,
	})
	return &pb.LetterPlace{Pool: l.Spec.Pool}, nil
}

// nimbusClient follows the addresses that the supervisor writes to a file.
type nimbusClient struct {
	client *api.Client
	file   string

	mu        sync.Mutex
	addresses string
}

func (n *nimbusClient) get() *api.Client {
	n.mu.Lock()
	defer n.mu.Unlock()
	if text, err := os.ReadFile(n.file); err == nil && string(text) != n.addresses {
		n.addresses = string(text)
		n.client.SetAddresses(strings.Fields(n.addresses))
	}
	return n.client
}
