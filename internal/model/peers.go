package model

import (
	"slices"
	"time"
)

// PeerStatus is what an instance tells its peers of one target. Its JSON form is stored on the instance's Lease, and
// written only when it changes, so it has codes and names but no counts or ages.
type PeerStatus struct {
	// Election is the leader Lease, if any. Instances are peers if they have the same, and a target of the same name.
	Election string `json:"election,omitempty"`
	// Node is the name of its host. OnHost is set if it has dependents there.
	Node   string `json:"node"`
	OnHost bool   `json:"onHost,omitempty"`
	// Leads is set if it may write to dependents in the API, and KeepsPods if it is configured to keep those of silent nodes.
	Leads     bool `json:"leads,omitempty"`
	KeepsPods bool `json:"keepsPods,omitempty"`
	// Gaps are the reasons why it would not act.
	Gaps []GapReason `json:"gaps,omitempty"`
	// Held names the dependents that it holds on its host.
	Held  []string `json:"held,omitempty"`
	Pages Pages    `json:"pages,omitempty"`
}

// Pages has the alerts that an instance sends on behalf of all, by a digest of the alert and its receiver.
type Pages map[string]PageState

// A PageState says how far an instance is with an alert. The zero value leaves it to others.
type PageState string

// The states of a page.
const (
	PageClaimed   PageState = "claimed"
	PageDelivered PageState = "delivered"
)

// A ReleaseRequest asks a peer to release what it holds on its host. Its JSON form is stored on the peer's Lease, until
// the peer has done so.
type ReleaseRequest struct {
	// Dependent narrows the release. Override is nil for one that leaves no trace.
	Dependent string    `json:"dependent,omitempty"`
	Override  *Override `json:"override,omitempty"`
	// EvenIfIdle asks for the override although nothing is held there.
	EvenIfIdle bool `json:"evenIfIdle,omitempty"`
	// Expires keeps a host that comes back later from releasing the hold of another outage.
	Expires time.Time `json:"expires"`
}

// Installation is what is known of the instances that watch a target together, and of its control-plane hosts.
type Installation struct {
	Peers []Peer `json:"peers,omitempty"`
	// PeersUnseen says why Peers may be wrong or incomplete.
	PeersUnseen string `json:"peersUnseen,omitempty"`
	// Hosts are the control-plane Nodes as last listed, if HostsListed.
	Hosts       []ControlPlaneHost `json:"-"`
	HostsListed bool               `json:"-"`
}

// OtherHolders names the other hosts whose daemons hold a dependent. A silent one's word must not explain a fault away.
func (i Installation) OtherHolders(dependent string) (hosts []string) {
	for _, p := range i.Peers {
		if !p.Self && p.Live() && slices.Contains(p.Status.Held, dependent) {
			hosts = append(hosts, p.Node)
		}
	}
	return hosts
}

// A ControlPlaneHost is a control-plane Node.
type ControlPlaneHost struct {
	Name string
	// Hostname is the machine's own name, which a cloud provider's name for the Node need not be.
	Hostname string
	Cordoned bool
	// DownSince is when it was last heard from. It is zero unless its kubelet, its apiserver and our daemon are all silent.
	DownSince time.Time
}

// A Peer is an instance, or a control-plane host that lacks one.
type Peer struct {
	Node     string    `json:"node"`
	Instance string    `json:"instance,omitempty"`
	Self     bool      `json:"self,omitempty"`
	State    PeerState `json:"state"`
	Message  string    `json:"message"`

	Status PeerStatus `json:"-"`
}

// A PeerState says whether a peer would act.
type PeerState string

// The states of a peer.
const (
	PeerActing    PeerState = "Acting"
	PeerNotActing PeerState = "NotActing"
	PeerSilent    PeerState = "Silent"
	PeerAbsent    PeerState = "Absent"
)

// Live reports whether the peer renews its Lease.
func (p Peer) Live() bool { return p.State == PeerActing || p.State == PeerNotActing }
