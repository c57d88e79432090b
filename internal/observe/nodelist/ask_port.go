package nodelist

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
)

// A handshake takes processor time and memory, so they take turns. One with a frozen kubelet soon gives its turn up.
const handshakesAtOnce, handshakeTurn = 32, 100 * time.Millisecond

// AskByPort returns an Asker that makes a TLS handshake with the kubelet, and sends nothing else. A connection alone
// proves nothing: the kernel accepts one for a frozen process, and addresses get reused.
func AskByPort() Asker {
	handshakes := queue.New(handshakesAtOnce, handshakeTurn)
	return func(ctx context.Context, node policy.Node, patience time.Duration) (policy.Answer, error) {
		dialled := time.Now()
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", node.Kubelet.String())
		if err != nil {
			return failedDial(err, dialled, patience)
		}
		defer func() { _ = conn.Close() }()

		done, err := handshakes.Take(ctx, queue.Urgent)
		if err != nil {
			return policy.NotAsked, errNoTime
		}
		defer done()
		return handshake(ctx, conn, node, patience)
	}
}

func failedDial(err error, dialled time.Time, patience time.Duration) (policy.Answer, error) {
	netErr, _ := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return policy.Refused, nil
	case errors.Is(err, syscall.EHOSTUNREACH):
		return policy.Unanswered, nil
	case netErr != nil && netErr.Timeout(), errors.Is(err, context.Canceled):
		return unanswered(dialled, patience)
	}
	return policy.NotAsked, err
}

func handshake(ctx context.Context, conn net.Conn, node policy.Node, patience time.Duration) (policy.Answer, error) {
	began := time.Now()
	// Most kubelets sign their own certificate, so no CA can vouch for it. We send no credential, and read no data.
	client := tls.Client(conn, &tls.Config{
		InsecureSkipVerify: true, //nolint:gosec // see above
		CurvePreferences:   []tls.CurveID{tls.X25519, tls.CurveP256},
	})
	switch err := client.HandshakeContext(ctx); {
	case err == nil && namesNode(client.ConnectionState().PeerCertificates[0], node):
		return policy.Answered, nil
	case err != nil && ctx.Err() != nil:
		return unanswered(began, patience)
	}
	return policy.Refused, nil
}

// namesNode reports whether a certificate is that of the node's kubelet. One that a kubelet signs itself has the common
// name HOSTNAME@TIMESTAMP, and one that the cluster signs has system:node:NAME.
func namesNode(certificate *x509.Certificate, node policy.Node) bool {
	commonName, _, _ := strings.Cut(strings.TrimPrefix(certificate.Subject.CommonName, nodeUserPrefix), "@")
	return slices.ContainsFunc(append([]string{commonName}, certificate.DNSNames...), func(name string) bool {
		return name != "" && (strings.EqualFold(name, node.Name) || strings.EqualFold(name, node.Hostname))
	})
}
