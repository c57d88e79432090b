package diagnose

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"net"
	"net/http/httptrace"
	"reflect"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

// replicaTimeout keeps one apiserver that hangs from using up the time for the others.
const replicaTimeout = 3 * time.Second

var (
	getKeys             = kube.Access{Verb: "get", URL: diagnosis.KeysURL}
	getIssuer           = kube.Access{Verb: "get", URL: diagnosis.IssuerURL}
	listSystemNamespace = kube.Access{Verb: "list", Resource: kube.Namespaces, Name: metav1.NamespaceSystem}
)

// An apiPath is one way to the apiservers, and the grants that we lack on it.
type apiPath struct {
	name    string
	conn    *kube.Connection
	missing []kube.Access
}

func (p *apiPath) review(ctx context.Context) {
	p.missing = missingOf(ctx, p.conn, getKeys, getIssuer, listSystemNamespace)
}

// readReplicas shares some connections out among the paths. It returns the revision that all were expected to have reached:
// the one that is given or, if that is zero, the newest that it read.
func readReplicas(ctx context.Context, paths []apiPath, connections int, revision uint64) ([]diagnosis.Replica, uint64) {
	var ends []apiPath
	for _, path := range paths {
		addresses := (&apiServer{conn: path.conn, resolve: net.DefaultResolver.LookupNetIP}).addresses(ctx)
		for i := range max(connections/len(paths), len(addresses)) {
			end := apiPath{name: path.name, conn: path.conn.Fresh(), missing: path.missing}
			if address := addresses[i%len(addresses)]; address.IsValid() {
				end.conn = path.conn.FreshAt(address)
			}
			defer end.conn.Close()
			ends = append(ends, end)
		}
	}
	replicas := make([]diagnosis.Replica, len(ends))
	loop.Each(ends, loop.Unlimited, func(i int, end apiPath) { replicas[i] = end.readReplica(ctx) })
	if revision == 0 {
		for _, r := range replicas {
			revision = max(revision, r.Revision)
		}
	}
	// Reads of one etcd never go back in time.
	loop.Each(ends, loop.Unlimited, func(i int, end apiPath) {
		if r := &replicas[i]; r.Revision != 0 && r.Revision < revision {
			_, again := end.readStorage(ctx)
			r.Behind = again != 0 && again < revision
		}
	})
	return replicas, revision
}

func (p *apiPath) readReplica(ctx context.Context) diagnosis.Replica {
	ctx, cancel := context.WithTimeout(ctx, replicaTimeout)
	defer cancel()
	var handshake atomic.Pointer[tls.ConnectionState]
	trace := &httptrace.ClientTrace{TLSHandshakeDone: func(state tls.ConnectionState, _ error) { handshake.Store(&state) }}
	info, err := kube.Get[version.Info](httptrace.WithClientTrace(ctx, trace), p.conn, "/version")
	r := diagnosis.Replica{Path: p.name, Version: info.GitVersion, RejectsUs: apierrors.IsUnauthorized(err)}
	if err != nil {
		return r
	}
	if state := handshake.Load(); state != nil {
		r.Chain = state.PeerCertificates
	}
	// From here on, a read that fails leaves nothing to compare.
	if api, _ := kube.Get[metav1.APIVersions](ctx, p.conn, "/api"); len(api.ServerAddressByClientCIDRs) > 0 {
		r.Address, _, _ = net.SplitHostPort(api.ServerAddressByClientCIDRs[0].ServerAddress)
	}
	if !slices.Contains(p.missing, getKeys) {
		r.Keys = p.readKeys(ctx)
	}
	if !slices.Contains(p.missing, getIssuer) {
		provider, _ := kube.Get[struct{ Issuer string }](ctx, p.conn, getIssuer.URL)
		r.Issuer = provider.Issuer
	}
	if !slices.Contains(p.missing, listSystemNamespace) {
		r.Cluster, r.Revision = p.readStorage(ctx)
	}
	return r
}

func (p *apiPath) readKeys(ctx context.Context) (ids []string) {
	var set struct{ Keys []struct{ Kid string } }
	reply, err := p.conn.Do(ctx, kube.Request{Path: getKeys.URL, Accept: "application/jwk-set+json"})
	if err != nil || json.Unmarshal(reply.Body, &set) != nil {
		return nil
	}
	for _, key := range set.Keys {
		ids = append(ids, key.Kid)
	}
	slices.Sort(ids)
	return ids
}

func (p *apiPath) readStorage(ctx context.Context) (cluster string, revision uint64) {
	ctx, cancel := context.WithTimeout(ctx, replicaTimeout)
	defer cancel()
	query := kube.Query{Resource: kube.Namespaces, Name: metav1.NamespaceSystem}
	list, _ := kube.ListBuiltIn(ctx, p.conn, query, func(namespace *corev1.Namespace) { cluster = string(namespace.UID) })
	revision, _ = strconv.ParseUint(list.ResourceVersion, 10, 64)
	return cluster, revision
}

// sameCredential reports whether both connections show the apiserver the same thing.
func sameCredential(a, b *kube.Connection) bool {
	first, errA := a.Current()
	second, errB := b.Current()
	return errA == nil && errB == nil && first.BearerToken == second.BearerToken && first.BearerTokenFile == second.BearerTokenFile &&
		bytes.Equal(first.CertData, second.CertData) && first.CertFile == second.CertFile &&
		reflect.DeepEqual(first.ExecProvider, second.ExecProvider) && reflect.DeepEqual(first.AuthProvider, second.AuthProvider)
}
