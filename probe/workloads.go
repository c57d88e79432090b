package probe

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
)

// Workloads returns a probe that is Black when a Deployment, StatefulSet or DaemonSet is missing, unhealthy or
// ignored by its controller. A rollout that keeps within its own limits is healthy, unless it is stuck on a pod.
func Workloads(cluster *kube.Connection, spec config.WorkloadsProbe, opts HealthOptions) Probe {
	return &workloadsProbe{cluster: cluster, spec: spec.WithDefaults(), opts: opts, pods: podReader{cluster: cluster}}
}

type workloadsProbe struct {
	cluster    *kube.Connection
	spec       config.WorkloadsProbe
	opts       HealthOptions
	unobserved generationLag
	pods       podReader
	// staticPodsDue is when the control plane's static pods are next listed.
	staticPodsDue time.Time
	dnsService    dnsServiceReader
}

func (p *workloadsProbe) Probe(ctx context.Context) Result {
	selector, err := labels.Parse(p.spec.Selector)
	if err != nil {
		return couldNotLook(err, "select workloads")
	}
	var (
		found   faults
		failing []workloadHealth
		checked int
		dns     dnsServers
		lagging = generationLag{}
	)
	for _, kind := range workloadKinds {
		missing := p.required(kind.name)
		selecting := (p.spec.Selector != "" || len(p.spec.Require) == 0) && (len(p.spec.Kinds) == 0 || slices.Contains(p.spec.Kinds, kind.name))
		if !selecting && len(missing) == 0 {
			continue
		}
		query := kube.Query{Resource: kind.resource, Namespace: p.spec.Namespace}
		if len(missing) == 0 {
			query.Labels = p.spec.Selector
		}
		var workloads []workloadHealth
		listed, err := kind.list(ctx, p.cluster, query, func(w workloadHealth) {
			w.required = missing[w.Name]
			delete(missing, w.Name)
			if w.required || selecting && w.DeletionTimestamp == nil && selector.Matches(labels.Set(w.Labels)) {
				workloads = append(workloads, w)
			}
		})
		if err != nil {
			return couldNotLook(err, fmt.Sprintf("list %s in %s", kind.resource, p.spec.Namespace))
		}
		for name := range missing {
			found.add(Black, kind.name+"Missing", kind.name+"/"+name, "does not exist")
			found.explainLast(workloadFault(kind.name, p.spec.Namespace, name))
		}
		for _, w := range workloads {
			w.kind, w.unobservedFor = kind.name, lagging.note(p.unobserved, &w.ObjectMeta, w.observed, listed)
			w.stuck = w.stuck || !w.shortSince.IsZero() && listed.At().Sub(w.shortSince) > longestMove
			dns.add(w)
			if w.fault != "" && (p.opts.ReportsOnly || !w.withinLimits) {
				failing = append(failing, w)
			} else {
				p.judge(ctx, &found, w.withoutFault())
			}
		}
		checked += len(workloads)
	}
	p.unobserved = lagging
	namespace := p.readNamespace(ctx)
	namespace.judge(&found)
	if p.opts.Diagnose {
		p.pods.read(ctx, failing)
	}
	if p.opts.ReportsOnly {
		excuseLeavingNodes(ctx, p.cluster, failing)
	}
	if p.reportsOnSystem() {
		judgeDNS(&found, dns, p.dnsService.read(ctx, p.cluster, dns.versions), time.Now())
		p.judgeStaticPods(ctx, &found)
	}
	var (
		transient []evidence.Fault
		moving    int
	)
	for _, w := range failing {
		transient = slices.Concat(transient, w.sandboxFaults(), w.noNodeFaults())
		switch {
		case w.keepsToLimits():
			w.fault = "" // its next pod may still be refused
			p.judge(ctx, &found, w)
		case p.isOnlyMoving(w):
			transient, moving = append(transient, w.transientFault()), moving+1
		default:
			p.judge(ctx, &found, w)
		}
	}
	if len(found) == 0 && checked == 0 {
		return p.noWorkloads(namespace)
	}
	message := fmt.Sprintf("%d of %d workloads in %s are healthy", checked-moving, checked, p.spec.Namespace)
	if moving > 0 {
		message += ", and the rest have pods that are starting or stopping"
	}
	result := found.result(model.ReasonWorkloadsHealthy, message)
	result.Evidence.Faults = append(result.Evidence.Faults, transient...)
	return result
}

