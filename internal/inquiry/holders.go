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
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/admission"
	"github.com/blackwatch-dev/blackwatch/internal/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/leaseage"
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

// A roll is all the groups at one moment. A group that we may not list is empty.
type roll [groups]holders

func (r *roll) add(lease *coordinationv1.Lease, now time.Time) {
	g, patience := leaders, leastPatience
	if seconds := lease.Spec.LeaseDurationSeconds; seconds != nil {
		patience = max(time.Duration(*seconds)*time.Second/3, patience)
	}
	switch {
	case lease.Namespace == corev1.NamespaceNodeLease:
		g = kubelets
	case lease.Labels[identityLabel] == "kube-apiserver":
		g, patience = apiservers, identityPatience
	case lease.Name != controllerManager && lease.Name != scheduler:
		return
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

// The pages are short enough to read often, and hold all of kube-system's Leases.
var leasePages = []struct{ namespace, limit string }{{metav1.NamespaceSystem, "200"}, {corev1.NamespaceNodeLease, "20"}}

// callRoll reads consistently, so how long it takes is also a measure of etcd.
func (p *renewals) callRoll(ctx context.Context) (r roll, slowest time.Duration, err error) {
	for _, page := range leasePages {
		if !may(ctx, p.conn, onLeases("list", page.namespace)) {
			continue
		}
		reply, stalled, err := p.timedRead(ctx, kube.Request{Path: kube.Leases.Path(page.namespace), Query: url.Values{"limit": {page.limit}}})
		slowest = max(slowest, stalled)
		var list coordinationv1.LeaseList
		if err == nil {
			err = json.Unmarshal(reply.Body, &list)
		}
		if err != nil {
			return r, slowest, err
		}
		now := cmp.Or(reply.Date(), reply.Received)
		for i := range list.Items {
			r.add(&list.Items[i], now)
		}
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

// tryRenewal sends a holder's renewal as a dry run of ours. It reports whether admission let it pass, or who did not.
func tryRenewal(ctx context.Context, conn *kube.Connection, lease *coordinationv1.Lease, patience time.Duration) (outcome trial) {
	if lease == nil || !may(ctx, conn, onLeases("update", lease.Namespace)) {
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
