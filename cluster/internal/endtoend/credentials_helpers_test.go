package endtoend_test

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"path/filepath"

	pb "github.com/gale-stream/gale/cluster/internal/clusterpb"
	"github.com/gale-stream/gale/cluster/internal/disk"
	"github.com/gale-stream/gale/cluster/internal/keyring"
	"github.com/gale-stream/gale/cluster/internal/security"
	"github.com/gale-stream/gale/cluster/testdata/clustertest"
)

// launchesOn returns the launch files of a supervisor's workers, or of those of gale dev. There must be some.
func (r *rig) launchesOn(d *clustertest.Daemon) (launches []*pb.Launch) {
	r.t.Helper()
	for _, pattern := range []string{"workers/*/launch", "node/workers/*/launch"} {
		paths, _ := filepath.Glob(filepath.Join(d.Data, pattern))
		for _, path := range paths {
			launch := &pb.Launch{}
			if disk.ReadMessage(path, launch) == nil { // its worker may just have ended
				launches = append(launches, launch)
			}
		}
	}
	if len(launches) == 0 {
		r.t.Fatalf("%s has no worker", d.Name)
	}
	return launches
}

func (c restClient) exerciseKeyRoutes(keyFile string) {
	digest := security.Digest("a node's token")
	enrolment := fmt.Sprintf(`{"pool":"other","sha256":%q}`, base64.StdEncoding.EncodeToString(digest))
	c.want(http.StatusOK, http.MethodPut, "nodes/spare/credential", enrolment)
	c.as("").get("proof?nonce=1&hint=" + security.Hint(digest))
	c.want(http.StatusOK, http.MethodDelete, "tokens/node:spare", "").has("join_token=false")

	c.want(http.StatusConflict, http.MethodPut, "key", "").says("gale key add")
	key, err := keyring.Add(keyFile)
	if err != nil {
		c.t.Fatal(err)
	}
	c.get("key").has("admin_token_derived=false")
	c.want(http.StatusOK, http.MethodPut, "key", "").has("current=" + key.ID())
	c.want(http.StatusOK, http.MethodDelete, "key/previous?force=true", "").has("current=" + key.ID())
	admin := c.want(http.StatusOK, http.MethodPut, "admin-token", `{"id":"first","grace_seconds":600}`).at("token")
	c.as(admin).get("tokens").has("*/name=admin:previous")
}