// reportsOnSystem reports whether the probe stands for all of kube-system, and nothing waits for it.
func (p *workloadsProbe) reportsOnSystem() bool {
	s := p.spec
	return p.opts.ReportsOnly && s.Namespace == metav1.NamespaceSystem && s.Selector == "" && len(s.Kinds)+len(s.Require) == 0
}

// longestMove is how long a drain or a rollout may keep a Deployment short of pods.
const longestMove = 5 * time.Minute

// isOnlyMoving reports whether a workload lacks pods as a healthy one does in a drain, or when a node joins.
func (p *workloadsProbe) isOnlyMoving(w workloadHealth) bool {
	otherFault := w.stuck || w.refusal != "" || p.isUnobserved(w)
	return p.opts.ReportsOnly && !w.required && !otherFault && w.pods.Transient()
}

func (p *workloadsProbe) isUnobserved(w workloadHealth) bool {
	return w.observed < w.Generation && w.unobservedFor >= p.spec.StaleAfter
}

func (p *workloadsProbe) required(kind string) map[string]bool {
	names := map[string]bool{}
	for _, required := range p.spec.Require {
		if required.Kind == kind {
			names[required.Name] = true
		}
	}
	return names
}

func (p *workloadsProbe) judge(ctx context.Context, found *faults, w workloadHealth) {
	name, fault := w.kind+"/"+w.Name, workloadFault(w.kind, w.Namespace, w.Name)
	_, held := w.Annotations[marks.Meltdown]
	unobserved := p.isUnobserved(w)
	if w.lacksPods && !unobserved && len(*found) < mostExplained {
		w.refusal = p.lastRefusal(ctx, w.UID)
	}
	switch {
	case w.scaledToZero && held:
		// Black here would let a hold keep itself alive.
		found.add(Degraded, model.ReasonWorkloadsHeld, name, "is held at zero replicas")
		fault = evidence.Fault{Subject: evidence.Subject{Kind: evidence.Hold, Name: w.Name}, Summary: fault.Subject.String() + " is held at zero replicas"}
	case unobserved:
		found.addCause(Black, model.ReasonGenerationNotObserved, name, fmt.Sprintf(
			"was changed %s ago and its controller has not noticed: kube-controller-manager is doing no work", w.unobservedFor.Round(time.Second)))
		fault.Summary, fault.Needs = "a change to "+fault.Subject.String()+" goes unnoticed", evidence.Writes|evidence.Reconciling
	case w.scaledToZero && w.required:
		found.add(Black, model.ReasonControllersScaledDown, name, "is scaled to zero")
	case w.refusal != "":
		found.addCause(Black, model.ReasonPodsNotCreated, name, "cannot create pods: "+w.refusal)
		fault.Summary, fault.BlamedOn = fault.Subject.String()+" cannot create pods", admission.Refuser(w.refusal)
		fault.PodLabels, fault.Stops = w.podLabels, w.stops
	case w.fault != "":
		found.add(p.severityOf(w), w.kind+"Unhealthy", name, w.account())
		fault = w.unhealthyFault()
	default:
		return
	}
	found.explainLast(fault)
}

// severityOf pages nobody for a workload that keeps within its limits, nor in a cluster that has no nodes: that may be
// new, or scaled to zero.
func (p *workloadsProbe) severityOf(w workloadHealth) State {
	if p.opts.ReportsOnly && !w.required && (w.withinLimits || w.findsNoNode()) {
		return Degraded
	}
	return Black
}

func workloadFault(kind, namespace, name string) evidence.Fault {
	return evidence.Fault{
		Subject:     evidence.Subject{Kind: evidence.Kind(kind), Namespace: namespace, Name: name},
		Consequence: "fewer pods are running than were asked for",
		Look:        evidence.Kubectl("describe", "-n", namespace, strings.ToLower(kind)+"/"+name),
	}
}

// lastRefusal asks the Events why pods are not created: only a Deployment says so in its status.
// It is an extra, so it may lack the permission and must not use up the probe's time.
func (p *workloadsProbe) lastRefusal(ctx context.Context, uid types.UID) string {
	ctx, cancel := context.WithTimeout(ctx, min(time.Second, timeLeft(ctx)/4))
	defer cancel()
	var latest corev1.Event
	_, err := kube.ListBuiltIn(ctx, p.cluster, kube.Query{
		Resource:  kube.Events,
		Namespace: p.spec.Namespace,
		Fields:    "reason=FailedCreate,involvedObject.uid=" + string(uid),
	}, func(event *corev1.Event) {
		if !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = *event
		}
	})
	if err != nil {
		return ""
	}
	return strings.TrimPrefix(latest.Message, "Error creating: ")
}
