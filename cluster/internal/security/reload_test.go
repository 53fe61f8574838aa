package security

import (
	"cmp"
	"crypto/tls"
	"net"
	"os"
	"testing"
)

func handshake(client, server *tls.Config, host string) error {
	near, far := net.Pipe()
	defer near.Close()
	served := make(chan error, 1)
	go func() {
		defer far.Close()
		served <- tls.Server(far, server).Handshake()
	}()
	client.ServerName = host
	conn := tls.Client(near, client)
	err := conn.Handshake()
	if err == nil {
		_, _ = conn.Read(make([]byte, 1)) // so that the server can write its verdict
	}
	_ = near.Close()
	return cmp.Or(err, <-served)
}

func TestBothEndsFollowAChangeOfCAStepByStep(t *testing.T) {
	dir := t.TempDir()
	files, a := issued(t, dir, "a", "192.0.2.1")
	_, b := issued(t, dir, "b")
	stale := Latest(b)
	for i, step := range []func() error{
		func() error { return AddCA(dir) },
		func() error { return RenewCertificate(dir, "a", nil) },
		func() error { return RenewCertificate(dir, "b", nil) },
		func() error { return DropOldCAs(dir) },
		func() error { return os.WriteFile(files.KeyFile, []byte("half a copy"), 0o600) },
	} {
		err := step()
		if err == nil {
			err = cmp.Or(handshake(Latest(b), a, "192.0.2.1"), handshake(Latest(a), b, "localhost"),
				handshake(Latest(b), ForAPI(a), "localhost"))
		}
		if err != nil {
			t.Fatalf("after step %d: %v", i+1, err)
		}
	}
	stale.RootCAs = Latest(b).RootCAs
	if handshake(stale, a, "localhost") == nil {
		t.Error("a certificate of the old CA is still accepted")
	}
}
