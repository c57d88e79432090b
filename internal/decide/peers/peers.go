// Package peers makes one installation of several instances: it says who is there, which control-plane hosts are down,
// whose turn it is to page, for how long one may ask another for a release, and whose Lease may be deleted.
package peers

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// forgetAfter is for how long a silent instance is missed, where no Node says whether its host is still wanted.
const forgetAfter = 24 * time.Hour

// An Instance is what its Lease says of it.
type Instance struct {
	Name   string
	Status model.PeerStatus
	// Age is the time since the Lease was renewed, and Duration how long that may be.
	Age, Duration time.Duration
	Self          bool
}

// Live reports whether the instance runs and can write.
func (i Instance) Live() bool { return i.Age <= i.Duration }

// SameHost compares a name that a machine gives itself with a Node's. Only one of them may have a domain.
func SameHost(name string, host model.ControlPlaneHost) bool {
	return slices.ContainsFunc([]string{host.Name, host.Hostname}, func(other string) bool {
		a, b := strings.ToLower(name), strings.ToLower(other)
		return a != "" && (a == b || strings.HasPrefix(a, b+".") || strings.HasPrefix(b, a+"."))
	})
}

// Unattended returns the hosts on which no instance is known to run.
func Unattended(hosts []model.ControlPlaneHost, instances []Instance) []model.ControlPlaneHost {
	return slices.DeleteFunc(slices.Clone(hosts), func(h model.ControlPlaneHost) bool {
		return slices.ContainsFunc(instances, func(i Instance) bool { return i.Live() && SameHost(i.Status.Node, h) })
	})
}

// List returns the instances that run, and those that are missed. Each of the expected hosts should have one.
func List(instances []Instance, expected []model.ControlPlaneHost) (list []model.Peer) {
	unplaced := map[string]bool{}
	for _, i := range instances {
		missed := len(expected) == 0 && i.Status.OnHost && i.Age < forgetAfter
		if i.Live() || missed {
			list = append(list, describe(i))
		}
		if i.Live() && i.Status.OnHost && !slices.ContainsFunc(expected, func(h model.ControlPlaneHost) bool { return SameHost(i.Status.Node, h) }) {
			unplaced[i.Status.Node] = true
		}
	}
	// Hosts need not have their Nodes' names. If none has, and there are enough instances for all, each is taken to have one.
	unattended := Unattended(expected, instances)
	if namesDiffer := len(unattended) == len(expected); !namesDiffer || len(unattended) > len(unplaced) {
		for _, host := range unattended {
			list = append(list, missing(host, instances, len(unplaced) > 0))
		}
	}
	slices.SortFunc(list, func(a, b model.Peer) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Instance, b.Instance))
	})
	return list
}

func describe(i Instance) model.Peer {
	p := model.Peer{Node: oneLine(i.Status.Node), Instance: i.Name, Self: i.Self, State: model.PeerActing, Message: "its daemon would act", Status: i.Status}
	if !i.Live() {
		p.State, p.Message = model.PeerSilent, "its daemon has stopped, is in a dry run, or cannot renew its Lease"
		return p
	}
	var reasons []string
	for _, reason := range i.Status.Gaps {
		reasons = append(reasons, string(reason))
		if reason != model.GapPodsNotKept { // it does all that it is configured to do
			p.State, p.Message = model.PeerNotActing, "its daemon may not act"
		}
	}
	if len(reasons) > 0 {
		p.Message += " (" + oneLine(strings.Join(reasons, ", ")) + ")"
	}
	if len(i.Status.Held) > 0 {
		p.Message += "; it holds " + oneLine(strings.Join(i.Status.Held, ", "))
	}
	return p
}

// oneLine keeps the words of a Lease from adding lines to an error, or filling a screen.
func oneLine(text string) string {
	const longestName = 253
	return evidence.Cut(strings.Join(strings.Fields(text), " "), longestName)
}

func missing(host model.ControlPlaneHost, instances []Instance, someUnplaced bool) model.Peer {
	if i := slices.IndexFunc(instances, func(i Instance) bool { return SameHost(i.Status.Node, host) }); i >= 0 {
		return describe(instances[i])
	}
	p := model.Peer{Node: host.Name, State: model.PeerAbsent, Message: "no daemon runs there, or only a dry run"}
	if someUnplaced {
		p.Message += ", or one that needs --node-name"
	}
	return p
}
