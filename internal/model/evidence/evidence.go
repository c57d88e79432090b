// Package evidence is what a probe saw, as data. Probes write it and package findings reads it, so that no code has
// to read a sentence.
package evidence

import (
	"path"
	"strings"
	"time"
)

// Evidence goes with one result of a probe. Nothing changes it once the result is returned.
type Evidence struct {
	// Faults has one entry for each broken thing. A failed result that has none is one fault of the probe as a whole.
	Faults []Fault
	// Works is what the probe has seen working, whatever another suspects.
	Works Capability
	// SilentNodes are all whose kubelets have stopped renewing, where the result names only the first few.
	SilentNodes []string
	// Unseen is what we may not try, or what is not there, beside all that was seen working. It makes the report Unknown,
	// but bars no release: a role that lists its resources, or nodes that are gone, would otherwise keep a hold for ever.
	Unseen *Unseen
	// Certificates are all that the probe met, however long they have left.
	Certificates []Certificate
	// Margin says, of a result that is not Black, how far it is from that.
	Margin string
	// SharedCause says, of a silent controller, what else fails. It bars a restart.
	SharedCause string
	// Doubt bars one too, unless the controller's process is seen to be wedged.
	Doubt Doubt
	// Notes are the particulars behind a message or a warning, for whoever asks for them.
	Notes []string
	// BypassSeen is set if a webhook has the entry of a bypass.
	BypassSeen bool
	// PathDown marks an Unknown result that only stands in for a probe whose apiserver is away.
	PathDown bool
}

// A Fault is one broken thing. Faults of the same subject make one finding, whichever probes saw them.
type Fault struct {
	Subject Subject
	Reason  string
	// Degraded is set if the cluster gets by. Any other fault is Black.
	Degraded bool
	// FewNodes is set if it is confined to fewer than half of the nodes.
	FewNodes bool
	// Suspected is set on a guess, which is dropped if what it stops is seen working.
	Suspected bool
	// Inferred is set if it was concluded from counts and silence, and not from an error of the subject's own.
	// It only decides whose reason a finding shows.
	Inferred bool
	// Transient is set on what a healthy cluster shows too, such as a node that joins. It is dropped unless it is
	// linked to a fault that is not.
	Transient bool
	// Summary is a short sentence that names the subject. Details are what was seen, and may quote the cluster.
	Summary string
	Details []string
	// Since is when the fault began, if the probe knows better than its own state does.
	Since time.Time

	// Parts are the subject's broken members, such as the webhooks of a backend.
	Parts []Subject
	// Members are the pods or nodes through which it fails, if those are known. What it stops, it stops on their nodes.
	Members []Member
	// PodLabels are those of a workload's pods or, of a Service that has no ready pod, those that it selects.
	PodLabels map[string]string
	// Blocks are the resources and APIs that cannot be used, those that matter most first.
	Blocks []string

	// Stops is what the control plane cannot do because of this fault, and ranks it.
	Stops Capability
	// Needs is what may be lacking, going by the way in which it fails. Package findings says when that makes a link.
	Needs Capability
	// BlamedOn is the subject, or the part of one, that the cluster's own reply names as the cause.
	BlamedOn Subject

	// Consequence and Look replace those that go with the subject's kind.
	Consequence string
	Look        Command
	// Repair is given only where it is safe, and with its Undo.
	Repair, Undo Command
}

// A Member is one pod or node of a fault.
type Member struct {
	// Node is empty for a pod that has none.
	Node string
	// Lacks is what it may be waiting for, by its own status. It is zero if the failure is its own, as a crash is.
	Lacks Capability
	// Since is by the cluster's clock, and zero where the order of events proves nothing.
	Since time.Time
	// Transient is set while it is starting or stopping in the usual way.
	Transient bool
}

// A Command is the unquoted words of a command, without the flags that choose a cluster.
type Command []string

// Kubectl returns a kubectl command.
func Kubectl(args ...string) Command { return append(Command{"kubectl"}, args...) }

// EtcdStatus shows each member's size, leader and alarms. The apiserver's own check of etcd passes while it can read.
var EtcdStatus = Command{"etcdctl", "endpoint", "status", "--cluster", "--write-out=table"}

