package probe

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
)

// describe words a verdict. The error is that of the look's last list.
func (p *nodeLeases) describe(ctx context.Context, v *policy.NodeVerdict, listErr error) Result {
	var result Result
	switch v.Cause {
	case policy.LeasesUnread:
		result = couldNotLook(listErr, "list leases in "+corev1.NamespaceNodeLease)
	case policy.NodesUnread:
		result = couldNotLook(listErr, "list nodes")
	case policy.AllLeasesRenewed:
		result = Result{Reason: model.ReasonNodesRenewing, Message: fmt.Sprintf("all %d node Leases are being renewed", v.Tally.Nodes)}
		result.Evidence.Margin = p.margin(v.Judgement)
	default:
		result = p.describeNodes(ctx, v)
	}
	result.State, result.Next, result.Nodes, result.Zones = v.State, v.Next, v.Survey, v.ByZone
	if len(v.SteppedBack) > 0 {
		result.Warnings = append(result.Warnings,
			"clocks have stepped back, so kube-controller-manager ignores these nodes' renewals until they catch up or it is restarted: "+evidence.List(v.SteppedBack, 10))
	}
	return result
}

func (p *nodeLeases) describeNodes(ctx context.Context, v *policy.NodeVerdict) (result Result) {
	j, silent := v.Judgement, v.Silent()
	if j.Nodes > 0 {
		result.SilentFraction = float64(len(silent)) / float64(j.Nodes)
	}
	if j.State == model.Black || j.State == model.Degraded {
		result.Culprits = slices.Clone(silent[:min(len(silent), mostCulprits)])
		result.Evidence.SilentNodes = silent
	}
	if len(j.LongDead) > 0 {
		result.Warnings = []string{"nodes that have not been heard from for over a day do not count; delete them if they are gone: " + firstFew(j.LongDead)}
	}

	switch j.Cause {
	case policy.Renewing:
		result.Reason, result.Message = model.ReasonNodesRenewing, p.renewing(j, silent)
	case policy.TooFew:
		result.Reason = model.ReasonTooFewNodes
		result.Message = fmt.Sprintf("%d eligible nodes are too few to tell an outage from a dead node (minNodes is %d)", j.Nodes, p.spec.MinNodes)
		if len(silent) > 0 {
			result.Message = p.outage(j, silent) + "; " + result.Message
		}
		if j.Nodes == 0 {
			result.Evidence.Unseen = &evidence.Unseen{Reason: model.ReasonNothingMatched, Message: "there is no kubelet to watch"}
		}
	case policy.NoneSelected:
		result.Reason, result.Message = model.ReasonNoNodesSelected, fmt.Sprintf("nodeSelector %q matches no node", p.spec.NodeSelector)
		result.Evidence.Faults = []evidence.Fault{{
			Subject: evidence.Subject{Kind: evidence.Kubelets, Name: "selector"}, Reason: result.Reason, Degraded: true, Summary: result.Message,
			Consequence: "this probe watches nothing", Look: evidence.Kubectl("get", "nodes", "--show-labels"),
		}}
	case policy.LeasesMissing:
		result.Reason = model.ReasonNodeLeasesMissing
		result.Message = fmt.Sprintf("%d of %d nodes have no Lease in %s", len(j.Leaseless), j.Nodes+len(j.Leaseless), corev1.NamespaceNodeLease)
		if p.leaseNamespaceEnding(ctx) {
			result.Message += ", which is Terminating"
		}
		result.Message += ": " + firstFew(j.Leaseless)
	case policy.PartlySilent:
		result.Reason, result.Message = model.ReasonSomeNodesSilent, p.outage(j, silent)
	case policy.Rejoining:
		result.Reason = model.ReasonNodesRejoining
		result.Message = fmt.Sprintf("%d of %d nodes are not renewing their Lease, but kubelets reach the apiserver and are asking for a certificate: %s",
			len(j.Overdue), j.Nodes, firstFew(j.Applying))
	case policy.NoSignOfLife:
		result.Reason, result.Message = model.ReasonNodesNotAnswering, p.outage(j, silent)
	case policy.Unasked:
		result.Reason, result.Message = model.ReasonNodesNotAsked, p.outage(j, silent)
	case policy.CutOff:
		result.Reason, result.Message = model.ReasonNodesSilent, p.outage(j, silent)
		result.SilentSince = j.Tally.Crossing.Renewed
		if !v.SeesRequests && time.Since(result.SilentSince) > 2*p.spec.GracePeriod {
			result.Message += "; we may not list certificatesigningrequests: if kubelets are waiting for a certificate, release kube-controller-manager, which signs it"
		}
	case policy.AwaitingRenewal:
		t := j.Tally
		result.Reason = model.ReasonAwaitingRenewal
		result.Message = fmt.Sprintf("waiting to see whether %d of %d nodes%s renew their Lease", len(t.Silent)+t.Doubtful+t.Fading, t.Nodes, inGroup(j.Group))
		if v.StorageRefuses {
			result.Message = "kubelets cannot renew their Leases while storage refuses writes"
		}
	case policy.AwaitingReady:
		result.Reason = model.ReasonAwaitingReady
		result.Message = fmt.Sprintf("waiting up to %s for %d of %d nodes to be Ready: %s", p.spec.WaitForReady, len(j.Unready), j.Nodes, firstFew(j.Unready))
	default:
	}
	if j.Cause == policy.Renewing || j.Cause == policy.PartlySilent {
		result.Evidence.Margin = p.margin(j)
	}
	switch {
	case v.Kept > 0 && v.KeptAreReleased:
		result.Message += fmt.Sprintf("; released, and soon NotReady: %s", evidence.Count(v.Kept, "node"))
	case v.Kept > 0:
		result.Message += fmt.Sprintf("; Blackwatch keeps %s Ready", evidence.Count(v.Kept, "node"))
	}
	if len(j.Departing) > 0 {
		result.Message += fmt.Sprintf("; not counted: %s being removed or shut down", evidence.Count(len(j.Departing), "node"))
	}
	return result
}

