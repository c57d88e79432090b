package findings

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

// The kinds of probe, as the config spells them.
const (
	kindAPIServer       = "apiserver"
	kindLeaseRenewal    = "leaseRenewal"
	kindControllerLease = "controllerLease"
	kindNodeLeases      = "nodeLeases"
)

// A vertex is a fault, and its place in the graph of causes and effects.
type vertex struct {
	evidence.Fault
	seenBy Observation
	// heldFor is set on a hold, and names the probes that it waits for.
	heldFor []string
	// silences is set on a hold, and names the controller that it stops.
	silences string

	// via is the dependency by which it follows from its cause.
	via     *dependency
	cause   *vertex
	effects []*vertex
}

func (v *vertex) id() string {
	id := path.Join(strings.ToLower(string(v.Subject.Kind)), v.Subject.Path())
	if v.seenBy.Management && v.Subject.Kind != evidence.Hold {
		return "management/" + id
	}
	return id
}

// seenWorking returns what some probe has seen the target do.
func seenWorking(observations []Observation) (working evidence.Capability) {
	for _, o := range observations {
		if o.Management {
			continue
		}
		// A webhook's rules only suggest that it blocks leader Leases. A renewal that works proves that it does not.
		if working |= o.Evidence.Works; o.Kind == kindLeaseRenewal && o.State == model.Up {
			working |= evidence.LeaderLeases
		}
	}
	return working
}

// gather returns a vertex for each subject that is broken or held.
func gather(in Input, working evidence.Capability) (vertices []*vertex) {
	byID := map[string]*vertex{}
	add := func(v *vertex) {
		if known := byID[v.id()]; known != nil {
			known.merge(v)
			return
		}
		byID[v.id()], vertices = v, append(vertices, v)
	}
	for _, o := range in.Observations {
		for _, f := range faultsOf(o) {
			switch {
			case !f.Suspected:
				// What surely fails for one may work for another, as through one apiserver of several.
				f.Stops &^= working & evidence.LeaderLeases
			case f.Stops&working != 0:
				continue
			}
			f.Since = cmp.Or(f.Since, o.SilentSince, o.Since)
			// A fault is no worse than the verdict of the probe that saw it.
			f.Degraded = f.Degraded || o.State != model.Black
			add(&vertex{Fault: f, seenBy: o})
		}
	}
	// A webhook or policy that refuses only the controllers passes our dry runs, and is known by their complaints alone.
	for _, v := range vertices {
		if v.Reason == model.ReasonPodsNotCreated && v.BlamedOn.Kind != "" && !slices.ContainsFunc(vertices, func(cause *vertex) bool { return isBlamed(cause, v) }) {
			add(&vertex{seenBy: v.seenBy, Fault: evidence.Fault{
				Subject: v.BlamedOn, Reason: v.Reason, Degraded: v.Degraded, Since: v.Since, Stops: evidence.SomePods,
				Summary: v.BlamedOn.String() + " refuses pods", Details: v.Details, Blocks: []string{"pods"},
			}})
		}
	}
	for _, v := range vertices {
		suspectQuorum(v, len(in.Hosts))
	}
	if down, found := hostsDown(in.Hosts); found {
		add(down)
	}
	for _, bypass := range in.Bypasses {
		add(&vertex{Fault: bypass})
	}
	for _, h := range in.Holds {
		held := &vertex{heldFor: h.DependsOn, silences: h.Controller, Fault: evidence.Fault{
			Subject: evidence.Subject{Kind: evidence.Hold, Name: h.Name}, Reason: ReasonHeld, Degraded: true, Since: h.Since,
			Summary: "Blackwatch is holding " + h.Subject, Details: []string{h.Message},
		}}
		if seen := byID[held.id()]; seen != nil {
			seen.heldFor, seen.silences = h.DependsOn, h.Controller
		}
		add(held)
	}
	for _, v := range vertices {
		v.Stops |= alsoStops(v)
	}
	correctKubeletAdvice(vertices)
	return vertices
}

// ReasonHeld is the reason of a finding that is a hold of ours.
const ReasonHeld = "Held"

