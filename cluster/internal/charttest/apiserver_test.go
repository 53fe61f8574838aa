package charttest

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gale-stream/gale/actors/testdata/ports"
	"github.com/gale-stream/gale/actors/testdata/servers"
)

type apiServer struct {
	t                   *testing.T
	kubectlPath, config string
}

func (s apiServer) kubectl(args ...string) *exec.Cmd {
	cache := filepath.Join(filepath.Dir(s.config), "cache")
	return exec.Command(s.kubectlPath, append([]string{"--kubeconfig", s.config, "--cache-dir", cache}, args...)...)
}

func (s apiServer) helm(args ...string) string {
	return output(s.t, helm(s.t, append(args, "--kubeconfig", s.config)...))
}

func startAPIServer(t *testing.T) apiServer {
	programs := map[string]string{}
	for _, name := range []string{"kube-apiserver", "etcd", "kubectl"} {
		path, err := servers.Find(name)
		if err != nil {
			t.Skipf("%s is not installed; make kubernetes does that", name)
		}
		programs[name] = path
	}
	newProcess := func() *servers.Process {
		p, err := servers.NewProcess()
		check(t, err)
		t.Cleanup(func() { check(t, p.Close()) })
		return p
	}
	etcd, store := newProcess(), ports.Address(ports.Free())
	etcd.Command = []string{
		programs["etcd"], "--listen-client-urls=http://" + store, "--advertise-client-urls=http://" + store,
		"--listen-peer-urls=http://" + ports.Address(ports.Free()), "--unsafe-no-fsync",
	}
	etcd.Ready = func() error {
		connection, err := net.Dial("tcp", store)
		if err != nil {
			return err
		}
		return connection.Close()
	}
	check(t, etcd.Start())

	server, port, token := newProcess(), ports.Free(), rand.Text()
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	check(t, err)
	for name, content := range map[string][]byte{
		"key.pem": pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}),
		"tokens":  []byte(token + ",test,test,system:masters\n"),
		"config": fmt.Appendf(nil, `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
 clusters: [{name: c, cluster: {server: "https://127.0.0.1:%d", certificate-authority: certs/apiserver.crt}}],
 users: [{name: u, user: {token: %s}}], "apiVersion": v1, kind: Config}`, port, token),
	} {
		check(t, os.WriteFile(filepath.Join(server.Dir, name), append([]byte("\n"), content...), 0o600))
	}
	s := apiServer{t, programs["kubectl"], filepath.Join(server.Dir, "config")}
	server.Command = []string{
		programs["kube-apiserver"], "--etcd-servers=http://" + store, fmt.Sprint("--secure-port=", port),
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none",
		"--cert-dir=certs", "--token-auth-file=tokens", "--authorization-mode=RBAC",
		"--service-cluster-ip-range=10.0.0.0/24", "--disable-admission-plugins=ServiceAccount",
		"--service-account-issuer=test", "--service-account-key-file=key.pem",
		"--service-account-signing-key-file=key.pem",
	}
	server.Ready = func() error { return s.kubectl("get", "namespace", "default").Run() }
	check(t, server.Start())
	return s
}

func TestAnAPIServerAcceptsTheChartAndUpgradesKeepItsSecrets(t *testing.T) {
	s := startAPIServer(t)
	output(t, s.kubectl("label", "namespace", "default", "pod-security.kubernetes.io/enforce=restricted"))
	cluster := []string{"g", chart, "--set", "image=gale,consul.address=$(HOST_IP):8500"}
	secrets := func(names ...string) string {
		return output(t, s.kubectl(append([]string{"get", "secret", "-o", "jsonpath={..data}"}, names...)...))
	}
	s.helm(append([]string{"install"}, cluster...)...)
	all := []string{"g-credentials", "g-nimbus-tls", "g-supervisor-tls"}
	before, credentials := secrets(all...), secrets("g-credentials")
	s.helm(append([]string{"upgrade", "--set", "consul.tls=true,consul.caSecret=ca,nimbus.consulTokenSecret=n," +
		"supervisor.consulTokenSecret=s,topologySecret=own,supervisor.nodeSelector.disk=ssd"}, cluster...)...)
	if !strings.Contains(before, "cluster-key") || secrets(all...) != before {
		t.Error("an upgrade changed the secrets")
	}
	s.helm("install", "one", chart, "--set",
		"image=gale,mode=topology,topology.path=/app/a.yaml,topology.stateURL=s3://a/b,topologySecret=own")
	for _, name := range []string{"g-nimbus", "g-supervisor", "one-topology"} {
		s.admitPodOf(name)
	}

	apply := s.kubectl("apply", "-f", "-")
	apply.Stdin = strings.NewReader(s.helm(append([]string{"template", "-s", "templates/secrets.yaml"}, cluster...)...))
	if out, err := apply.CombinedOutput(); err == nil || !strings.Contains(string(out), "immutable") {
		t.Errorf("applying newly rendered secrets gave %v", err)
	}
	s.helm("uninstall", "g")
	s.helm(append([]string{"install"}, cluster...)...)
	if secrets("g-credentials") != credentials {
		t.Error("the cluster's key was replaced")
	}
}

// admitPodOf does the controller's part, since only a Pod is checked in full and against the Pod Security Standards.
func (s apiServer) admitPodOf(name string) {
	var spec map[string]any
	text := output(s.t, s.kubectl("get", "statefulset", name, "-o", "jsonpath={.spec.template.spec}"))
	check(s.t, json.Unmarshal([]byte(text), &spec))
	if !strings.HasSuffix(name, "-topology") {
		claim := map[string]any{"name": "data", "persistentVolumeClaim": map[string]any{"claimName": name}}
		spec["volumes"] = append(spec["volumes"].([]any), claim)
	}
	pod, err := json.Marshal(map[string]any{
		"apiVersion": "v1", "kind": "Pod", "metadata": map[string]any{"name": name}, "spec": spec,
	})
	check(s.t, err)
	create := s.kubectl("create", "-f", "-")
	create.Stdin = strings.NewReader(string(pod))
	output(s.t, create)
}