func (p *nodeLeases) margin(j policy.Judgement) string {
	t := j.Nearest
	if t.TooFew {
		return ""
	}
	return fmt.Sprintf("%d of %d%s silent; a hold needs %d", len(t.Silent), t.Nodes, inGroup(j.NearestGroup), t.Needed)
}

func (p *nodeLeases) renewing(j policy.Judgement, silent []string) string {
	switch {
	case len(silent) > 0:
		return p.outage(j, silent)
	case len(j.Overdue) > 0:
		return fmt.Sprintf("%d of %d eligible nodes are late in renewing their Lease", len(j.Overdue), j.Nodes)
	}
	return fmt.Sprintf("all %d eligible nodes are renewing their Lease", j.Nodes)
}

func inGroup(group string) string {
	if group == "" {
		return ""
	}
	return " with " + group
}

// outage says which nodes are silent, and what came of asking them.
func (p *nodeLeases) outage(j policy.Judgement, silent []string) string {
	of := j.Nodes
	if j.Group != "" {
		silent, of = j.Tally.Silent, j.Tally.Nodes
	}
	text := fmt.Sprintf("%d of %d nodes%s have not renewed their Lease for over %s", len(silent), of, inGroup(j.Group), p.monitor.Threshold())
	if j.State == model.Black && j.Tally.Crossing.Standing != leaseage.Silent {
		text += fmt.Sprintf(", and %d more nearly as long", j.Tally.Fading)
	}
	if j.Group == "" && len(j.Zones) > 0 && len(silent) < of {
		text = silentZones(j.Zones) + "; " + text
	}
	return strings.Join(append([]string{text + ": " + firstFew(silent)}, p.answers(j)...), "; ")
}

func silentZones(zones []string) string {
	if len(zones) == 1 {
		return "all of zone " + zones[0] + " is silent"
	}
	return fmt.Sprintf("%d whole zones are silent (%s)", len(zones), firstFew(zones))
}

// answers says what came of asking the silent nodes.
func (p *nodeLeases) answers(j policy.Judgement) (sentences []string) {
	a := j.Answers
	if a.Alive > 0 {
		sentences = append(sentences, fmt.Sprintf("%d of %d silent nodes still answer: they are alive, and cannot reach the apiserver", a.Alive, a.Asked))
	}
	switch {
	case len(j.Dead) > 0:
		sentences = append(sentences, "dead, or gone for everyone: "+firstFew(j.Dead))
	case a.Asked > 0 && a.Refused == a.Asked:
		sentences = append(sentences, fmt.Sprintf("%d of %[1]d silent nodes refuse a connection: their kubelets are not running", a.Asked))
	case a.Asked > a.Alive:
		sentences = append(sentences, fmt.Sprintf("%d of %d silent nodes do not answer: they are dead, or out of reach from here too", a.Asked-a.Alive, a.Asked))
	case a.Asked == 0 && p.spec.AskNodes != "" && p.askErr != nil:
		sentences = append(sentences, "they could not be asked: "+describeAskFailure(p.askErr))
	case a.Asked == 0 && j.Cause == policy.Unasked:
		sentences = append(sentences, "they could not be asked: they have no IP address")
	}
	return sentences
}

func describeAskFailure(err error) string {
	if ours, ok := turnedAway(err, nodelist.NodeProxy.String()); ok {
		return ours.Message
	}
	return kube.Describe(err)
}
