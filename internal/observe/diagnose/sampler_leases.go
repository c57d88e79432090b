package diagnose

import (
	"cmp"
	"context"
	"encoding/json"
	"net/url"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

const (
	controllerManager, scheduler = config.ControllerManager, config.Scheduler
	identityLabel                = policy.IdentityLabel
)

// A leaseSource is one Lease by its name, or else a list that is short enough to read often.
type leaseSource struct {
	namespace, name string
	query           url.Values
}

// leaseSources ask for just what they need, since kube-system can have any number of other Leases.
var leaseSources = []leaseSource{
	{namespace: metav1.NamespaceSystem, name: controllerManager},
	{namespace: metav1.NamespaceSystem, name: scheduler},
	{namespace: metav1.NamespaceSystem, query: url.Values{"labelSelector": {identityLabel + "=kube-apiserver"}}},
	{namespace: corev1.NamespaceNodeLease, query: url.Values{"limit": {"20"}}},
}

func (s leaseSource) toRead() kube.Access {
	if s.name == "" {
		return onLeases("list", s.namespace, "")
	}
	return onLeases("get", s.namespace, s.name)
}

func onLeases(verb, namespace, name string) kube.Access {
	return kube.Access{Verb: verb, Resource: kube.Leases, Namespace: namespace, Name: name}
}

// A leaseReply is what one source gave. It is empty if we may not read the source, or the Lease does not exist.
type leaseReply struct {
	leases []coordinationv1.Lease
	// at is by the apiserver's clock.
	at      time.Time
	stalled time.Duration
	err     error
}

func (s *Sampler) readSource(ctx context.Context, source leaseSource) leaseReply {
	if !may(ctx, s.conn, source.toRead()) {
		return leaseReply{}
	}
	reply, stalled, err := s.timedRead(ctx, kube.Request{Path: kube.Leases.Path(source.namespace, source.name), Query: source.query})
	var list coordinationv1.LeaseList
	switch {
	case apierrors.IsNotFound(err), apierrors.IsForbidden(err):
		err = nil
	case err != nil:
	case source.name == "":
		err = json.Unmarshal(reply.Body, &list)
	default:
		list.Items = make([]coordinationv1.Lease, 1)
		err = json.Unmarshal(reply.Body, &list.Items[0])
	}
	return leaseReply{leases: list.Items, at: cmp.Or(reply.Date(), reply.Received), stalled: stalled, err: err}
}

// readLeases reads consistently, so how long it takes is also a measure of etcd.
func (s *Sampler) readLeases(ctx context.Context) (sample policy.LeaseSample) {
	replies := make([]leaseReply, len(leaseSources))
	loop.Each(leaseSources, loop.Unlimited, func(i int, source leaseSource) { replies[i] = s.readSource(ctx, source) })
	var err error
	for _, reply := range replies {
		err = cmp.Or(err, reply.err)
		sample.Stalled = max(sample.Stalled, reply.stalled)
		for i := range reply.leases {
			sample.Add(&reply.leases[i], reply.at)
		}
	}
	if err != nil {
		return policy.LeaseSample{Failed: readFailure(err), Stalled: sample.Stalled}
	}
	return sample
}

func readFailure(err error) *policy.LeaseFailure {
	return &policy.LeaseFailure{Why: kube.Describe(err), Transient: kube.Transient(err), Forbidden: apierrors.IsForbidden(err)}
}

// stall is the shortest wait for etcd that we call a stall.
const stall = 3 * time.Second

// timedRead says how long a read waited for etcd, if that was a stall. To tell etcd from the network, a queue or a
// busy apiserver, it asks meanwhile for /version, which shares all of those.
func (s *Sampler) timedRead(ctx context.Context, request kube.Request) (reply kube.Reply, stalled time.Duration, err error) {
	ctx, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	answered := make(chan bool, 1)
	control := time.AfterFunc(stall/2, func() {
		ctx, cancel := context.WithTimeout(ctx, stall/3)
		defer cancel()
		_, err := s.conn.Urgent().Do(ctx, kube.Request{Path: "/version"})
		answered <- err == nil
	})
	began := time.Now()
	reply, err = s.conn.Urgent().Do(ctx, request)
	if took := time.Since(began); !control.Stop() && <-answered && took >= stall {
		stalled = took
	}
	return reply, stalled, err
}
