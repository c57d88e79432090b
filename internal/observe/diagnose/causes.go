package diagnose

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/observe/podlist"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const (
	// traceTimeout is how long a result waits for its causes, and traceLife how long those serve.
	traceTimeout = 3 * time.Second
	traceLife    = 5 * time.Second
	mostBackends = 10
)

// Causes adds to a probe's faults where a backend's pods run and why they fail and, if something misses the network,
// what is wrong with the network's DaemonSets. It changes no state, and reads nothing while there is no fault.
func Causes(own probe.Probe, conn *kube.Connection) probe.Probe {
	return &causes{own: own, conn: conn}
}

type causes struct {
	own  probe.Probe
	conn *kube.Connection
	last trace
}

// A trace is what was found behind some faults.
type trace struct {
	at       time.Time
	subjects []evidence.Subject
	backends []diagnosis.Backend
	network  []evidence.Fault
}

func (p *causes) Probe(ctx context.Context) probe.Result {
	result := p.own.Probe(ctx)
	faults := slices.Clone(result.Evidence.Faults)
	if len(faults) == 0 {
		p.last = trace{}
		return result
	}
	same := slices.EqualFunc(faults, p.last.subjects, func(f evidence.Fault, s evidence.Subject) bool { return f.Subject == s })
	if !same || time.Since(p.last.at) > traceLife {
		p.last = p.trace(ctx, faults)
	}
	for i, b := range p.last.backends {
		b.Explain(&faults[i])
	}
	result.Evidence.Faults = append(faults, p.last.network...)
	return result
}

func (p *causes) trace(ctx context.Context, faults []evidence.Fault) trace {
	ctx, cancel := context.WithTimeout(ctx, traceTimeout)
	defer cancel()
	t := trace{backends: make([]diagnosis.Backend, min(len(faults), mostBackends))}
	for _, f := range faults {
		t.subjects = append(t.subjects, f.Subject)
	}
	loop.Each(faults[:len(t.backends)], loop.Unlimited, func(i int, f evidence.Fault) {
		if f.Subject.Kind == evidence.Service {
			t.backends[i] = p.readBackend(ctx, f.Subject)
		}
	})
	explained := slices.Clone(faults)
	for i, b := range t.backends {
		b.Explain(&explained[i])
	}
	if slices.ContainsFunc(explained, diagnosis.MissesNetwork) {
		t.network = probe.NetworkFaults(ctx, p.conn)
	}
	t.at = time.Now()
	return t
}

func (p *causes) readBackend(ctx context.Context, subject evidence.Subject) diagnosis.Backend {
	if !may(ctx, p.conn, kube.Access{Verb: "list", Resource: kube.Pods}) || !may(ctx, p.conn, kube.Access{Verb: "get", Resource: kube.Services}) {
		return diagnosis.Backend{}
	}
	service, err := kube.Get[corev1.Service](ctx, p.conn, kube.Services.Path(subject.Namespace, subject.Name))
	if err != nil || len(service.Spec.Selector) == 0 {
		return diagnosis.Backend{}
	}
	pods, err := podlist.Read(ctx, p.conn, podlist.Selection{Namespace: subject.Namespace, Selector: labels.SelectorFromSet(service.Spec.Selector)})
	if err != nil {
		return diagnosis.Backend{}
	}
	return diagnosis.Backend{Selector: service.Spec.Selector, Pods: pods}
}
