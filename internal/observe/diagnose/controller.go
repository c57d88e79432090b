package diagnose

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/probe"
)

// Controller adds to a controllerLease probe whether a Lease that is missing ought to be there.
//
// Of a silent controller it asks whether the fault is its own. Set alone if the target has no leaseRenewal probe.
func Controller(own probe.Excuser, sampler *Sampler, spec config.ControllerLeaseProbe, alone bool, opts Options) probe.Excuser {
	p := &controller{Excuser: own, Sampler: sampler, opts: opts, alone: alone, path: kube.Leases.Path(spec.Namespace, spec.Name)}
	p.forgetSilence()
	if spec.Namespace == metav1.NamespaceSystem && (spec.Name == controllerManager || spec.Name == scheduler) {
		p.name = spec.Name
	}
	if !opts.OneLook {
		p.patience = spec.StaleAfter
	}
	return p
}

type controller struct {
	probe.Excuser
	*Sampler
	opts Options
	path string
	// name is set only for a controller that we know.
	name string
	// patience is how long a control plane that is starting gets.
	patience     time.Duration
	missingSince time.Time

	alone   bool
	silence policy.ControllerSilence
	others  searcher
}

// Plain returns a probe that does not look for the cause of a controller's silence.
func Plain(p probe.Probe) probe.Probe {
	if inquiring, ok := p.(*controller); ok {
		return Func(inquiring.readLease)
	}
	return p
}

func (p *controller) Probe(ctx context.Context) probe.Result {
	result := p.readLease(ctx)
	if result.State.Working() {
		p.forgetSilence()
	} else if result.Reason == model.ReasonAwaitingRenewal {
		p.silence.NoteGivenTime()
	}
	// Nothing is restarted after a single look, and leaseRenewal watches the controllers that we know.
	if result.Reason != model.ReasonControllerSilent || p.opts.OneLook && !p.alone && p.name != "" {
		return result
	}
	return p.explainSilence(ctx, result)
}

func (p *controller) readLease(ctx context.Context) probe.Result {
	ctx, cancel := context.WithTimeout(ctx, p.timeout)
	defer cancel()
	result := p.Excuser.Probe(ctx)
	if result.Reason != model.ReasonLeaseMissing || p.name == "" {
		p.missingSince = time.Time{}
		return result
	}
	if p.missingSince.IsZero() {
		p.missingSince = time.Now()
	}
	if time.Since(p.missingSince) < p.patience {
		return result
	}
	look := p.lookForSignsOfLife(ctx)
	if judged, oughtToExist := look.Judge(time.Now()); oughtToExist {
		return judged
	}
	return result
}

// lookForSignsOfLife reads no further than the judgement of a missing Lease needs.
func (p *controller) lookForSignsOfLife(ctx context.Context) diagnosis.MissingLease {
	look := diagnosis.MissingLease{Controller: p.name, Pods: p.pods(ctx, kube.Query{Labels: "component=" + p.name})}
	if look.ElectsNoLeader() {
		return look
	}
	look.OtherLeads = p.lookUp(ctx, kube.Leases, look.Other()) == nil
	if !look.MayBeAFault() {
		return look
	}
	if p.name == scheduler {
		look.PendingPods = p.pods(ctx, kube.Query{Fields: "spec.nodeName=,status.phase=Pending"})
	} else {
		look.RootCAMissing = apierrors.IsNotFound(p.lookUp(ctx, kube.ConfigMaps, diagnosis.RootCA))
	}
	return look
}

// pods returns none if it cannot look.
func (p *controller) pods(ctx context.Context, query kube.Query) (pods []corev1.Pod) {
	query.Resource, query.Namespace = kube.Pods, metav1.NamespaceSystem
	if may(ctx, p.conn, kube.Access{Verb: "list", Resource: query.Resource, Namespace: query.Namespace}) {
		_, _ = kube.ListBuiltIn(ctx, p.conn, query, func(pod *corev1.Pod) { pods = append(pods, *pod.DeepCopy()) })
	}
	return pods
}

// lookUp returns nil if kube-system has the object.
func (p *controller) lookUp(ctx context.Context, resource kube.Resource, name string) error {
	access := kube.Access{Verb: "get", Resource: resource, Namespace: metav1.NamespaceSystem, Name: name}
	if !may(ctx, p.conn, access) {
		return fmt.Errorf("may not %s", access)
	}
	_, err := p.conn.Do(ctx, kube.Request{Path: resource.Path(access.Namespace, name)})
	return err
}