// faultsOf returns the faults that a probe gave or, if it failed and gave none, the one that its kind implies.
func faultsOf(o Observation) []evidence.Fault {
	faults := slices.Clone(o.Evidence.Faults)
	// What a controller's probe learns of the cause does not stand for the controller.
	unnamed := len(faults) == 0 || o.Kind == kindControllerLease && faults[0].Subject.Kind != evidence.Controller
	if unnamed && (o.State == model.Black || o.State == model.Degraded) {
		faults = append(faults, impliedFault(o))
	}
	for i, f := range faults {
		// Only its probe tells one path to the apiserver from the other.
		if f.Subject == (evidence.Subject{Kind: evidence.APIServer}) && o.Probe != o.Kind {
			faults[i].Subject.Name, faults[i].Summary = o.Probe, f.Summary+" ("+o.Probe+")"
		}
	}
	return faults
}

func impliedFault(o Observation) evidence.Fault {
	f := evidence.Fault{Subject: evidence.Subject{Kind: evidence.Probe, Name: o.Probe}, Reason: o.Reason, Summary: o.Message}
	if oneLine(o.Message) != o.Message {
		f.Details = []string{o.Message}
	}
	f.Parts = slices.Grow(f.Parts, len(o.Culprits))
	for _, name := range o.Culprits {
		f.Parts = append(f.Parts, evidence.Subject{Name: name})
	}
	switch o.Kind {
	case kindAPIServer:
		f.Subject, f.Stops = evidence.Subject{Kind: evidence.APIServer}, evidence.Reads
	case kindLeaseRenewal:
		f.Subject.Kind, f.Stops = evidence.Renewal, evidence.LeaderLeases|evidence.NodeLeases
	case kindControllerLease:
		f.Subject.Kind = evidence.Controller
		if len(o.Culprits) > 0 {
			f.Subject.Name = o.Culprits[0]
		}
	case kindNodeLeases:
		f.Subject.Kind, f.FewNodes = evidence.Kubelets, o.State != model.Black
		f.Stops = evidence.LiveNodes | evidence.NodeContact | evidence.PodHosting | evidence.EveryNode
		f.Members = slices.Grow(f.Members, len(o.Evidence.SilentNodes))
		for _, name := range o.Evidence.SilentNodes {
			f.Members = append(f.Members, evidence.Member{Node: name})
		}
	}
	if o.State != model.Black {
		f.Stops &= workingNode
	}
	return f
}

// merge takes in another sighting of the same subject. The worse one speaks for both. Of two that are equally bad,
// the one that was not inferred does.
func (v *vertex) merge(other *vertex) {
	otherIsWorse := v.Degraded && !other.Degraded || v.Transient && !other.Transient
	otherIsSurer := v.Degraded == other.Degraded && v.Transient == other.Transient && v.Inferred && !other.Inferred
	if otherIsWorse || otherIsSurer {
		*v, *other = *other, *v
	}
	// Any copy of a controller can lead. So one that is down neither explains why none does, nor tells since when.
	if v.Subject.Kind == evidence.Controller && !v.Degraded && other.Reason == model.ReasonStaticPodDown {
		v.Details = evidence.Union(evidence.Union(v.Details, other.Summary), other.Details...)
		return
	}
	v.Members, v.FewNodes = slices.Concat(v.Members, other.Members), v.FewNodes && other.FewNodes
	v.Parts, v.Blocks, v.Details = evidence.Union(v.Parts, other.Parts...), evidence.Union(v.Blocks, other.Blocks...), evidence.Union(v.Details, other.Details...)
	v.Stops, v.Needs, v.BlamedOn = v.Stops|other.Stops, v.Needs|other.Needs, cmp.Or(v.BlamedOn, other.BlamedOn)
	if v.Repair == nil {
		v.Repair, v.Undo = other.Repair, other.Undo
	}
	if !other.Since.IsZero() && other.Since.Before(v.Since) {
		v.Since = other.Since
	}
}

func (v *vertex) worstState() model.State {
	state := model.Black
	if v.Degraded {
		state = model.Degraded
	}
	if v.Subject.Kind == evidence.Hold {
		return state
	}
	for _, effect := range v.effects {
		state = max(state, effect.worstState())
	}
	return state
}

// harm is all that is lost through a vertex and its effects.
func (v *vertex) harm() evidence.Capability {
	lost := v.Stops
	for _, effect := range v.effects {
		lost |= effect.harm()
	}
	return lost
}
