package cli

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"unsafe"

	"github.com/spf13/cobra"

	"github.com/gale-stream/gale/cluster/internal/confine"
	"github.com/gale-stream/gale/cluster/internal/local"
)

func (d *daemon) hideFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&d.hide, "hide", nil, "a further `PATH` that workers may not read; may be repeated")
}

// declarePrivate records where the daemon's credentials are, so that supervisors hide them from their workers.
func (d *daemon) declarePrivate(paths ...string) error {
	security := d.config.Security
	paths = append(paths, cmp.Or(os.Getenv("GALE_CONFIG"), "gale.yaml"), security.ConsulTokenFile, security.KeyFile)
	for _, variable := range []string{"GALE_TOKEN_FILE", "CONSUL_HTTP_TOKEN_FILE", "CONSUL_CLIENT_KEY"} {
		paths = append(paths, os.Getenv(variable))
	}
	if security.CAFile != "" { // gale certs leaves the CA's key and those of other machines there
		keys, _ := filepath.Glob(filepath.Join(filepath.Dir(security.CAFile), "*-key.pem"))
		if _, err := os.Stat(filepath.Join(filepath.Dir(security.CAFile), "ca-key.pem")); err == nil {
			paths = append(paths, keys...)
		}
	}
	return confine.Declare(local.StateDir(), d.data, paths)
}

// declareKeys has this user's supervisors hide the keys that gale certs has made in a folder.
func declareKeys(dir string) error {
	keys, _ := filepath.Glob(filepath.Join(dir, "*-key.pem")) // the pattern is valid
	if !filepath.IsAbs(local.StateDir()) {                    // the user has no home
		return nil
	}
	return confine.Declare(local.StateDir(), filepath.Join(local.StateDir(), "certs"), keys)
}

// eraseTokenArgument overwrites the value of --token in the process's arguments, which all can read in /proc.
// It returns a copy, since the flag's own string is that same memory.
func eraseTokenArgument(token string) string {
	token = strings.Clone(token)
	for i, arg := range os.Args {
		value, found := strings.CutPrefix(arg, "--token=")
		if runtime.GOOS == "linux" && (found || i > 0 && os.Args[i-1] == "--token") {
			copy(unsafe.Slice(unsafe.StringData(value), len(value)), strings.Repeat("x", len(value)))
		}
	}
	return token
}
