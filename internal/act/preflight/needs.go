package preflight

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/act/remedy"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
	"github.com/blackwatch-dev/blackwatch/internal/observe/clusterapi"
	"github.com/blackwatch-dev/blackwatch/internal/observe/gardener"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
)

// Use is when a permission is used, and so when its lack would show.
type Use int

// The uses.
const (
	// Routine permissions are used all the time, so a missing one shows by itself.
	Routine Use = iota
	// InOutage ones are first used when it is too late to grant them. The preflight asks for these.
	InOutage
	// Optional ones make a report or a decision better.
	Optional
)

// A Limit is what RBAC cannot say of a write. The admission policy that comes with the roles enforces it.
type Limit int

// The limits.
const (
	// NoLimit allows whatever RBAC does.
	NoLimit Limit = iota
	// DryRunOnly allows no real write, but to an object that another need names.
	DryRunOnly
	// LimitedWrite allows what the daemon does with that resource: it writes the Leases of its probes, deletes pods
	// that are failing, and changes no metadata through /status.
	LimitedWrite
	// KeepAliveOnly allows a step forward of a Lease's renewTime, and adding or removing our taint on a Node.
	KeepAliveOnly
)

// A Need is a permission that Who uses. With no Namespace it is for all, and with no Name for every object.
type Need struct {
	Who   string
	In    config.Place
	Use   Use
	Verbs []string
	Limit Limit

	// Exactly one of these four says what it is about. [Need.Resolve] asks the cluster for the last two.
	Resource kube.Resource
	URL      string
	Kind     metav1.TypeMeta
	// Webhooks stand for the configurations that have them.
	Webhooks []string

	Subresource, Namespace, Name string
}

// A table collects the needs of one target.
type table struct {
	spec  config.Target
	needs []Need
	// who and in go on each row.
	who string
	in  config.Place
}

func (t *table) add(use Use, verbs string, n Need) {
	n.Who, n.In, n.Use, n.Verbs = t.who, t.in, use, strings.Fields(verbs)
	t.needs = append(t.needs, n)
}

// watch adds a watch that targets share. A fleet that is not confined to namespaces has one for all of them.
func (t *table) watch(n Need) {
	if d := t.spec.Discover; d != nil && len(d.Namespaces) == 0 && t.in == config.InManagement {
		n.Namespace = ""
	}
	t.add(Routine, "list watch", n)
}

// Needs returns every permission that a target uses, but for the dry runs of a webhooks probe, which depend on the
// cluster's webhooks. The spec is a target's own, or a [targets.Pattern].
//
// This is the one place where a probe, a dependent or a remedy declares its needs. The preflight and `rbac` read
// them, and the tests of package rbac hold the chart and the packaged roles to them.
func Needs(spec config.Target) []Need {
	t := &table{spec: spec, who: "discovery", in: config.InManagement}
	t.discovery()
	for _, p := range spec.Probes {
		t.who, t.in = p.Name, cmp.Or(p.In, config.InTarget)
		t.probe(p)
	}
	for _, d := range spec.Dependents {
		t.who, t.in = d.Name, d.In
		t.dependent(d)
	}
	t.who, t.in = "peers", config.InTarget
	t.peers()
	t.who, t.in = "remedies", config.InTarget
	if spec.Discover == nil && spec.Internal != nil {
		// To find a bypass that has outlived its time.
		t.add(Optional, "list", Need{Resource: kube.MutatingWebhooks})
		t.add(Optional, "list", Need{Resource: kube.ValidatingWebhooks})
	}
	if spec.Zombies != nil {
		for _, namespace := range remedy.Scope(spec.Zombies) {
			for _, resource := range remedy.Markable {
				t.add(InOutage, "list", Need{Resource: resource, Namespace: namespace})
				t.add(InOutage, "patch", Need{Resource: resource, Subresource: "status", Namespace: namespace, Limit: LimitedWrite})
			}
		}
	}
	if bypass := spec.WebhookBypass; bypass != nil && len(bypass.Webhooks) > 0 {
		t.add(InOutage, "list", Need{Resource: kube.MutatingWebhooks})
		t.add(InOutage, "list", Need{Resource: kube.ValidatingWebhooks})
		t.add(InOutage, "patch", Need{Webhooks: bypass.Webhooks})
	}
	if spec.NodeKeepAlive != nil {
		t.who = "nodeKeepAlive"
		t.keepAlive()
	}
	return t.needs
}

