package probe

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http/httptrace"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/blackwatch-dev/blackwatch/internal/decide/expiry"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

var (
	failedCheck = regexp.MustCompile(`(?m)^\[-\](\S{1,100}) failed`)
	// ourCertificateRefused matches the TLS alerts by which a server turns down a client certificate.
	ourCertificateRefused = regexp.MustCompile(`remote error: tls: (\w+ certificate|certificate required|unknown certificate authority)`)
)

// APIServer asks /readyz. It dials anew each time, since an open connection can outlive the path that new clients need.
func APIServer(cluster *kube.Connection) Probe { return apiServer{cluster} }

type apiServer struct{ conn *kube.Connection }

// A stage is how far a request got, and what it means to fail there.
type stage struct{ reason, failure string }

var (
	stageDNS   = &stage{model.ReasonDNSFailed, "its name does not resolve (DNS)"}
	stageTCP   = &stage{model.ReasonConnectionFailed, "no TCP connection can be made"}
	stageTLS   = &stage{model.ReasonTLSFailed, "the TLS handshake fails"}
	stageReply = &stage{model.ReasonNoAnswer, "it accepts the connection but does not answer"}
)

func (p apiServer) Probe(ctx context.Context) Result {
	conn := p.conn.Fresh()
	defer conn.Close()

	var (
		reached atomic.Pointer[stage]
		served  atomic.Pointer[[]*x509.Certificate]
	)
	reached.Store(stageTCP)
	served.Store(new([]*x509.Certificate))
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		DNSStart:          func(httptrace.DNSStartInfo) { reached.Store(stageDNS) },
		ConnectStart:      func(_, _ string) { reached.Store(stageTCP) },
		TLSHandshakeStart: func() { reached.Store(stageTLS) },
		TLSHandshakeDone:  func(state tls.ConnectionState, err error) { served.Store(new(servedChain(state, err))) },
		GotConn:           func(httptrace.GotConnInfo) { reached.Store(stageReply) },
	})
	reply, err := conn.Do(ctx, kube.Request{Path: "/readyz", Accept: "*/*"})

	now := time.Now()
	result := judgeReadyz(reply, err, reached.Load())
	result.Evidence.Certificates = expiry.OfServer(*served.Load(), now)
	if config, err := conn.Current(); err == nil {
		result.Evidence.Certificates = append(result.Evidence.Certificates, KubeconfigCertificates(config, now)...)
	}
	result.Warnings = expiry.Warnings(result.Evidence.Certificates, now)
	return blameExpiry(result, now)
}

// KubeconfigCertificates returns the dates of our client certificate and our CA bundle, as far as they can be parsed.
func KubeconfigCertificates(config *rest.Config, now time.Time) []evidence.Certificate {
	client, _ := cert.ParseCertsPEM(config.CertData)
	authorities, _ := cert.ParseCertsPEM(config.CAData)
	return expiry.OfKubeconfig(client, authorities, now)
}

// servedChain leaves out the CA, which is ours, and whatever a server sends that no client needs.
func servedChain(state tls.ConnectionState, err error) []*x509.Certificate {
	chain := state.PeerCertificates
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		chain = unverified.UnverifiedCertificates
	} else if len(state.VerifiedChains) > 0 && len(state.VerifiedChains[0]) > 1 {
		return state.VerifiedChains[0][:len(state.VerifiedChains[0])-1]
	}
	return chain[:min(len(chain), 1)]
}

func judgeReadyz(reply kube.Reply, err error, at *stage) Result {
	if result, ok := turnedAway(err, "get on the non-resource URL /readyz"); ok {
		return result
	}
	switch {
	case err == nil && string(bytes.TrimSpace(reply.Body)) == "ok":
		return Result{State: Up, Reason: model.ReasonReady, Message: "the apiserver is ready"}
	case err == nil:
		return Result{State: Black, Reason: model.ReasonNotAnAPIServer, Message: "/readyz is answered by something that is not an apiserver"}
	case reply.Code != 0:
		return notReady(reply, err)
	case ourCertificateRefused.MatchString(err.Error()):
		return Result{Reason: model.ReasonUnauthorized, Message: "our client certificate is refused: " + kube.Describe(err)}
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		at = stageDNS
	} else if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		at = stageTLS
	}
	const summary = "the apiserver is unreachable"
	detail := at.failure + ": " + kube.Describe(err)
	fault := evidence.Fault{Subject: evidence.Subject{Kind: evidence.APIServer}, Reason: at.reason, Summary: summary, Details: []string{detail}, Stops: evidence.Reads}
	return blackFor(fault, summary+": "+detail)
}

// blameExpiry names the certificate whose end explains a failed handshake or a refusal.
func blameExpiry(result Result, now time.Time) Result {
	for _, c := range result.Evidence.Certificates {
		switch ended := c.Name + " " + expiry.Describe(c.NotAfter, now); {
		case c.NotAfter.After(now):
		case c.Role == expiry.Client && result.Reason == model.ReasonUnauthorized:
			result.Message = ended
		case c.Role != expiry.Client && result.Reason == model.ReasonTLSFailed:
			result.Evidence.Faults[0].Summary, result.Evidence.Faults[0].Since = ended, c.NotAfter
		}
	}
	return result
}

func notReady(reply kube.Reply, err error) Result {
	var checks []string
	for _, match := range failedCheck.FindAllSubmatch(reply.Body, 50) {
		checks = append(checks, string(match[1]))
	}
	if len(checks) == 0 {
		return Result{State: Black, Reason: model.ReasonNotReady, Message: "the apiserver is not ready: " + kube.Describe(err)}
	}
	message := "the apiserver is not ready; these checks fail: " + firstFew(checks)
	// It still answers us, but not those who come through a load balancer.
	fault := evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.APIServer}, Reason: model.ReasonNotReady, Summary: message,
		Stops:       evidence.NodeLeases | evidence.LeaderLeases,
		Consequence: "load balancers take it out of service, and a kubelet may restart it",
	}
	if slices.ContainsFunc(checks, func(check string) bool { return strings.HasPrefix(check, "etcd") }) {
		fault = evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.Etcd}, Reason: model.ReasonEtcdUnavailable, Summary: "the apiserver cannot reach etcd",
			Details: []string{message}, Stops: evidence.Reads | evidence.Writes,
		}
	}
	return blackFor(fault, message, checks...)
}
