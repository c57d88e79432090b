package diagnosis

import (
	"fmt"
	"maps"
	"slices"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

const (
	// ServiceName is that of the Service in the default namespace through which pods reach the apiserver.
	ServiceName = "kubernetes"
	// SliceSelector selects its EndpointSlices.
	SliceSelector = discoveryv1.LabelServiceName + "=" + ServiceName

	// goneAfter is the age of an apiserver's Lease at which the others should long have taken its address out of the Service.
	goneAfter = time.Minute
)

// KubernetesService is what the cluster shows of the way from pods to the apiserver.
type KubernetesService struct {
	// Listed is set if its EndpointSlices could be read, and Slices counts them.
	Listed bool
	Slices int
	// Ready are the addresses of one family, since an apiserver may have one of each.
	Ready []string
	// EndpointPorts and Ports are the names of the ports of its EndpointSlices, and of its own. A Service proxy joins
	// the two by name. Either is empty if it is not known.
	EndpointPorts, Ports []string
	// Deleted is set if the Service is gone, which its EndpointSlices outlive.
	Deleted bool
	// Renewed is when an apiserver last renewed its identity Lease, by host.
	Renewed map[string]time.Time
	Trust   PodTrust
}

// hosts sorts the apiservers' hosts. It measures each Lease against the newest, since a dead webhook stops them all.
func (s KubernetesService) hosts() (running, gone []string) {
	var newest time.Time
	for _, renewed := range s.Renewed {
		if renewed.After(newest) {
			newest = renewed
		}
	}
	for _, host := range slices.Sorted(maps.Keys(s.Renewed)) {
		if newest.Sub(s.Renewed[host]) > goneAfter {
			gone = append(gone, host)
		} else {
			running = append(running, host)
		}
	}
	return running, gone
}

// judgeEndpoints adds a fault if pods are sent to no apiserver, or to more than there are.
func (found *CrossCheck) judgeEndpoints(service KubernetesService, replicas []Replica) {
	switch {
	case !service.Listed:
	case !found.hadEndpoints:
		found.notes = append(found.notes, "the way from pods to the apiserver was not judged: the kubernetes Service has no EndpointSlice, as with --endpoint-reconciler-type=none")
	case len(service.Ready) == 0:
		found.addDeadEnd("has no ready endpoint", "see the apiserver's --advertise-address and --endpoint-reconciler-type")
	case service.Deleted:
		found.addDeadEnd("does not exist", "the apiserver's log says why it cannot create it again")
	case service.portsDiffer():
		found.addDeadEnd(fmt.Sprintf("calls its port %q and its endpoints call theirs %q", service.Ports[0], service.EndpointPorts[0]), "give both ports one name")
	default:
		found.judgeSurplus(service, replicas)
	}
}

// portsDiffer goes by the names alone. The number need not be the apiserver's own, since a proxy may stand in between.
func (s KubernetesService) portsDiffer() bool {
	isShared := func(name string) bool { return slices.Contains(s.EndpointPorts, name) }
	return len(s.Ports) > 0 && len(s.EndpointPorts) > 0 && !slices.ContainsFunc(s.Ports, isShared)
}

// addDeadEnd adds the fault of a Service that leads nowhere.
func (found *CrossCheck) addDeadEnd(why, advice string) {
	fault := serviceFault(model.ReasonNoAPIServerEndpoints, "the kubernetes Service "+why+", so pods cannot reach the apiserver")
	fault.Stops, fault.Consequence = evidence.ServiceNetwork, "CoreDNS, network plugins and operators lose the API; "+advice
	found.faults = append(found.faults, fault)
}

// judgeSurplus looks for an endpoint that has no apiserver behind it.
func (found *CrossCheck) judgeSurplus(service KubernetesService, replicas []Replica) {
	running, gone := service.hosts()
	unmet := slices.DeleteFunc(slices.Clone(service.Ready), func(address string) bool {
		return slices.ContainsFunc(replicas, func(r Replica) bool { return r.Address == address })
	})
	hasSurplus := len(running) > 0 && len(service.Ready) > len(running)
	if !hasSurplus || len(unmet) == 0 {
		return
	}

	surplus := fmt.Sprintf("the kubernetes Service has %d endpoints for %s", len(service.Ready), evidence.Count(len(running), "running apiserver"))
	if metNone := len(unmet) == len(service.Ready); metNone && len(gone) == 0 {
		found.warnings = append(found.warnings, surplus+", which is right only if they are a load balancer's: "+evidence.List(unmet, 5))
		return
	}
	fault := serviceFault(model.ReasonStaleAPIServerEndpoint, surplus+", so it names one that is gone")
	fault.Details = []string{"no apiserver that we met advertises " + evidence.List(unmet, 5)}
	if len(gone) > 0 {
		fault.Details = append(fault.Details, "the apiserver's Lease is no longer renewed on "+evidence.List(gone, 5))
	}
	fault.Consequence = "some of the pods' connections to the apiserver fail or hang"
	found.faults = append(found.faults, fault)
}

func serviceFault(reason, summary string) evidence.Fault {
	return evidence.Fault{
		Subject: evidence.Subject{Kind: evidence.Service, Namespace: metav1.NamespaceDefault, Name: ServiceName},
		Reason:  reason, Summary: summary, Degraded: true,
		Look: evidence.Kubectl("get", "endpointslices", "-n", metav1.NamespaceDefault, "-l", SliceSelector),
	}
}
