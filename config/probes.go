package config

import (
	"slices"
	"strings"
	"time"
)

// Timing says how often a probe runs and how many results make a verdict.
type Timing struct {
	Interval         time.Duration  `yaml:"interval,omitempty"`
	Timeout          time.Duration  `yaml:"timeout,omitempty"`
	InitialDelay     *time.Duration `yaml:"initialDelay,omitempty"`
	FailureThreshold int            `yaml:"failureThreshold,omitempty"`
	SuccessThreshold int            `yaml:"successThreshold,omitempty"`
}

// Probe is one question asked of a cluster. Exactly one kind is set.
type Probe struct {
	Name   string `yaml:"name"`
	Timing `yaml:",inline"`
	// Schedule is a cron expression that replaces Interval while the probe succeeds.
	Schedule string `yaml:"schedule,omitempty"`
	// Condition is the health condition that the probe counts toward, or NoCondition.
	Condition string `yaml:"condition,omitempty"`
	// In applies to endpoints, workloads and resources. Every other kind looks at the target.
	In Place `yaml:"in,omitempty"`
	// Default is set on a probe that the target's DefaultProbes added. It only reports: nothing can depend on it.
	Default bool `yaml:"-"`

	APIServer       *APIServerProbe       `yaml:"apiserver,omitempty"`
	Discovery       *DiscoveryProbe       `yaml:"discovery,omitempty"`
	NodeLeases      *NodeLeasesProbe      `yaml:"nodeLeases,omitempty"`
	ControllerLease *ControllerLeaseProbe `yaml:"controllerLease,omitempty"`
	PendingWork     *PendingWorkProbe     `yaml:"pendingWork,omitempty"`
	LeaseRenewal    *LeaseRenewalProbe    `yaml:"leaseRenewal,omitempty"`
	Webhooks        *WebhooksProbe        `yaml:"webhooks,omitempty"`
	Endpoints       *EndpointsProbe       `yaml:"endpoints,omitempty"`
	Workloads       *WorkloadsProbe       `yaml:"workloads,omitempty"`
	Nodes           *NodesProbe           `yaml:"nodes,omitempty"`
	Resources       *ResourcesProbe       `yaml:"resources,omitempty"`
	Tunnel          *TunnelProbe          `yaml:"tunnel,omitempty"`
}

// Kind returns the YAML key of the kind that is set.
func (p Probe) Kind() string { return p.kinds().chosen() }

func (p Probe) kinds() choices {
	return choices{
		{"apiserver", p.APIServer != nil},
		{"discovery", p.Discovery != nil},
		{"nodeLeases", p.NodeLeases != nil},
		{"controllerLease", p.ControllerLease != nil},
		{"pendingWork", p.PendingWork != nil},
		{"leaseRenewal", p.LeaseRenewal != nil},
		{"webhooks", p.Webhooks != nil},
		{"endpoints", p.Endpoints != nil},
		{"workloads", p.Workloads != nil},
		{"nodes", p.Nodes != nil},
		{"resources", p.Resources != nil},
		{"tunnel", p.Tunnel != nil},
	}
}

// Path is one of the two ways to a target's apiserver.
type Path string

// The paths.
const (
	ViaInternal Path = "internal"
	ViaExternal Path = "external"
)

// APIServerProbe asks /readyz on a fresh connection.
type APIServerProbe struct {
	Via Path `yaml:"via,omitempty"`
}

// DiscoveryProbe reads core discovery and each aggregated group's own document.
type DiscoveryProbe struct {
	// Require lists the groups whose failure is Black rather than Degraded.
	Require []string `yaml:"require,omitempty"`
}

// NodeLeasesProbe asks whether kubelets are renewing their Leases.
type NodeLeasesProbe struct {
	// GracePeriod is kube-controller-manager's --node-monitor-grace-period. A node is silent after three quarters of it.
	GracePeriod     time.Duration `yaml:"gracePeriod,omitempty"`
	FailureFraction float64       `yaml:"failureFraction,omitempty"`
	MinNodes        int           `yaml:"minNodes,omitempty"`
	NodeSelector    string        `yaml:"nodeSelector,omitempty"`
	// GroupBy has keys of node labels or annotations, with commas between. The fraction and MinNodes then apply to each
	// value of each as well.
	GroupBy string `yaml:"groupBy,omitempty"`
	// AskNodes is how silent nodes are asked whether they live. With RequireAlive, only those that do count toward Black.
	AskNodes     AskMethod `yaml:"askNodes,omitempty"`
	RequireAlive bool      `yaml:"requireAlive,omitempty"`
	// WaitForReady is how long after an outage the probe stays Unknown while some node is not Ready.
	WaitForReady time.Duration `yaml:"waitForReady,omitempty"`
}

const (
	// ControlPlaneLabel is on the nodes of the control plane.
	ControlPlaneLabel = "node-role.kubernetes.io/control-plane"
	// WorkerNodes selects the others.
	WorkerNodes = "!" + ControlPlaneLabel
)

// GroupKeys returns the keys in GroupBy.
func (s NodeLeasesProbe) GroupKeys() []string {
	if s.GroupBy == "" {
		return nil
	}
	keys := strings.Split(s.GroupBy, ",")
	for i, key := range keys {
		keys[i] = strings.TrimSpace(key)
	}
	return keys
}

// AskMethod is a way to a kubelet.
type AskMethod string

// The ways to a kubelet.
const (
	AskByPort  AskMethod = "port"
	AskByProxy AskMethod = "proxy"
	AskNever   AskMethod = "never"
)

// ControllerLeaseProbe asks whether a controller renews its leader Lease.
type ControllerLeaseProbe struct {
	Namespace  string        `yaml:"namespace,omitempty"`
	Name       string        `yaml:"name"`
	StaleAfter time.Duration `yaml:"staleAfter,omitempty"`
}

// The control plane's controllers, by the names of their programs and leader Leases. A [PendingWorkProbe] knows their work.
const (
	Scheduler         = "kube-scheduler"
	ControllerManager = "kube-controller-manager"
	CloudController   = "cloud-controller-manager"
)

var knownControllers = []string{Scheduler, ControllerManager, CloudController}

// PendingWorkProbe asks whether controllers leave work undone, which their Leases do not show.
type PendingWorkProbe struct {
	// Controllers limits the probe. Empty means all three.
	Controllers []string `yaml:"controllers,omitempty"`
	// StaleAfter is how long work may wait for its controller.
	StaleAfter time.Duration `yaml:"staleAfter,omitempty"`
}

func (p PendingWorkProbe) leavesOut(controller string) bool {
	return !slices.Contains(p.Controllers, controller)
}

// LeaseRenewalProbe asks whether a Lease can be renewed within Budget.
type LeaseRenewalProbe struct {
	Namespace string        `yaml:"namespace,omitempty"`
	Budget    time.Duration `yaml:"budget,omitempty"`
}

// WebhooksProbe sends a dry run through each admission and conversion webhook.
type WebhooksProbe struct {
	// Names limits the probe. Empty means every webhook.
	Names []string `yaml:"names,omitempty"`
}

// EndpointsProbe asks whether a Service has a ready endpoint.
type EndpointsProbe struct {
	Namespace string `yaml:"namespace,omitempty"`
	Service   string `yaml:"service"`
}