// Unseen says why part of what a probe covers was not tried.
type Unseen struct{ Reason, Message string }

// A Certificate is one that will expire.
type Certificate struct {
	// Role says what it is for, in a fixed word such as "webhook-ca", and Name whose it is.
	Role     string    `json:"role"`
	Name     string    `json:"name"`
	NotAfter time.Time `json:"notAfter"`
}

// A Subject is something that can break. It must stay the same for as long as the fault lasts.
type Subject struct {
	Kind            Kind
	Namespace, Name string
}

// A Kind is a kind of subject. An object in the API goes by its own, such as Deployment.
type Kind string

// The kinds that findings know more about.
const (
	APIServer          Kind = "apiserver" // one path to it
	Etcd               Kind = "etcd"
	Tunnel             Kind = "tunnel" // from the apiserver into the cluster
	Service            Kind = "Service"
	Host               Kind = "host" // a backend that is called by URL
	Webhook            Kind = "webhook"
	Conversion         Kind = "conversion" // the webhook of a CustomResourceDefinition
	API                Kind = "APIService"
	Policy             Kind = "ValidatingAdmissionPolicy"
	PriorityLevel      Kind = "PriorityLevelConfiguration"
	Credential         Kind = "client-certificate" // of others
	Renewal            Kind = "lease-renewal"
	Controller         Kind = "controller"
	Kubelets           Kind = "kubelets"
	Nodes              Kind = "nodes"           // that are unreachable, or too few
	UnhealthyNodes     Kind = "unhealthy-nodes" // by their own account
	UninitializedNodes Kind = "uninitialized-nodes"
	DeletedNodes       Kind = "deleted-nodes"
	LeavingNodes       Kind = "leaving-nodes"
	NetworkPlugin      Kind = "pod-network" // as kubelets see it
	Network            Kind = "network"     // between the apiserver and its backends
	Namespace          Kind = "Namespace"
	Deployment         Kind = "Deployment"
	StatefulSet        Kind = "StatefulSet"
	DaemonSet          Kind = "DaemonSet"
	StaticPod          Kind = "static-pod" // an apiserver or etcd, on each host that runs one
	Node               Kind = "Node"
	ControlPlaneHost   Kind = "control-plane-host"
	Hold               Kind = "hold"   // of ours
	Bypass             Kind = "bypass" // of ours
	Probe              Kind = "probe"  // all that a probe covers
)

// Path is the name, after the namespace if there is one.
func (s Subject) Path() string {
	if s.Namespace == "" {
		return s.Name // path.Join would copy it
	}
	return path.Join(s.Namespace, s.Name)
}

func (s Subject) String() string { return strings.TrimSpace(string(s.Kind) + " " + s.Path()) }

// A Capability is a set of things that a control plane does. The greater the value, the greater the harm of losing it.
type Capability uint

// The capabilities, least needed first.
const (
	EveryNode      Capability = 1 << iota // each node is ready, and takes pods
	PodHosting                            // a node runs its pods
	NodeContact                           // a node's kubelet is heard from
	NodeMonitoring                        // a silent node is marked NotReady
	EtcdMember                            // the one beside an apiserver answers
	Discovery                             // every API group says what it serves
	NewNodes                              // are initialized by the cloud controller
	BuiltInWrites                         // to some built-in kind, such as Services
	AccessReviews                         // an aggregated API can ask who may use it
	SomePods                              // can be created where they opt in to a webhook
	Egress                                // the apiserver reaches hosts that it calls by URL
	ClusterNetwork                        // the apiserver reaches Services and kubelets
	ServiceNetwork                        // pods reach Services, and the apiserver
	PodNetwork                            // pods get an address, and can be reached there
	Pods                                  // can be created
	Scheduling                            // kube-scheduler works
	Reconciling                           // kube-controller-manager works
	LiveNodes                             // most nodes run pods
	LeaderLeases                          // can be renewed
	NodeLeases                            // can be renewed
	Writes                                // of anyone, to anything, are stored in time
	Reads                                 // the apiserver answers
)

// BackendNetwork is all that lies between the apiserver and a Service's pods.
const BackendNetwork = ClusterNetwork | ServiceNetwork | PodNetwork
