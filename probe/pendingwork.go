package probe

import (
	"context"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// LongestPendingWorkPause is how long a look of [PendingWork] may wait to see whether a controller gets on.
const LongestPendingWorkPause = progressPause + observePause

// PendingWork returns a probe that is Black when the scheduler, the controller-manager or the cloud controller leaves
// work undone, in any namespace. A Lease is renewed by a goroutine of its own, so it does not show that.
// The probe reads no pod that has a node. Set oneRound if it will not be run again.
func PendingWork(cluster *kube.Connection, spec config.PendingWorkProbe, oneRound bool) Excuser {
	return &pendingWork{cluster: cluster, spec: spec.WithDefaults(), oneRound: oneRound}
}

type pendingWork struct {
	excuse
	cluster    *kube.Connection
	spec       config.PendingWorkProbe
	oneRound   bool
	unobserved generationLag
	// These are when all workloads, and all nodes, are next listed.
	workloadsDue, nodesDue time.Time
}

// A workCheck returns the fault of one controller, or nil. If it fails, need says what it asked for.
type workCheck func(context.Context) (_ *evidence.Fault, need string, err error)

func (p *pendingWork) Probe(ctx context.Context) Result {
	var leases []coordinationv1.Lease
	listed, err := kube.ListBuiltIn(ctx, p.cluster, kube.Query{Resource: kube.Leases, Namespace: metav1.NamespaceSystem}, func(lease *coordinationv1.Lease) {
		if slices.ContainsFunc(p.spec.Controllers, func(name string) bool { return strings.HasSuffix(lease.Name, name) }) {
			leases = append(leases, *lease.DeepCopy())
		}
	})
	var (
		found       []evidence.Fault
		keepingUp   []string
		failedReads []Result
	)
	if err != nil {
		failedReads = append(failedReads, couldNotLook(err, "list leases in "+metav1.NamespaceSystem))
	}
	for _, name := range p.spec.Controllers {
		check := p.checkOf(ctx, name, leases, listed.At())
		if check == nil {
			continue
		}
		switch fault, need, err := check(ctx); {
		case err != nil:
			failedReads = append(failedReads, couldNotLook(err, need))
		case fault != nil:
			found = append(found, *fault)
		default:
			keepingUp = append(keepingUp, name)
		}
	}
	// A controller that was kept from its work starts again, and fills its caches first.
	if len(found) > 0 && time.Since(p.excusedBefore()) < longestResync {
		return Result{Reason: model.ReasonAwaitingRenewal, Message: "giving " + found[0].Subject.Name + " time to catch up"}
	}
	return pendingWorkResult(found, keepingUp, failedReads)
}

// checkOf returns nil for a controller that the cluster does not have.
func (p *pendingWork) checkOf(ctx context.Context, name string, leases []coordinationv1.Lease, now time.Time) workCheck {
	// A distribution may put its own name first, as in k3s-cloud-controller-manager.
	own := slices.DeleteFunc(slices.Clone(leases), func(lease coordinationv1.Lease) bool { return !strings.HasSuffix(lease.Name, name) })
	switch {
	case len(own) == 0 && (name == config.CloudController || isBareAPIServer(ctx, p.cluster)):
		return nil
	case name == config.Scheduler:
		return p.unscheduledPods
	case name == config.ControllerManager:
		return p.unobservedChanges
	}
	return func(ctx context.Context) (*evidence.Fault, string, error) {
		return p.uninitializedNodes(ctx, cloudSilence(own, now, p.spec.StaleAfter))
	}
}

var getRootCA = kube.Access{Verb: "get", Resource: kube.ConfigMaps, Namespace: metav1.NamespaceSystem, Name: "kube-root-ca.crt"}

// isBareAPIServer tells a control plane that never had controllers from one that hides their Leases, or needs none.
// Publishing this ConfigMap is among a controller-manager's first jobs.
func isBareAPIServer(ctx context.Context, cluster *kube.Connection) bool {
	_, err := cluster.Do(ctx, kube.Request{Path: getRootCA.Resource.Path(getRootCA.Namespace, getRootCA.Name)})
	return apierrors.IsNotFound(err)
}

// pendingWorkResult sums up the controllers that have a fault, those that have none, and the reads that failed.
func pendingWorkResult(found []evidence.Fault, keepingUp []string, failedReads []Result) Result {
	var result Result
	notForbidden := slices.IndexFunc(failedReads, func(r Result) bool { return r.Reason != model.ReasonNotPermitted })
	switch {
	case len(found) > 0:
		worst := found[max(slices.IndexFunc(found, func(f evidence.Fault) bool { return !f.Degraded }), 0)]
		result = Result{State: Black, Reason: worst.Reason, Evidence: evidence.Evidence{Faults: found}}
		if worst.Degraded {
			result.State = Degraded
		}
		var summaries []string
		for _, f := range found {
			summaries, result.Culprits = append(summaries, f.Summary), append(result.Culprits, f.Subject.Name)
		}
		result.Message = strings.Join(summaries, "; ")
	case notForbidden >= 0:
		return failedReads[notForbidden]
	case len(keepingUp) > 0:
		result = Result{State: Up, Reason: model.ReasonNoWorkWaiting, Message: "no work waits for " + strings.Join(keepingUp, ", ")}
	case len(failedReads) > 0:
		return failedReads[len(failedReads)-1]
	default:
		return Result{Reason: model.ReasonNoControllers, Message: "nothing shows that this control plane has such controllers"}
	}
	if len(failedReads) > 0 {
		last := failedReads[len(failedReads)-1]
		result.Evidence.Unseen = &evidence.Unseen{Reason: last.Reason, Message: last.Message}
	}
	return result
}

// idleController returns the fault of a controller that leaves work undone. Its subject is the one that a silent
// controller has, so the two make one finding.
func idleController(name, reason string, stops evidence.Capability) *evidence.Fault {
	return &evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Controller, Name: name}, Reason: reason,
		Stops: stops,
	}
}
