// Package charttest tests the Helm chart: what it renders, whether an API server accepts that, and whether its pods
// work.
package charttest

import (
	"errors"
	"io"
	"os/exec"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/gale-stream/gale/actors/testdata/servers"
)

const chart = "../../helm/gale"

// object has the fields of Secrets, ConfigMaps and StatefulSets that the tests read.
type object struct {
	Kind     string
	Metadata struct{ Name string }
	Data     map[string]string
	Spec     struct {
		Template struct {
			Spec struct {
				Containers []container
				Volumes    []volume
			}
		}
	}
}

type container struct {
	Args []string
	Env  []struct {
		Name, Value string
		From        struct {
			Field struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
			Secret struct{ Name, Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Number int `yaml:"containerPort"`
	}
	Mounts []struct {
		Name     string
		Path     string `yaml:"mountPath"`
		ReadOnly bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
	Liveness  probe `yaml:"livenessProbe"`
	Readiness probe `yaml:"readinessProbe"`
}

type probe struct {
	Get struct{ Path, Scheme string } `yaml:"httpGet"`
}

type volume struct {
	Name      string
	ConfigMap struct{ Name string } `yaml:"configMap"`
	Secret    struct {
		Name  string `yaml:"secretName"`
		Items []struct{ Key, Path string }
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// output returns the standard output of a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

func helm(t *testing.T, args ...string) *exec.Cmd {
	path, err := servers.Find("helm")
	servers.Require(t, err)
	home := t.TempDir()
	cmd := exec.Command(path, args...)
	cmd.Env = []string{"HOME=" + home} // so that it finds none of the user's clusters
	return cmd
}

// render returns the objects of the release "g" by kind and name, such as "Secret/g-credentials".
func render(t *testing.T, flags ...string) map[string]object {
	text := output(t, helm(t, append([]string{"template", "g", chart, "--set", "image=gale"}, flags...)...))
	objects := map[string]object{}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var o object
		err := decoder.Decode(&o)
		if errors.Is(err, io.EOF) {
			return objects
		}
		check(t, err)
		objects[o.Kind+"/"+o.Metadata.Name] = o
	}
}

func TestMistakesInValuesAreNamed(t *testing.T) {
	for values, want := range map[string]string{
		"consul.address=c:1": "set image",
		"image=gale":         "set consul.address",
		"image=gale,consul.address=c:1,supervisors.replicas=1":            "supervisors",
		"image=gale,consul.address=c:1,nimbus.tlsSecret=own":              "or neither",
		"image=gale,consul.address=c:1,metrics.enabled=true":              "set metrics.tokenSecret",
		"image=gale,mode=topology,topology.stateURL=s3://a/b":             "either topology.yaml or topology.path",
		"image=gale,mode=topology,topology.path=/a,topology.stateURL=/in": "s3://BUCKET/PREFIX",
	} {
		out, err := helm(t, "template", "g", chart, "--set", values).CombinedOutput()
		if err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %v and %.300s, want an error with %q", values, err, out, want)
		}
	}
}

func TestAMisspeltKeyIsRefusedInEverySection(t *testing.T) {
	for _, key := range []string{
		"consul.adress", "metrics.enable", "nimbus.replica", "supervisor.slot", "topology.stateUrl",
		"nimbus.slots", "supervisor.resources.limit",
	} {
		values := "image=gale,consul.address=c:1," + key + "=1"
		out, err := helm(t, "template", "g", chart, "--set", values).CombinedOutput()
		name := key[strings.LastIndex(key, ".")+1:]
		if err == nil || !strings.Contains(string(out), name) || !strings.Contains(string(out), "not allowed") {
			t.Errorf("%s: got %v and %.300s", key, err, out)
		}
	}
}

func TestASinglePodCanHaveAVolumeForItsState(t *testing.T) {
	const values = "image=gale,mode=topology,topology.path=/a,topology.stateURL=s3://a/b"
	if text := output(t, helm(t, "template", "g", chart, "--set", values)); strings.Contains(text, "ephemeral") {
		t.Errorf("it has a volume by default:\n%s", text)
	}
	const withVolume = values + ",topology.storage=50Gi,topology.storageClass=ssd"
	text := output(t, helm(t, "template", "g", chart, "--set", withVolume))
	for _, want := range []string{"name: tmp\n          ephemeral:", `storage: "50Gi"`, `storageClassName: "ssd"`} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}
