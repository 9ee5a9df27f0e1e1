// Package link carries all traffic between the nodes of a cluster over the one port that each node listens on. A connection is
// mutual TLS, and its server name picks a service, such as the node's Redis.
//
// Invariant: no byte reaches a service unless both ends have shown that they know the cluster's secret.
package link

import (
	"context"
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/url"
	"time"
)

// A Service is what a connection leads to.
type Service string

// The services of a node.
const (
	Hello Service = "hello" // which cluster the node is in
	Pulse Service = "pulse" // signs of life
	Calls Service = "calls" // package peer
	Raft  Service = "raft"  // etcd's members
	Etcd  Service = "etcd"  // etcd's clients
	Redis Service = "redis"
)

const (
	domain      = ".link.tierq.invalid"
	dialTimeout = time.Second
	// handshakeTimeout is longer than dialTimeout, since a busy node's kernel answers sooner than the node does.
	handshakeTimeout = 5 * time.Second
	// stretching slows down guesses at a weak secret, which anyone who connects could check against the certificate.
	stretching = 100_000
)

// ServerName is the name that a TLS client must ask for.
func (s Service) ServerName() string { return string(s) + domain }

// These are the causes of a failed Dial that waiting does not mend.
var (
	ErrOtherSecret = errors.New("it has another root-token or cluster-secret")
	ErrNotANode    = errors.New("it is not a node of a cluster")
)

// Keys are the certificates of a cluster. Every node derives the same ones from the secret, so none has to be handed out.
type Keys struct {
	own     tls.Certificate
	trusted *x509.CertPool
	seeds   [][]byte

	// These are for etcd, which reads its certificates from files.
	CertificatePEM, KeyPEM, TrustedPEM []byte
}

// NewKeys proves itself with the first secret, and accepts any. So a secret can be replaced one node at a time.
func NewKeys(secrets ...string) (*Keys, error) {
	if len(secrets) == 0 {
		return nil, errors.New("a cluster needs a secret")
	}
	k := &Keys{trusted: x509.NewCertPool()}
	for i, secret := range secrets {
		seed, err := pbkdf2.Key(sha256.New, secret, []byte(domain), stretching, ed25519.SeedSize)
		if err != nil {
			return nil, err
		}
		key := ed25519.NewKeyFromSeed(seed)
		certificate, err := certificateOf(key)
		if err != nil {
			return nil, err
		}
		if k.seeds, k.TrustedPEM = append(k.seeds, seed), append(k.TrustedPEM, certificate...); i > 0 {
			continue
		}
		private, err := x509.MarshalPKCS8PrivateKey(key)
		if err != nil {
			return nil, err
		}
		k.CertificatePEM, k.KeyPEM = certificate, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})
	}
	k.trusted.AppendCertsFromPEM(k.TrustedPEM)
	var err error
	k.own, err = tls.X509KeyPair(k.CertificatePEM, k.KeyPEM)
	return k, err
}

// certificateOf gives the same bytes on every node, and a certificate that no wrong clock can make invalid.
func certificateOf(key ed25519.PrivateKey) ([]byte, error) {
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "tierq"}, DNSNames: []string{"*" + domain},
		NotBefore: time.Unix(0, 0), NotAfter: time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), err
}

// Derive returns a key for another purpose from each secret, in their order.
func (k *Keys) Derive(purpose string) (keys [][sha256.Size]byte) {
	for _, seed := range k.seeds {
		keys = append(keys, sha256.Sum256(append([]byte(purpose), seed...)))
	}
	return keys
}

// Address is the host and port of a node's URL.
func Address(nodeURL string) string {
	u, err := url.Parse(nodeURL)
	switch {
	case err != nil:
		return nodeURL
	case u.Port() != "":
		return u.Host
	case u.Scheme == "https":
		return net.JoinHostPort(u.Hostname(), "443")
	}
	return net.JoinHostPort(u.Hostname(), "80")
}

// Dial connects to a service of the node at a host and port.
func (k *Keys) Dial(ctx context.Context, address string, service Service) (net.Conn, error) {
	raw, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	tune(raw)
	if tcp, ok := raw.(*net.TCPConn); ok {
		// Closing discards what has not been delivered. The kernel would otherwise go on sending an abandoned call,
		// and a purge could arrive long after its caller had been answered.
		_ = tcp.SetLinger(0) // it fails only on a connection that is already broken
	}
	conn := tls.Client(raw, &tls.Config{
		ServerName: service.ServerName(), Certificates: []tls.Certificate{k.own}, RootCAs: k.trusted, MinVersion: tls.VersionTLS13,
		DynamicRecordSizingDisabled: true,
	})
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		_ = raw.Close()
		return nil, fmt.Errorf("connect to %s: %w", address, explain(err))
	}
	return conn, nil
}

func explain(err error) error {
	_, isUnknown := errors.AsType[x509.UnknownAuthorityError](err)
	_, isMisnamed := errors.AsType[x509.HostnameError](err)
	_, isPlain := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case isUnknown:
		return ErrOtherSecret
	case isMisnamed || isPlain:
		return ErrNotANode
	}
	return err
}

func (k *Keys) serverConfig() *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{k.own}, ClientCAs: k.trusted, ClientAuth: tls.RequireAndVerifyClientCert, MinVersion: tls.VersionTLS13,
		SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
	}
}
