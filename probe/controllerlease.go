package probe

import (
	"context"
	"fmt"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// ControllerLease asks whether a controller renews its leader Lease.
func ControllerLease(cluster *kube.Connection, spec config.ControllerLeaseProbe, opts LeaseOptions) Excuser {
	p := &controllerLease{conn: cluster, spec: spec.WithDefaults()}
	p.tracker = leaseage.Tracker{Threshold: p.spec.StaleAfter, OneRead: opts.OneRound}
	return p
}

type controllerLease struct {
	silence
	conn *kube.Connection
	spec config.ControllerLeaseProbe

	lastRead time.Time
	// resyncTime is how much longer than StaleAfter the controller has to come back from an outage of the apiserver.
	resyncTime time.Duration
}

// A controller that lost its Lease in an outage starts again, and may fill its caches before it asks for the Lease,
// as kube-scheduler does. client-go's pause between two lists doubles with each failure, up to a minute, and the first
// list after the outage can fail too: an apiserver that has just started refuses what its roles allow.
const (
	shortestOutage = 20 * time.Second
	longestResync  = 2 * time.Minute
)

// allowForResync keeps a Lease in doubt while its holder may be waiting out those pauses.
func (p *controllerLease) allowForResync(age leaseage.Age, now time.Time) leaseage.Age {
	if away := now.Sub(p.lastRead); age.Standing == leaseage.Doubtful && !p.lastRead.IsZero() && away > shortestOutage {
		p.resyncTime = max(p.resyncTime, min(2*away, longestResync))
	}
	p.lastRead = now
	if until := age.SilentAt.Add(p.resyncTime); age.Standing == leaseage.Silent && now.Before(until) {
		age.Standing, age.LookAt = leaseage.Doubtful, until
	}
	if age.Standing != leaseage.Doubtful {
		p.resyncTime = 0
	}
	return age
}

func (p *controllerLease) Probe(ctx context.Context) Result {
	name, began := p.spec.Name, time.Now()
	var lease coordinationv1.Lease
	reply, err := p.reader(p.conn).Do(ctx, kube.Request{Path: kube.Leases.Path(p.spec.Namespace, name)})
	if err == nil {
		err = kube.Decode(reply.Body, &lease)
	}
	switch {
	case apierrors.IsNotFound(err):
		return Result{Reason: model.ReasonLeaseMissing, Message: fmt.Sprintf("there is no Lease %s/%s", p.spec.Namespace, name)}
	case err != nil:
		return p.readFailed(began, err, "get leases in "+p.spec.Namespace)
	}

	age := p.observe(reply, []leaseage.Stamp{leaseage.StampOf(&lease)})[lease.Name]
	switch age = p.allowForResync(age, reply.Received); age.Standing {
	case leaseage.Silent:
		return Result{
			State: Black, Reason: model.ReasonControllerSilent, Culprits: []string{name}, SilentSince: age.Renewed,
			Message: fmt.Sprintf("%s has been silent for %s", name, duration.HumanDuration(time.Since(age.Renewed))),
		}
	case leaseage.Alive:
		return Result{State: Up, Reason: model.ReasonControllerRenewing, Message: name + " is renewing its Lease", Next: age.LookAt}
	default:
		return Result{
			Reason: model.ReasonAwaitingRenewal, Message: fmt.Sprintf("giving %s time to renew its Lease", name),
			Next: model.Earliest(p.soon(), age.LookAt),
		}
	}
}
