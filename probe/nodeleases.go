package probe

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/census"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/policy"
	"github.com/blackwatch-dev/blackwatch/internal/queue"
)

// NodeLeases asks whether kubelets are renewing their Leases.
//
// Run it again at each result's Next, which is the latest moment that still finds an outage on time.
// That takes about three requests a minute. Nodes are read once some Lease is late or, if the spec selects or groups
// them, every five minutes.
func NodeLeases(cluster *kube.Connection, spec config.NodeLeasesProbe, opts LeaseOptions) Excuser {
	spec = spec.WithDefaults()
	p := &nodeLeases{conn: cluster, spec: spec, opts: opts}
	p.quorum = policy.Quorum{
		GracePeriod: spec.GracePeriod, FailureFraction: spec.FailureFraction, MinNodes: spec.MinNodes,
		Selective: spec.NodeSelector != "", RequireAlive: spec.RequireAlive, WaitForReady: spec.WaitForReady,
	}
	p.tracker = leaseage.Tracker{Threshold: p.quorum.Threshold(), GracePeriod: spec.GracePeriod, OneRead: opts.OneRound}
	if opts.OneRound {
		p.quorum.Record(time.Now(), model.Up) // no later round would settle a doubt
	} else {
		p.quorum.Unsettle(time.Now()) // we may be starting in the middle of a recovery
	}
	return p
}

type nodeLeases struct {
	silence
	conn   *kube.Connection
	spec   config.NodeLeasesProbe
	opts   LeaseOptions
	census census.Options
	quorum policy.Quorum

	list    nodeList
	enquiry enquiry
	// holdDue is when the next look is expected to turn Black, and zero if it is not.
	holdDue time.Time

	// storageRefused is set from a write that storage refused until a list shows that it has taken one.
	// stuckAt is the resource version of the first list in between.
	storageRefused atomic.Bool
	stuckAt        string
}

// StorageRefused says that the cluster's storage takes no writes, so that kubelets cannot renew although reads work.
// It may be called at any time.
func (p *nodeLeases) StorageRefused() { p.storageRefused.Store(true) }

func (p *nodeLeases) Probe(ctx context.Context) Result {
	began := time.Now()
	result := p.look(ctx)
	p.quorum.Record(began, result.State)
	return result
}

// A reading is the Leases at one moment.
type reading struct {
	ages map[string]leaseage.Age
	at   time.Time
	late sets.Set[string]
	// all counts every Lease, whether or not its node does.
	all policy.Tally
	// next is the earliest that a Lease which is not late can be silent.
	next time.Time
}

func (p *nodeLeases) look(ctx context.Context) Result {
	finishRecount := p.startRecount(ctx)
	ages, now, err := p.readLeases(ctx)
	finishRecount()
	if err != nil {
		result := p.readFailed(now, err, "list leases in "+corev1.NamespaceNodeLease)
		if time.Since(p.tracker.BlindSince()) >= p.spec.GracePeriod/4 {
			p.quorum.Unsettle(time.Now())
		}
		return result
	}

	r := reading{ages: ages, at: now, late: sets.New[string](), all: p.quorum.Count(ages, now), next: now.Add(p.tracker.Threshold)}
	for name, age := range ages {
		if p.quorum.Late(age, now) {
			r.late.Insert(name)
		} else {
			r.next = earliest(r.next, age.SilentAt)
		}
	}
	result := p.judge(ctx, r)
	result.Warnings = append(result.Warnings, steppedBack(ages)...)
	return result
}

func (p *nodeLeases) judge(ctx context.Context, r reading) Result {
	p.holdDue = time.Time{}
	recovering := p.quorum.Recovering(r.at)
	allWell := len(r.late) == 0 && !r.all.TooFew && !p.quorum.Overdue(r.all.Crossing, r.at) && !recovering
	if allWell && p.spec.NodeSelector == "" && p.spec.GroupBy == "" {
		p.quorum.Forget()
		p.list = nodeList{}
		return allRenewing(r, r.all.Crossing.LookAt)
	}

	j := p.quorum.Judge(r.ages, r.at)
	if p.listIsStale(ctx, r, j) {
		err := p.listNodes(ctx, r)
		if err != nil && !allWell {
			result := couldNotLook(err, "list nodes")
			if kube.Transient(err) {
				result.Next = p.soon()
			}
			return result
		} else if err != nil {
			// The nodes that count could be the very ones whose Leases are oldest.
			return allRenewing(r, r.at.Add(p.tracker.Threshold/3))
		}
		j = p.quorum.Judge(r.ages, r.at)
	}
	if p.enquire(ctx, j) {
		j = p.quorum.Judge(r.ages, r.at)
	}
	if recovering && j.State.Working() {
		p.quorum.Settle()
	}
	if !j.Alarm.IsZero() && j.State != model.Black {
		p.holdDue = j.LookAt
	}
	result := p.describe(ctx, j)
	if j.Alarm.IsZero() {
		result.Next = earliest(result.Next, r.next)
	}
	return result
}

func allRenewing(r reading, lookAt time.Time) Result {
	message := fmt.Sprintf("all %d node Leases are being renewed", len(r.ages))
	result := Result{State: Up, Reason: ReasonNodesRenewing, Message: message, Next: earliest(r.next, lookAt)}
	result.Evidence.Margin = margin(r.all, "")
	return result
}

// readLeases returns when the read was sent, also if it fails.
func (p *nodeLeases) readLeases(ctx context.Context) (ages map[string]leaseage.Age, sent time.Time, err error) {
	ctx, done := p.turnToRead(ctx)
	defer done()
	ctx, cancel := p.readContext(ctx)
	defer cancel()
	sent = time.Now()
	stamps, list, err := census.Stamps(ctx, p.reader(p.conn), p.tracker.Len())
	if err != nil {
		return nil, sent, err
	}
	if p.storageRefused.Load() {
		p.tracker.Excuse(list.First.Received)
		if p.stuckAt == "" {
			p.stuckAt = list.ResourceVersion
		} else if p.stuckAt != list.ResourceVersion {
			p.stuckAt = ""
			p.storageRefused.Store(false)
		}
	}
	return p.observe(list.First, stamps), list.First.Sent, nil
}

func (p *nodeLeases) turnToRead(ctx context.Context) (_ context.Context, done func()) {
	switch {
	case !p.mayLeadToHold():
		return queue.Turn(ctx, queue.Polling)
	case !p.tracker.BlindSince().IsZero():
		// Time in line would pass for an outage of the apiserver, which starts the threshold afresh.
		return ctx, func() {}
	}
	return queue.Turn(ctx, queue.Deciding)
}

// mayLeadToHold is false once the hold is decided, and while the apiserver is so plainly away that the threshold will
// start afresh. The probe's requests then yield to those of other targets.
func (p *nodeLeases) mayLeadToHold() bool { return p.quorum.Last() != model.Black && !p.longBlind() }

func (p *nodeLeases) readContext(ctx context.Context) (context.Context, context.CancelFunc) {
	if p.opts.ReadTimeout == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, p.opts.ReadTimeout)
}
