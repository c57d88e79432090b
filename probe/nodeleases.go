package probe

import (
	"context"
	"fmt"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/leaseage"
)

// eligibilityLife is how long a list of nodes serves while the same few Leases stay late.
const eligibilityLife = 5 * time.Minute

// NodeLeases asks whether kubelets are renewing their Leases.
//
// Run it again at each result's Next, which is the earliest moment at which the answer could have changed.
// That finds an outage on time with about three requests a minute. Nodes are read only once some Lease is late.
func NodeLeases(cluster *rest.Config, spec config.NodeLeasesProbe, opts LeaseOptions) Excuser {
	p := &nodeLeases{conn: kube.For(cluster), spec: spec, listNodes: opts.EligibleNodes}
	p.tracker = leaseage.Tracker{Threshold: spec.GracePeriod * 3 / 4, OneRead: opts.OneRound}
	if opts.OneRound {
		p.last = Up // no later round would settle a doubt
	}
	if p.listNodes == nil {
		p.listNodes = p.matchingNodes
	}
	return p
}

type nodeLeases struct {
	silence
	conn      *kube.Connection
	spec      config.NodeLeasesProbe
	listNodes func(context.Context, string) ([]string, error)

	// The eligible nodes, when they were listed, and which Leases were late then.
	eligible, lateThen sets.Set[string]
	listed             time.Time
	// The state of the previous result and, if that is not Up, when the run of looks that were not Up began.
	last   State
	leftUp time.Time
}

func (p *nodeLeases) Probe(ctx context.Context) Result {
	if p.last == Up || p.leftUp.IsZero() {
		p.leftUp = time.Now()
	}
	result := p.look(ctx)
	p.last = result.State
	return result
}

func (p *nodeLeases) look(ctx context.Context) Result {
	var stamps []leaseage.Stamp
	query := kube.Query{Resource: kube.Leases, Namespace: corev1.NamespaceNodeLease}
	list, err := kube.ListBuiltIn(ctx, p.conn, query, func(l *coordinationv1.Lease) { stamps = append(stamps, leaseage.StampOf(l)) })
	if err != nil {
		return p.readFailed(err, "list leases in "+corev1.NamespaceNodeLease)
	}
	ages := p.observe(list.First, stamps)

	// Late comes well before silent, so that the nodes are known by the time every second counts.
	late, nextLate := sets.New[string](), list.First.Sent.Add(p.tracker.Threshold)
	for name, age := range ages {
		if age.Standing != leaseage.Alive || list.First.Sent.Sub(age.Renewed) > p.tracker.Threshold*2/3 {
			late.Insert(name)
		} else {
			nextLate = earliest(nextLate, age.SilentAt)
		}
	}
	switch {
	case len(ages) < p.spec.MinNodes:
		return p.tooFew(len(ages))
	case len(late) == 0:
		p.eligible, p.lateThen, p.listed = nil, nil, time.Time{}
		return Result{State: Up, Reason: "NodesRenewing", Message: fmt.Sprintf("all %d node Leases are being renewed", len(ages)), Next: nextLate}
	}

	result, sinceListed := p.judge(ages, late), time.Since(p.listed)
	switch {
	case sinceListed < p.tracker.Threshold*2/3:
		return result
	case result.State == Up && sinceListed < eligibilityLife && p.lateThen.IsSuperset(late):
		result.Next = earliest(result.Next, nextLate)
		return result
	}
	names, err := p.listNodes(kube.Urgent(ctx), p.spec.NodeSelector)
	if err != nil {
		return couldNotLook(err, "list nodes")
	}
	p.eligible, p.lateThen, p.listed = sets.New(names...), late, time.Now()
	return p.judge(ages, late)
}

// judge does not turn Up while enough nodes are about to be silent. Kubelets come back one by one, and a release in
// the gap between the first return and the last crossing would be followed by a second hold.
func (p *nodeLeases) judge(ages map[string]leaseage.Age, late sets.Set[string]) Result {
	var (
		silent           []string
		doubtful, fading int
		deadlines        []leaseage.Age
	)
	for name, age := range ages {
		if !p.eligible.Has(name) {
			continue
		}
		deadlines = append(deadlines, age)
		switch age.Standing {
		case leaseage.Silent:
			silent = append(silent, name)
		case leaseage.Doubtful:
			doubtful++
		case leaseage.Alive:
			if p.last != Up && late.Has(name) && age.Renewed.Before(p.leftUp) {
				fading++
			}
		}
	}
	nodes := len(deadlines)
	if nodes < max(p.spec.MinNodes, 1) {
		return p.tooFew(nodes)
	}
	needed := 1
	for needed < nodes && float64(needed)/float64(nodes) < p.spec.FailureFraction {
		needed++
	}
	slices.SortFunc(deadlines, func(a, b leaseage.Age) int { return a.SilentAt.Compare(b.SilentAt) })
	crossing := deadlines[needed-1]
	slices.Sort(silent)

	result := Result{
		Message:        fmt.Sprintf("%d of %d nodes have not renewed their Lease for %s", len(silent), nodes, p.tracker.Threshold),
		SilentFraction: float64(len(silent)) / float64(nodes),
	}
	switch {
	case len(silent) >= needed, p.last == Black && len(silent) > 0 && len(silent)+fading >= needed:
		result.State, result.Reason, result.Next = Black, "NodesSilent", p.soon()
		if len(silent) < needed {
			result.Message += fmt.Sprintf(", and %d more nearly as long", fading)
		}
		result.Message += ": " + firstFew(silent)
		result.Culprits, result.SilentSince = slices.Clone(silent[:min(len(silent), mostCulprits)]), crossing.Renewed
	case len(silent)+doubtful+fading >= needed:
		result.Reason, result.Next = "AwaitingRenewal", earliest(p.soon(), crossing.SilentAt)
		result.Message = fmt.Sprintf("waiting to see whether %d of %d nodes renew their Lease", len(silent)+doubtful+fading, nodes)
	default:
		result.State, result.Reason, result.Next = Up, "NodesRenewing", crossing.SilentAt
		if len(silent) == 0 {
			result.Message = fmt.Sprintf("all %d eligible nodes are renewing their Lease", nodes)
		}
	}
	return result
}

func (p *nodeLeases) tooFew(nodes int) Result {
	return Result{
		State: Up, Reason: "TooFewNodes", Next: time.Now().Add(p.tracker.Threshold * 2 / 3),
		Message: fmt.Sprintf("%d eligible nodes are too few to tell an outage from a dead node (minNodes is %d)", nodes, p.spec.MinNodes),
	}
}

func (p *nodeLeases) matchingNodes(ctx context.Context, selector string) ([]string, error) {
	var names []string
	_, err := kube.ListMetadata(ctx, p.conn, kube.Query{Resource: kube.Nodes, Labels: selector},
		func(node *metav1.PartialObjectMetadata) { names = append(names, node.Name) })
	return names, err
}
