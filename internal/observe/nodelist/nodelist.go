// Package nodelist finds out about nodes: which there are, when they renewed their Leases, which are asking to be let in,
// and which still answer. What follows from that is for package policy to say.
package nodelist

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
)

const (
	nodeUserPrefix        = "system:node:"
	bootstrapGroup        = "system:bootstrappers"
	openShiftBootstrapper = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper"
)

// SigningRequests is where kubelets ask for certificates.
var SigningRequests = kube.ClusterWide(certificatesv1.GroupName, "certificatesigningrequests")

// Options are what the engine knows of a cluster, and a probe does not.
type Options struct {
	// Nodes, if not nil, replaces the function of that name.
	Nodes func(context.Context, Query, queue.Priority) ([]policy.Node, error)
	// Fleet is set if many clusters may race the grace period at once, so that under a backlog no request is made that can wait.
	Fleet bool
	// Queue, if not nil, is where the lists of Leases and nodes wait their turn.
	Queue *queue.Shared
	// CountDead is set if Nodes has its own way to tell which are dead.
	CountDead bool
	// MayBeEmpty is set if a selector that matches no node is no mistake: a cluster may have no workers.
	MayBeEmpty bool
}

// Query has a label selector, and the keys that name a node's groups. Either may be empty.
type Query struct {
	Selector string
	GroupBy  []string
}

// Nodes lists those that the query finds and keep accepts.
func Nodes(ctx context.Context, conn *kube.Connection, q Query, keep func(*corev1.Node) bool) ([]policy.Node, error) {
	conn, done := conn.ForLargeReply()
	defer done()
	var nodes []policy.Node
	list, err := kube.ListNodes(ctx, conn.Racing(), q.Selector, func(node *corev1.Node) {
		if keep(node) {
			nodes = append(nodes, policy.NodeOf(node, q.GroupBy...))
		}
	})
	local := localTime(list.First)
	for i, n := range nodes {
		nodes[i].UnknownSince, nodes[i].UnmarkedAt = local(n.UnknownSince), local(n.UnmarkedAt)
	}
	return nodes, err
}

// Requests returns each kubelet's latest request for a client certificate, by the name of its node.
func Requests(ctx context.Context, conn *kube.Connection) (map[string]policy.SigningRequest, error) {
	requests := map[string]policy.SigningRequest{}
	query := kube.Query{Resource: SigningRequests, Fields: "spec.signerName=" + certificatesv1.KubeAPIServerClientKubeletSignerName}
	list, err := kube.ListBuiltIn(ctx, conn, query, func(csr *certificatesv1.CertificateSigningRequest) {
		name, ok := applicant(csr.Spec.Request)
		if ok && mayAskFor(csr.Spec, name) && !csr.CreationTimestamp.Time.Before(requests[name].Filed) {
			requests[name] = policy.SigningRequest{Filed: csr.CreationTimestamp.Time, Settled: settled(csr)}
		}
	})
	local := localTime(list.First)
	for name, r := range requests {
		requests[name] = policy.SigningRequest{Filed: local(r.Filed), Settled: local(r.Settled)}
	}
	return requests, err
}

// applicant reads the request itself, since a kubelet that joins files it under the name of a bootstrap token.
func applicant(request []byte) (node string, ok bool) {
	block, _ := pem.Decode(request)
	if block == nil {
		return "", false
	}
	parsed, err := x509.ParseCertificateRequest(block.Bytes)
	if err != nil {
		return "", false
	}
	return strings.CutPrefix(parsed.Subject.CommonName, nodeUserPrefix)
}

// mayAskFor goes by the requester, whom the apiserver records. A node speaks only for itself. A bootstrap identity
// speaks for any node: kubeadm gives all of them one token, and whoever has that can become any of them.
func mayAskFor(request certificatesv1.CertificateSigningRequestSpec, node string) bool {
	if requester, isNode := strings.CutPrefix(request.Username, nodeUserPrefix); isNode {
		return requester == node
	}
	return slices.Contains(request.Groups, bootstrapGroup) || request.Username == openShiftBootstrapper
}

// settled is zero for a request that is approved but not signed: that waits for kube-controller-manager too.
func settled(csr *certificatesv1.CertificateSigningRequest) (at time.Time) {
	for _, c := range csr.Status.Conditions {
		if c.Type != certificatesv1.CertificateApproved || len(csr.Status.Certificate) > 0 {
			at = c.LastUpdateTime.Time
		}
	}
	// Signing sets no condition, and can come long after the approval.
	for _, write := range csr.ManagedFields {
		if !at.IsZero() && write.Time != nil && write.Time.After(at) {
			at = write.Time.Time
		}
	}
	return at
}

// localTime returns what converts the cluster's timestamps to our clock, to about a second. Zero stays zero.
func localTime(reply kube.Reply) func(time.Time) time.Time {
	date := reply.Date()
	return func(t time.Time) time.Time {
		if date.IsZero() || t.IsZero() {
			return t
		}
		return reply.Received.Add(t.Sub(date))
	}
}
