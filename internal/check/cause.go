package check

import (
	"slices"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/report"
	"github.com/blackwatch-dev/blackwatch/probe"
)

const controllerManager = "kube-controller-manager"

// A fault is a probe that failed, with the failures that follow from it.
type fault struct {
	report.Probe
	effects []*fault
}

// distance is how far down a chain of causes a kind stands. Causes point only upward, so there are no cycles.
var distance = map[string]int{"apiserver": -5, "webhooks": -4, "leaseRenewal": -3, "controllerLease": -2, "nodeLeases": -2, "nodes": -1}

// diagnose arranges the failed probes in trees, and returns their roots, worst first.
func diagnose(probes []report.Probe) (roots []*fault) {
	var faults []*fault
	renewalWorks := false
	for _, p := range probes {
		if p.State == probe.Black || p.State == probe.Degraded {
			faults = append(faults, &fault{Probe: p})
		}
		renewalWorks = renewalWorks || p.Kind == "leaseRenewal" && p.State == probe.Up
	}
	slices.SortStableFunc(faults, func(a, b *fault) int { return distance[a.Kind] - distance[b.Kind] })
	for i, effect := range faults {
		var nearest *fault
		for _, cause := range faults[:i] {
			if explains(cause.Probe, effect.Probe, renewalWorks) {
				nearest = cause
			}
		}
		if nearest == nil {
			roots = append(roots, effect)
		} else {
			nearest.effects = append(nearest.effects, effect)
		}
	}
	slices.SortStableFunc(roots, func(a, b *fault) int { return int(b.worst() - a.worst()) })
	return roots
}

// explains holds only where the one is known to bring about the other. Two faults are better than a false link.
func explains(cause, effect report.Probe, renewalWorks bool) bool {
	switch cause.Kind + " " + effect.Kind {
	case "webhooks leaseRenewal":
		return namesCulprit(effect, cause) || effect.Reason == "RenewalSlow" && cause.Reason == "WebhookTimeout"
	case "webhooks workloads":
		return cause.State == probe.Black && namesCulprit(effect, cause)
	case "webhooks controllerLease":
		return !renewalWorks && blocksLeases(cause)
	case "webhooks nodeLeases":
		return blocksLeases(cause) // it may spare kube-system, where leaseRenewal looks
	case "leaseRenewal controllerLease", "leaseRenewal nodeLeases", "nodeLeases nodes":
		return true
	case "apiserver nodeLeases":
		return true // it is the external path, or the Leases could not have been read
	case "controllerLease workloads":
		return effect.Reason == "GenerationNotObserved" && slices.Contains(cause.Culprits, controllerManager)
	}
	return false
}

func namesCulprit(effect, cause report.Probe) bool {
	return slices.ContainsFunc(cause.Culprits, func(name string) bool {
		return slices.Contains(effect.Culprits, name) || strings.Contains(effect.Message, `"`+name+`"`)
	})
}

// blocksLeases reports whether the webhooks probe warns that one of its culprits covers Leases.
func blocksLeases(webhooks report.Probe) bool {
	return slices.ContainsFunc(webhooks.Warnings, func(warning string) bool {
		name, covered, _ := strings.Cut(strings.TrimPrefix(warning, "webhook "), " could black-hole the cluster: ")
		return slices.Contains(webhooks.Culprits, name) && strings.Contains(covered, "covers Leases")
	})
}

func (f *fault) worst() probe.State {
	state := f.State
	for _, effect := range f.effects {
		state = max(state, effect.worst())
	}
	return state
}

// chain tells the story from f down its longest line of effects.
func (f *fault) chain() []string {
	var longest []string
	for _, effect := range f.effects {
		if chain := effect.chain(); len(chain) > len(longest) {
			longest = chain
		}
	}
	return append([]string{headline(f.Probe)}, longest...)
}

// headline is a failure in a few words.
func headline(p report.Probe) string {
	switch {
	case p.Kind == "webhooks" && len(p.Culprits) > 1:
		return "webhooks " + report.Names(p.Culprits) + " cannot be called"
	case p.Kind == "webhooks" && len(p.Culprits) == 1 && p.Reason == "WebhookRefused":
		subject, _, _ := strings.Cut(p.Message, p.Culprits[0]+" refuses")
		return subject + p.Culprits[0] + " is unreachable"
	case p.Kind == "leaseRenewal" && p.Reason == "RenewalSlow":
		return "Lease renewals are too slow"
	case p.Kind == "leaseRenewal":
		return "Lease renewals are refused"
	case p.Reason == "EtcdUnavailable":
		return "the apiserver cannot reach etcd"
	}
	short := p.Message
	for _, separator := range []string{": ", "; "} {
		short, _, _ = strings.Cut(short, separator)
	}
	if p.Kind == "apiserver" && p.Name != p.Kind {
		short += " (" + p.Name + ")" // there are two paths to it
	}
	return short
}