// keepAlive leaves the lists to its probe.
func (t *table) keepAlive() {
	t.add(InOutage, "patch", Need{Resource: kube.Leases, Namespace: corev1.NamespaceNodeLease, Limit: KeepAliveOnly})
	t.add(InOutage, "get patch", Need{Resource: kube.Nodes, Limit: KeepAliveOnly})
	// For `release`, which a person can also run as someone else. An apply names what it creates.
	t.add(Optional, "create patch delete", Need{Resource: kube.Leases, Namespace: corev1.NamespaceNodeLease, Name: marks.KeepAliveRelease})
}

// ElectionNeeds returns the permissions of leader election.
func ElectionNeeds(election *config.LeaderElection) []Need {
	t := &table{who: "leaderElection"}
	if election != nil {
		// RBAC cannot confine a create to a name. The policy can.
		t.add(Routine, "create", Need{Resource: kube.Leases, Namespace: election.Namespace, Limit: DryRunOnly})
		t.add(Routine, "get update", Need{Resource: kube.Leases, Namespace: election.Namespace, Name: election.Name})
	}
	return t.needs
}

func (t *table) discovery() {
	for _, conn := range []*config.Connection{t.spec.Internal, t.spec.External} {
		if conn != nil && conn.Secret != nil {
			t.add(Routine, "list watch", Need{Resource: kube.Secrets, Namespace: conn.Secret.Namespace, Name: conn.Secret.Name})
		}
	}
	switch d := t.spec.Discover; {
	case d == nil:
	case d.Gardener != nil:
		t.add(Routine, "list watch", Need{Resource: gardener.Clusters})
		// A shoot's lifecycle is read afresh before each release.
		t.who = "lifecycle"
		t.add(InOutage, "get", Need{Resource: gardener.Clusters})
		if i := slices.IndexFunc(t.spec.Probes, func(p config.Probe) bool { return p.NodeLeases != nil }); i >= 0 {
			t.who = t.spec.Probes[i].Name
			t.add(InOutage, "list", Need{Resource: gardener.Machines, Namespace: targets.OwnNamespace})
		}
	case d.ClusterAPI != nil:
		t.add(Routine, "list watch", Need{Resource: clusterapi.Clusters(*d.ClusterAPI), Namespace: targets.OwnNamespace})
		t.add(Routine, "list watch", Need{Resource: clusterapi.Machines(*d.ClusterAPI), Namespace: targets.OwnNamespace})
	case d.Secrets != nil:
		t.watch(Need{Resource: kube.Secrets, Namespace: targets.OwnNamespace, Name: d.Secrets.Name})
	default:
		t.watch(Need{Resource: kube.EndpointSlices, Namespace: targets.OwnNamespace})
	}
}

