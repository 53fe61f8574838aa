package supervisor

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gale-stream/gale/cluster/internal/worker"
	"github.com/gale-stream/gale/topology/config"
)

const maxSecretBytes = 64 << 10

// workerSettings returns the node's settings that concern a worker. Consul's are not among them.
func workerSettings(c config.Config) map[string]string {
	settings := map[string]string{}
	for _, s := range c.Settings() {
		section, rest, _ := strings.Cut(s.Key, ".")
		switch {
		case s.Origin == "default":
		case section == "topology", section == "log":
			settings[s.Key] = s.Value
		case section == "otel" && !strings.HasSuffix(rest, ".file"):
			settings[s.Key] = s.Value
		case (section == "security" || section == "otel") && !strings.HasPrefix(rest, "consul.") && s.Value != "":
			settings[s.Key], _ = filepath.Abs(s.Value)
		}
	}
	return settings
}

// environment returns the worker's environment: the supervisor's own without its credentials, plus the topology's
// resource limits and secrets.
func (k *monitor) environment() ([]string, error) {
	spec := k.launch.Spec
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "GALE_") || strings.HasPrefix(v, "CONSUL_")
	})
	env = append(env, worker.RunVariable+"="+k.dir)
	if spec.Cpus > 0 {
		env = append(env, fmt.Sprint("GOMAXPROCS=", spec.Cpus))
	}
	if spec.MemoryMb > 0 {
		env = append(env, fmt.Sprintf("GOMEMLIMIT=%dKiB", worker.GoMemoryLimit(int(spec.MemoryMb))>>10))
	}
	for _, name := range spec.Secrets {
		value, err := k.secret(name)
		if err != nil {
			return nil, err
		}
		env = append(env, config.SecretVariable(name)+"="+value)
	}
	return env, nil
}

// secret reads a secret from the secrets folder, or else from the supervisor's environment.
func (s *supervisor) secret(name string) (string, error) {
	if s.Secrets != "" {
		path := filepath.Join(s.Secrets, name)
		if sizeOf(path) > maxSecretBytes {
			return "", fmt.Errorf("secret %q has more than %d bytes", name, maxSecretBytes)
		}
		if data, err := os.ReadFile(path); !errors.Is(err, fs.ErrNotExist) {
			return strings.TrimRight(string(data), "\r\n"), err
		}
	}
	if value, ok := os.LookupEnv(config.SecretVariable(name)); ok {
		return value, nil
	}
	return "", fmt.Errorf("this node has no secret %q; put it in the supervisor's --secrets folder or in %s",
		name, config.SecretVariable(name))
}
