package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestARunThatQuarantinesEverythingFails(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"shop.yaml":    "cdc: {name: shop, lake: lake, sources: [{name: s, files: [events.jsonl], tables: [{name: t, key: [id]}]}]}",
		"events.jsonl": `{"ID":1}` + "\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, quiet := range []string{"--quiet=false", "--quiet=true"} {
		var out strings.Builder
		cmd := cdcCommand()
		cmd.SetArgs([]string{"run", filepath.Join(dir, "shop.yaml"), "--once", quiet})
		cmd.SetErr(&out)
		cmd.SetOut(&out)
		err := cmd.Execute()
		if err == nil || !strings.Contains(err.Error(), `events.jsonl:1: its row has no value for the key column "id"`) {
			t.Errorf("%s gives %v\n%s", quiet, err, out.String())
		}
	}
}
