package cluster_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// Whatever Main imports, every program compiles, and so does the README's first command.
func TestAProgramCompilesNoLargeLibraryThatItDoesNotNeed(t *testing.T) {
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`,
		"../samples/wordcount").Output()
	if err != nil || !strings.Contains(string(out), "gale/topology/bucket") {
		t.Fatalf("go list failed with %v, or left out S3:\n%s", err, out)
	}
	for _, unwanted := range []string{
		"google.golang.org/grpc",
		"github.com/aws/aws-sdk-go-v2/service/s3",
		"github.com/hashicorp/consul/api",
		"github.com/spf13/cobra",
	} {
		for line := range strings.Lines(string(out)) {
			if packages := strings.Fields(line); slices.Contains(packages[1:], unwanted) {
				t.Errorf("%s imports %s", packages[0], unwanted)
			}
		}
	}
}
