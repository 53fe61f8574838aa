package security

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"time"
)

const year = 365 * 24 * time.Hour

// MakeCertificates writes NAME.pem and NAME-key.pem for the hosts into dir, signed by
// the CA in ca.pem and ca-key.pem, which it makes if there is none. It overwrites nothing.
func MakeCertificates(dir, name string, hosts []string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	ca := filepath.Join(dir, "ca")
	if _, err := os.Stat(ca + ".pem"); errors.Is(err, fs.ErrNotExist) {
		authority := &x509.Certificate{
			Subject: pkix.Name{CommonName: "Gale CA"}, NotAfter: time.Now().Add(10 * year),
			IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign,
		}
		if err := issue(ca, authority, nil); err != nil {
			return err
		}
	}
	signer, err := tls.LoadX509KeyPair(ca+".pem", ca+"-key.pem")
	if err != nil {
		return fmt.Errorf("load the CA: %w", err)
	}
	node := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotAfter: time.Now().Add(2 * year), KeyUsage: x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	for _, host := range append(hosts, "localhost", "127.0.0.1", "::1") {
		if ip := net.ParseIP(host); ip != nil {
			node.IPAddresses = append(node.IPAddresses, ip)
		} else {
			node.DNSNames = append(node.DNSNames, host)
		}
	}
	return issue(filepath.Join(dir, name), node, &signer)
}

// issue signs a certificate with the signer's key, or with its own if the signer is nil.
func issue(stem string, template *x509.Certificate, signer *tls.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	template.NotBefore = time.Now().Add(-time.Hour) // clocks differ
	certificate, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return err
	}
	keyBytes, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	if err := createPEM(stem+"-key.pem", "PRIVATE KEY", keyBytes, 0o600); err != nil {
		return err
	}
	return createPEM(stem+".pem", "CERTIFICATE", certificate, 0o644)
}

func createPEM(path, kind string, data []byte, mode fs.FileMode) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	return errors.Join(pem.Encode(f, &pem.Block{Type: kind, Bytes: data}), f.Close())
}
