package findings

import (
	"cmp"
	"strings"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// A dependency says that some kinds of subject need something, and what the cluster must show before a fault of theirs
// is put down to its loss. Two findings are better than a false link.
type dependency struct {
	// of are the kinds of subject that have this dependency. Nil stands for every kind.
	of []evidence.Kind
	// needs is what they rely on; a cause must stop some of it. It is zero where the proof picks out the cause by itself.
	needs  evidence.Capability
	proof  proof
	repair repairRule
}

// A repairRule says what becomes of an effect's repair, such as a webhook's bypass. With none, the effect keeps it.
type repairRule int

const (
	// withdrawn is for an effect that is innocent: its repair would switch off a check, and mend nothing.
	withdrawn repairRule = iota + 1
	// shared is for a cause that is the same thing seen from another side, and is offered the repair too.
	shared
)

type kinds = []evidence.Kind

var (
	workloads = kinds{evidence.Deployment, evidence.StatefulSet, evidence.DaemonSet}
	backends  = kinds{evidence.Service, evidence.API}
)

const (
	storage     = evidence.Reads | evidence.Writes
	leases      = evidence.LeaderLeases | evidence.NodeLeases
	workingNode = evidence.NewNodes | evidence.EveryNode | evidence.PodHosting | evidence.NodeContact
	podNetwork  = evidence.PodNetwork | evidence.ServiceNetwork
)

// graph is what needs what. A fault takes its cause from the first line that gives one, so the surest come first.
var graph = []dependency{
	// The cluster names the webhook or policy that refused. Our own holds have a known cause and a known effect.
	{proof: byName},
	{of: kinds{evidence.Controller}, proof: byOurHold},
	{of: kinds{evidence.Hold}, proof: byHoldsDependency},

	// The control plane.
	{of: kinds{evidence.Renewal}, needs: evidence.Writes, proof: always},
	{of: kinds{evidence.APIServer, evidence.Etcd, evidence.Renewal}, needs: storage | leases, proof: byOwnReason},
	{of: kinds{evidence.Controller}, needs: evidence.Writes | evidence.LeaderLeases, proof: always},
	{of: kinds{evidence.Kubelets}, needs: storage | evidence.NodeLeases, proof: always},
	{of: kinds{evidence.Controller, evidence.Tunnel}, proof: byItsProgram},
	{needs: storage | leases | evidence.Reconciling | evidence.Pods | evidence.AccessReviews | evidence.Discovery, proof: byOwnReason},

	// Two probes may see the same kubelets, as when only one of them counts by zone.
	{of: kinds{evidence.Kubelets}, needs: evidence.NodeContact, proof: bySameKubelets},

	// Nodes need their kubelets, the cloud controller and the network plugin.
	{of: kinds{evidence.Nodes}, needs: evidence.NodeContact, proof: bySomeNode},
	{of: kinds{evidence.UninitializedNodes, evidence.NetworkPlugin}, needs: evidence.NewNodes, proof: bySomeNode},
	{of: kinds{evidence.NetworkPlugin}, needs: evidence.PodNetwork, proof: bySomeNode},

	// A control-plane host takes its own Node with it.
	{of: kinds{evidence.Kubelets, evidence.Nodes}, proof: byItsHosts},

	// Pods need the scheduler, a node, and its network.
	{of: workloads, needs: evidence.Scheduling | workingNode | podNetwork, proof: byEveryPod},

	// A static pod needs its host, and an apiserver the etcd member beside it.
	{of: kinds{evidence.StaticPod, evidence.Controller}, needs: evidence.PodHosting | evidence.EtcdMember, proof: byEveryPod},

	// Webhooks and aggregated APIs need their pods, and the way there.
	{of: backends, proof: byItsWorkload, repair: shared},
	{of: backends, needs: podNetwork, proof: byEveryPod, repair: withdrawn},
	{of: backends, needs: evidence.Scheduling | workingNode, proof: byEveryPod},
	{needs: evidence.ClusterNetwork | evidence.Egress, proof: byOwnReason, repair: withdrawn},

	// Where nothing shows on which nodes the pods ran.
	{needs: podNetwork, proof: byMostNodes, repair: withdrawn},
	{needs: evidence.LiveNodes, proof: byMostNodes},
	{of: kinds{evidence.DaemonSet}, needs: evidence.EveryNode, proof: byAnyNode},
}

const (
	controllerManager = config.ControllerManager
	scheduler         = config.Scheduler
	cloudController   = config.CloudController
	tunnelAgent       = "konnectivity-agent"
)

// alsoStops returns what is lost with a subject, beyond the Stops that its probe could tell.
func alsoStops(v *vertex) evidence.Capability {
	controller := ""
	switch {
	case v.Subject.Kind == evidence.Hold:
		controller = cmp.Or(v.silences, v.Subject.Name)
	case v.Reason == model.ReasonNoAPIServerEndpoints:
		return evidence.ServiceNetwork
	case v.Subject.Kind != evidence.Controller:
	case strings.HasSuffix(v.Subject.Name, cloudController):
		// Only a node that says that it waits for this is linked to it.
		return evidence.NewNodes
	case !v.Degraded:
		controller = v.Subject.Name
	}
	return map[string]evidence.Capability{controllerManager: evidence.Reconciling, scheduler: evidence.Scheduling}[controller]
}
