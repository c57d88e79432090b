package remedy

import (
	"context"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
)

// parallelRenewals leaves half of a cluster's urgent requests to the probe and to holds.
const parallelRenewals = 16

// resendBackoff paces a renewal whose connection broke. The jitter parts those that broke together.
var resendBackoff = wait.Backoff{Duration: 10 * time.Millisecond, Factor: 2, Jitter: 3, Steps: 4}

// renewDue renews each Lease that is due by the latest survey. The probe looks again when the next one is.
func (k *keepAlive) renewDue(ctx, current context.Context, _ keepAliveView) (time.Duration, error) {
	k.mu.Lock()
	due, withheld := k.rules.Due(time.Now()), k.rules.Withheld(time.Now())
	k.renewing = len(due) > 0
	k.mu.Unlock()
	for _, why := range slices.Sorted(maps.Keys(withheld)) {
		k.renewals.recordOnce(why, keptNodes, actionKeepAlive, model.Withheld, "not keeping "+describeNodes(withheld[why])+" Ready: "+why)
	}
	if len(due) == 0 {
		switch survey := k.renewer.Intent().survey; {
		case survey == nil:
		case len(survey.Silent) == 0:
			k.renewals = journal{notify: k.Notify} // the next outage is news
		case time.Now().Before(survey.ReleasedUntil):
			return time.Until(survey.ReleasedUntil), nil // the fallback would not wait for the next survey
		}
		return notPolled, nil
	}

	outcomes := make([]renewal, len(due))
	loop.Each(due, parallelRenewals, func(i int, node model.SilentNode) { outcomes[i] = k.renew(ctx, current, node) })
	k.mu.Lock()
	k.renewing = false
	k.mu.Unlock()
	k.tainter.Wake()
	if ctx.Err() == nil {
		k.tellRenewals(due, outcomes)
	}
	return notPolled, nil
}

// A renewal is what came of one. It is zero if the Lease turned out not to need it.
type renewal struct {
	made bool
	err  error
}

func (k *keepAlive) renew(ctx, current context.Context, node model.SilentNode) renewal {
	mayRenew := func() bool { return loop.ConfirmIntent(current, k.intent.get, k.OnLapse) == nil && k.isDue(node) }
	if !mayRenew() {
		return renewal{}
	}
	outcome := renewal{made: true}
	if !k.DryRun {
		outcome = k.patchUntilAnswered(ctx, node, mayRenew)
	}

	k.mu.Lock()
	defer k.mu.Unlock()
	k.rules.Attempted(node, outcome.err != nil, time.Now())
	switch {
	case outcome.err != nil:
		k.attempted, k.failures, k.lastFailure = k.attempted+1, k.failures+1, kube.Describe(outcome.err)
	case outcome.made && !k.DryRun:
		k.attempted, k.lastFailure = k.attempted+1, ""
	}
	return outcome
}

func (k *keepAlive) isDue(node model.SilentNode) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.rules.IsDue(node, time.Now())
}

// patchUntilAnswered sends a renewal again if its connection breaks, as when a load balancer resets some. Left to the next
// list of the Leases, a few such resets in a row would bring the fallback on. The resource version lets only one attempt land.
//
// A racing connection is no substitute. It leaves a broken write to its caller, and opens a new socket after each refusal,
// of which a dead webhook would give it thousands.
func (k *keepAlive) patchUntilAnswered(ctx context.Context, node model.SilentNode, mayRenew func() bool) renewal {
	ctx, cancel := context.WithTimeout(ctx, k.rules.GracePeriod/10)
	defer cancel()
	outcome := k.patchLease(ctx, node)
	for backoff := resendBackoff; backoff.Steps > 0 && kube.Unanswered(outcome.err); {
		if !loop.Sleep(ctx, backoff.Step()) || !mayRenew() {
			break
		}
		outcome = k.patchLease(ctx, node)
	}
	return outcome
}

func (k *keepAlive) patchLease(ctx context.Context, node model.SilentNode) renewal {
	request := kube.Patch(kube.Leases.Path(corev1.NamespaceNodeLease, node.Name), types.MergePatchType)
	request.Query = keepAliveManager
	_, err := kube.Write(ctx, k.Cluster.Urgent(), request, coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{ResourceVersion: node.Lease.ResourceVersion},
		Spec:       coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: node.Lease.RenewTime.Add(leaseage.KeepAliveStep)}},
	})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return renewal{} // its kubelet or a peer has renewed it, or the node is gone
	}
	return renewal{made: err == nil, err: err}
}

// tellRenewals reports each node's first renewal, and failures. The status counts the others.
func (k *keepAlive) tellRenewals(due []model.SilentNode, outcomes []renewal) {
	var (
		begun, failed []string
		failure       error
	)
	for i, outcome := range outcomes {
		switch {
		case outcome.err != nil:
			failed, failure = append(failed, due[i].Name), outcome.err
		case outcome.made && !due[i].Lease.Kept:
			begun = append(begun, due[i].Name)
		}
	}
	switch {
	case len(begun) > 0 && k.DryRun:
		k.renewals.record(keptNodes, actionKeepAlive, model.DryRun, "would keep "+describeNodes(begun)+" Ready by Lease renewals")
	case len(begun) > 0:
		k.renewals.record(keptNodes, actionKeepAlive, model.Done, "keeping "+describeNodes(begun)+" Ready by Lease renewals")
	}
	if failure != nil {
		k.renewals.recordOnce("failure", keptNodes, actionKeepAlive, model.Failed, "renew the Leases of "+describeNodes(failed)+": "+kube.Describe(failure))
		k.decideAgain()
	}
}