// probe leaves out /readyz and the discovery documents, which every authenticated user may read.
func (t *table) probe(p config.Probe) {
	list := func(namespace string, resources ...kube.Resource) {
		for _, resource := range resources {
			t.add(Routine, "list", Need{Resource: resource, Namespace: namespace})
		}
	}
	// A fleet's probes do not inquire further.
	diagnoses := t.spec.Discover == nil
	if diagnoses {
		t.traceCauses(p)
	}
	switch {
	case p.APIServer != nil && diagnoses:
		t.add(Optional, "get", Need{URL: "/readyz/*"})
		t.compareAPIServers()
	case p.Discovery != nil:
		list("", kube.APIServices)
	case p.NodeLeases != nil:
		list(corev1.NamespaceNodeLease, kube.Leases)
		t.add(InOutage, "list", Need{Resource: kube.Nodes})
		t.add(Optional, "list", Need{Resource: nodelist.SigningRequests})
		t.add(Optional, "get", Need{Resource: kube.Namespaces, Name: corev1.NamespaceNodeLease})
		if p.NodeLeases.AskNodes == config.AskByProxy {
			t.add(InOutage, nodelist.NodeProxy.Verb, Need{Resource: kube.Nodes, Subresource: nodelist.NodeProxy.Subresource})
		}
	case p.ControllerLease != nil:
		lease := Need{Resource: kube.Leases, Namespace: p.ControllerLease.Namespace, Name: p.ControllerLease.Name}
		t.add(Routine, "get", lease)
		restarts := policy.RestartsOn(t.spec, p)
		if restarts {
			t.add(InOutage, "get", Need{URL: "/metrics"}) // or its silence is left in doubt
		}
		if diagnoses || restarts {
			lease.Limit = DryRunOnly
			t.add(Optional, "update", lease) // to try a silent controller's renewal
			t.watchRenewals()
		}
	case p.PendingWork != nil:
		t.pendingWork(*p.PendingWork)
	case p.LeaseRenewal != nil:
		// Each instance names its own Lease, and clears those of departed ones.
		t.add(Routine, "get create update", Need{Resource: kube.Leases, Namespace: p.LeaseRenewal.Namespace, Limit: LimitedWrite})
		t.add(Optional, "list delete", Need{Resource: kube.Leases, Namespace: p.LeaseRenewal.Namespace, Limit: LimitedWrite})
		if diagnoses {
			t.watchRenewals()
		}
	case p.Webhooks != nil:
		list("", kube.MutatingWebhooks, kube.ValidatingWebhooks, kube.CRDs, kube.Namespaces, kube.EndpointSlices)
		t.add(Routine, "get", Need{Resource: kube.Services})
		t.add(Routine, "get", Need{URL: "/metrics"})
		if len(p.Webhooks.Names) == 0 {
			list("", kube.Policies, kube.PolicyBindings)
		}
	case p.Endpoints != nil:
		t.watch(Need{Resource: kube.EndpointSlices, Namespace: p.Endpoints.Namespace})
	case p.Workloads != nil:
		list(p.Workloads.Namespace, kube.Deployments, kube.StatefulSets, kube.DaemonSets, kube.Events)
	case p.Nodes != nil:
		list("", kube.Nodes)
	case p.Resources != nil:
		t.add(Routine, "list", Need{Kind: metav1.TypeMeta{APIVersion: p.Resources.APIVersion, Kind: p.Resources.Kind}, Namespace: p.Resources.Namespace})
	case p.Tunnel != nil && p.Tunnel.Request == config.RequestLogs:
		list(p.Tunnel.Namespace, kube.Pods)
		t.add(Routine, "get", Need{Resource: kube.Pods, Subresource: "log", Namespace: p.Tunnel.Namespace})
		t.add(Optional, "list", Need{Resource: kube.Nodes})
		t.add(Optional, "list", Need{Resource: kube.Leases, Namespace: corev1.NamespaceNodeLease})
		t.add(Optional, "list", Need{Resource: nodelist.SigningRequests})
	case p.Tunnel != nil:
		list(p.Tunnel.Namespace, kube.Pods)
		t.add(Routine, "get create", Need{Resource: kube.Pods, Subresource: "portforward", Namespace: p.Tunnel.Namespace})
	}
}

// compareAPIServers adds what shows that apiservers agree, and that pods are sent to them.
func (t *table) compareAPIServers() {
	t.add(Optional, "get", Need{URL: "/openid/v1/jwks"})
	t.add(Optional, "get", Need{URL: "/.well-known/openid-configuration"})
	t.add(Optional, "list", Need{Resource: kube.Namespaces, Name: metav1.NamespaceSystem})
	t.add(Optional, "list", Need{Resource: kube.EndpointSlices, Namespace: metav1.NamespaceDefault})
	t.add(Optional, "get", Need{Resource: kube.Services, Namespace: metav1.NamespaceDefault, Name: "kubernetes"})
	t.add(Optional, "get", Need{Resource: kube.ConfigMaps, Namespace: metav1.NamespaceSystem, Name: "kube-root-ca.crt"})
	t.add(Optional, "list", Need{Resource: kube.Leases, Namespace: metav1.NamespaceSystem})
}

