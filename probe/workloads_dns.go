package probe

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// dnsNames are what the cluster's DNS is called: its Service, its workload, or its pods' label k8s-app. The first is the
// usual Service, and the others are those of Kubespray and RKE2.
var dnsNames = []string{"kube-dns", "coredns", "rke2-coredns-rke2-coredns"}

const (
	// longestDNSOutage is how long anybody puts up with having no DNS. After that something must be serving it that the
	// API does not show.
	longestDNSOutage = 24 * time.Hour
	// endpointUpdateTime is how long the EndpointSlice controller may take, which includes a change of leader.
	endpointUpdateTime = time.Minute

	endpointController = "endpointslice-controller"
)

// dnsServers are the workloads of kube-system that are called like the cluster's DNS.
type dnsServers struct {
	stopped []workloadHealth
	// running is set if another is not scaled to zero. accounted is set if its pods may be missing for a reason that
	// has a finding of its own: it is held, it fails, or it is a DaemonSet, which has none without nodes.
	running, accounted bool
	// handedOver is set if kube-dns-autoscaler is at zero replicas. On GKE, people stop it and kube-dns once Cloud DNS
	// has taken over, which the API does not show.
	handedOver bool
	// versions changes whenever one of them does.
	versions string
}

func (d *dnsServers) add(w workloadHealth) {
	if w.Name == "kube-dns-autoscaler" {
		d.handedOver = w.scaledToZero
		return
	}
	if !slices.Contains(dnsNames, w.Name) && !slices.Contains(dnsNames, w.podLabels["k8s-app"]) {
		return
	}
	d.versions += w.ResourceVersion + " "
	if _, held := w.Annotations[marks.Meltdown]; w.scaledToZero && !held {
		d.stopped = append(d.stopped, w)
		return
	}
	d.running = true
	d.accounted = d.accounted || w.scaledToZero || w.fault != "" || w.kind == string(evidence.DaemonSet)
}

// judgeDNS finds DNS down if its Service has no ready endpoint, and no pod is on its way to becoming one. Where no
// Service is seen, only the workloads can tell.
func judgeDNS(found *faults, servers dnsServers, service dnsService, now time.Time) {
	if service.unnoticedFor > endpointUpdateTime {
		judgeEndpointController(found, service)
	}
	switch {
	case service.ready > 0, service.pods > 0, servers.accounted:
	case !servers.running && len(servers.stopped) > 0:
		for _, w := range servers.stopped {
			if replaced := servers.handedOver && w.Name == "kube-dns"; !replaced {
				addDNSOutage(found, workloadFault(w.kind, w.Namespace, w.Name), "is scaled to zero", cmp.Or(service.unchangedFor, stoppedFor(w, now)))
			}
		}
	case service.name != "":
		fault := evidence.Fault{Subject: evidence.Subject{Kind: evidence.Service, Namespace: metav1.NamespaceSystem, Name: service.name}}
		addDNSOutage(found, fault, "has no ready endpoint, and selects no pod", service.unchangedFor)
	}
}

// stoppedFor is zero if it is not known.
func stoppedFor(w workloadHealth, now time.Time) time.Duration {
	return now.Sub(cmp.Or(lastStatusWrite(&w.ObjectMeta), now))
}

func addDNSOutage(found *faults, fault evidence.Fault, text string, lasted time.Duration) {
	state := Black
	fault.Consequence = "it is the cluster's DNS, so pods cannot resolve the names of Services"
	if lasted > longestDNSOutage {
		state, fault.Consequence = Degraded, "unless something else serves DNS, pods cannot resolve the names of Services"
	}
	found.addCause(state, model.ReasonClusterDNSDown, string(fault.Subject.Kind)+"/"+fault.Subject.Name, text)
	found.explainLast(fault)
}

// judgeEndpointController takes the DNS Service for a sample of all, since reading every Service's pods would cost too much.
func judgeEndpointController(found *faults, service dnsService) {
	state := Degraded
	if service.ready == 0 {
		state = Black
	}
	text := fmt.Sprintf("has left the endpoints of Service %s/%s out of date for %s", metav1.NamespaceSystem, service.name, duration.HumanDuration(service.unnoticedFor))
	found.addCause(state, model.ReasonEndpointsNotUpdated, endpointController, text)
	found.explainLast(evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Controller, Name: endpointController}, Needs: evidence.Reconciling,
		Summary: "the EndpointSlice controller " + text, Details: []string{"they are wrong about the pods " + firstFew(service.unnoticed)},
		Consequence: "Services miss new pods, and send traffic to dead ones; the controller is part of " + config.ControllerManager,
		Look:        evidence.Kubectl("logs", "-n", metav1.NamespaceSystem, "-l", "component="+config.ControllerManager, "--tail=20"),
	})
}
