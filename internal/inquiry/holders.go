package inquiry

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/admission"
	"github.com/blackwatch-dev/blackwatch/internal/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
)

const (
	controllerManager, scheduler = "kube-controller-manager", "kube-scheduler"
	identityLabel                = "apiserver.kubernetes.io/identity"

	// identityPatience is for an apiserver's own Lease, which lasts an hour but is renewed every 10 s.
	identityPatience = 14 * time.Second
	leastPatience    = 3 * time.Second
)

// A group is the holders of one sort of Lease. They renew all the time, so they show what becomes of real writes.
type group int

const (
	leaders    group = iota // kube-controller-manager and kube-scheduler, or else the add-on that is asked about
	kubelets                // a sample of them
	apiservers              // which nothing throttles, and whose credentials never expire
	groups
)

var groupFacts = [groups]struct {
	leases string
	stops  evidence.Capability
}{
	leaders:    {"leader Leases", evidence.LeaderLeases},
	kubelets:   {"node Leases", evidence.NodeLeases},
	apiservers: {"the apiserver's own Lease", evidence.LeaderLeases},
}

// holders is one group at one moment.
type holders struct {
	count, overdue int
	// renewTimes changes when any of them renews.
	renewTimes string
	// oldest is the Lease that is least likely to change under a dry run, and youngest the age of the one renewed last.
	oldest   *coordinationv1.Lease
	youngest time.Duration
}

// silent reports whether there are some, and all are overdue.
func (h holders) silent() bool { return h.count > 0 && h.overdue == h.count }

// A roll is all the groups at one moment. A group that we may not read is empty.
type roll [groups]holders

func groupOf(lease *coordinationv1.Lease) group {
	switch {
	case lease.Namespace == corev1.NamespaceNodeLease:
		return kubelets
	case lease.Labels[identityLabel] == "kube-apiserver":
		return apiservers
	}
	return leaders
}

func (r *roll) add(lease *coordinationv1.Lease, now time.Time) {
	g, patience := groupOf(lease), leastPatience
	if g == apiservers {
		patience = identityPatience
	} else if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		patience = max(time.Duration(*seconds)*time.Second/3, patience)
	}
	stamp := leaseage.StampOf(lease)
	if stamp.Written.IsZero() {
		stamp.Written = stamp.Renewed
	}
	h, age := &r[g], now.Sub(stamp.Written)
	if h.count == 0 || age < h.youngest {
		h.youngest = age
	}
	if h.count == 0 || stamp.Renewed.Before(leaseage.StampOf(h.oldest).Renewed) {
		h.oldest = lease
	}
	if h.count++; age > patience {
		h.overdue++
	}
	h.renewTimes += stamp.Renewed.Format(time.RFC3339Nano)
}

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

// A leaseSample is what one source gave. It is empty if we may not read the source, or the Lease does not exist.
type leaseSample struct {
	leases []coordinationv1.Lease
	// at is by the apiserver's clock.
	at      time.Time
	stalled time.Duration
	err     error
}

func (p *renewals) sample(ctx context.Context, source leaseSource) leaseSample {
	if !may(ctx, p.conn, source.toRead()) {
		return leaseSample{}
	}
	reply, stalled, err := p.timedRead(ctx, kube.Request{Path: kube.Leases.Path(source.namespace, source.name), Query: source.query})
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
	return leaseSample{leases: list.Items, at: cmp.Or(reply.Date(), reply.Received), stalled: stalled, err: err}
}

// callRoll reads consistently, so how long it takes is also a measure of etcd.
func (p *renewals) callRoll(ctx context.Context) (r roll, slowest time.Duration, err error) {
	samples := make([]leaseSample, len(leaseSources))
	loop.Each(leaseSources, loop.Unlimited, func(i int, source leaseSource) { samples[i] = p.sample(ctx, source) })
	for _, sample := range samples {
		slowest, err = max(slowest, sample.stalled), cmp.Or(err, sample.err)
		for i := range sample.leases {
			r.add(&sample.leases[i], sample.at)
		}
	}
	if err != nil {
		return roll{}, slowest, err
	}
	// Its silence says nothing unless there are others to compare it with.
	if p.addOn != nil && r[apiservers].count > 0 {
		r[leaders] = holders{count: 1, overdue: 1, oldest: p.addOn}
	}
	return r, slowest, nil
}

// stall is the shortest wait for etcd that we call a stall.
const stall = 3 * time.Second

// timedRead says how long a read waited for etcd, if that was a stall. To tell etcd from the network, a queue or a
// busy apiserver, it asks meanwhile for /version, which shares all of those.
func (p *renewals) timedRead(ctx context.Context, request kube.Request) (reply kube.Reply, stalled time.Duration, err error) {
	ctx, cancel := context.WithTimeout(kube.Urgent(ctx), p.Timeout)
	defer cancel()
	answered := make(chan bool, 1)
	control := time.AfterFunc(stall/2, func() {
		ctx, cancel := context.WithTimeout(ctx, stall/3)
		defer cancel()
		_, err := p.conn.Do(ctx, kube.Request{Path: "/version"})
		answered <- err == nil
	})
	began := time.Now()
	reply, err = p.conn.Do(ctx, request)
	if took := time.Since(began); !control.Stop() && <-answered && took >= stall {
		stalled = took
	}
	return reply, stalled, err
}

// toRenew asks by name for a controller's Lease, since a role may list those. The names of the others come and go.
func toRenew(lease *coordinationv1.Lease) kube.Access {
	if groupOf(lease) == leaders {
		return onLeases("update", lease.Namespace, lease.Name)
	}
	return onLeases("update", lease.Namespace, "")
}

// tryRenewal sends a holder's renewal as a dry run of ours. It reports whether admission let it pass, or who did not.
func tryRenewal(ctx context.Context, conn *kube.Connection, lease *coordinationv1.Lease, patience time.Duration) (outcome trial) {
	if lease == nil || !may(ctx, conn, toRenew(lease)) {
		return outcome
	}
	ctx, cancel := context.WithTimeout(kube.Urgent(ctx), patience)
	defer cancel()
	lease = lease.DeepCopy()
	lease.Spec.RenewTime = new(metav1.NowMicro())
	err := kube.Send(ctx, conn, kube.Request{Method: http.MethodPut, Path: kube.Leases.Path(lease.Namespace, lease.Name), Query: dryRun}, lease)
	outcome.passed = err == nil
	outcome.denier, outcome.denied = denierOf(err)
	if webhook, failed := admission.FailedCall(err); failed {
		outcome.blocked = "fails at webhook " + webhook
	} else if errors.Is(err, context.DeadlineExceeded) {
		outcome.blocked = fmt.Sprintf("takes over %s", patience)
	} else if !outcome.denied && kube.Transient(err) {
		outcome.lost = err
	}
	return outcome
}

// A trial is the outcome of a dry run. It may have neither passed nor been denied.
type trial struct {
	passed, denied bool
	denier         denier
	// blocked says how it failed, if as behind a webhook that is dead or hangs.
	blocked string
	// lost is why admission gave no answer.
	lost error
}