func (t *table) pendingWork(spec config.PendingWorkProbe) {
	// These two tell which controllers the cluster has.
	t.add(Routine, "list", Need{Resource: kube.Leases, Namespace: metav1.NamespaceSystem})
	t.add(Optional, "get", Need{Resource: kube.ConfigMaps, Namespace: metav1.NamespaceSystem, Name: "kube-root-ca.crt"})
	work := map[string][]kube.Resource{
		config.Scheduler:         {kube.Pods},
		config.ControllerManager: {kube.Deployments, kube.StatefulSets, kube.DaemonSets, kube.ReplicaSets},
		config.CloudController:   {kube.Nodes},
	}
	for _, controller := range spec.Controllers {
		for _, resource := range work[controller] {
			t.add(Routine, "list", Need{Resource: resource})
		}
	}
	if slices.Contains(spec.Controllers, config.ControllerManager) {
		t.add(Optional, "list", Need{Resource: kube.Jobs})
	}
}

// watchRenewals adds what tells one silent controller from a cause that silences them all.
func (t *table) watchRenewals() {
	for _, leader := range []string{config.ControllerManager, config.Scheduler} {
		t.add(Optional, "get", Need{Resource: kube.Leases, Namespace: metav1.NamespaceSystem, Name: leader})
	}
	t.add(Optional, "list", Need{Resource: kube.Leases, Namespace: metav1.NamespaceSystem})
	t.add(Optional, "list", Need{Resource: kube.Leases, Namespace: corev1.NamespaceNodeLease})
	t.add(Optional, "get", Need{URL: "/metrics"})
}

// traceCauses adds what says why workloads and nodes fail. Backends and the network plugin are traced only with the
// grants of pendingWork and webhooks: an explanation is not worth the right to read every pod.
func (t *table) traceCauses(p config.Probe) {
	switch {
	case p.Workloads != nil:
		t.add(Optional, "list", Need{Resource: kube.Pods, Namespace: p.Workloads.Namespace})
		t.add(Optional, "list", Need{Resource: kube.Namespaces, Name: p.Workloads.Namespace})
		if p.Workloads.Namespace == metav1.NamespaceSystem { // to judge the cluster's DNS by its Service
			t.add(Optional, "get", Need{Resource: kube.Services, Namespace: metav1.NamespaceSystem})
			t.add(Optional, "list", Need{Resource: kube.EndpointSlices, Namespace: metav1.NamespaceSystem})
		}
	case p.Nodes != nil:
		t.add(Optional, "list", Need{Resource: kube.Leases, Namespace: corev1.NamespaceNodeLease})
	}
}

func (t *table) dependent(d config.Dependent) {
	o := inventory.Dependent{Dependent: d}.Objects()
	object := Need{Kind: metav1.TypeMeta{APIVersion: o.APIVersion, Kind: o.Kind}, Namespace: o.Namespace, Name: o.Name}
	switch {
	case d.Pods != nil:
		t.add(InOutage, "list delete", Need{Resource: kube.Pods, Namespace: d.Pods.Namespace, Limit: LimitedWrite})
		return
	case o.Kind == "":
		return
	case o.Name == "":
		t.add(InOutage, "list patch", object)
		t.add(Optional, "get", object) // to release one that has left the selector
		return
	}
	t.add(InOutage, "get patch", object)
	t.add(Optional, "create", Need{Resource: kube.Events, Namespace: cmp.Or(o.Namespace, metav1.NamespaceDefault)})
	if d.Workload != nil {
		use := Optional
		if policy.StartupTime(d, t.spec.Probes) > 0 {
			use = InOutage // to tell a wedged process from one that is starting
		}
		t.add(use, "list", Need{Resource: kube.Pods, Namespace: o.Namespace})
	}
	switch {
	case d.Workload == nil || d.Restart != nil:
	case o.APIVersion == "apps/v1" && (o.Kind == "Deployment" || o.Kind == "StatefulSet"):
		t.watch(object)
		t.add(Optional, "list", Need{Kind: object.Kind, Namespace: o.Namespace}) // to find holds that the config no longer covers
		object.Subresource = "scale"
		t.add(Optional, "patch", object) // to release it past a dead webhook
	default:
		object.Subresource = "scale"
		t.add(InOutage, "get patch", object)
	}
}
