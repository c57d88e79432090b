// Package inventory knows what a config claims, and finds what Blackwatch has changed: holds, bypasses and marks.
//
// It stores nothing. Each record lives on its subject, so the inventory is read from the clusters and the host.
package inventory

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/act/host"
	"github.com/blackwatch-dev/blackwatch/internal/decide/installation"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/targets"
	"github.com/blackwatch-dev/blackwatch/restarter"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// A Dependent is a config entry joined to its subject. Exactly one of Holdable and Restartable is set.
type Dependent struct {
	config.Dependent
	ID     installation.SubjectID
	Target *targets.Target
	// Conn is nil and OnHost is set for a subject that lives on this machine.
	Conn   *kube.Connection
	OnHost host.Subject

	Holdable    scaler.Subject
	Restartable restarter.Subject
	// Controller names the leader Lease that a Holdable renews, if that is known.
	Controller string
}

// Dependents returns a target's dependents, with subjects that nothing else uses.
func Dependents(t *targets.Target, h *host.Host) []Dependent {
	dependents := make([]Dependent, 0, len(t.Spec.Dependents))
	for i, spec := range t.Spec.Dependents {
		d := Dependent{Dependent: spec, Target: t}
		switch {
		case spec.SystemdUnit != "":
			d.OnHost = h.Unit(spec.SystemdUnit)
		case spec.StaticPod != "":
			d.OnHost = h.StaticPod(spec.StaticPod)
		default:
			d.Conn = t.Cluster(spec.In)
		}
		switch restart := spec.Restart != nil; {
		case d.OnHost != nil && restart:
			d.Restartable = d.OnHost
		case d.OnHost != nil:
			d.Holdable = d.OnHost
		case spec.Pods != nil:
			d.Restartable = restarter.Pods(d.Conn, *spec.Pods)
		case spec.Annotation != nil:
			d.Holdable = scaler.Annotation(d.Conn, *spec.Annotation)
		case spec.Field != nil:
			d.Holdable = scaler.Field(d.Conn, *spec.Field)
		case restart:
			d.Restartable = restarter.Workload(d.Conn, *spec.Workload)
		default:
			d.Conn = targets.WatchScope(d.Conn, t.Template.Dependents[i].Workload.Name, spec.Workload.Name)
			d.Holdable = scaler.Workload(d.Conn, *spec.Workload)
		}
		if lease := policy.LeaderLease(spec, t.Spec); lease != nil && d.Holdable != nil {
			d.Holdable = &leaseChecked{Subject: d.Holdable, conn: t.Internal, lease: *lease, onHost: spec.OnHost()}
			d.Controller = lease.Name
		}
		d.ID = d.identity()
		dependents = append(dependents, d)
	}
	return dependents
}

// InReleaseOrder returns a target's dependents that can be held, lowest scaleUp level first.
func InReleaseOrder(t *targets.Target, h *host.Host) []Dependent {
	holdable := slices.DeleteFunc(Dependents(t, h), func(d Dependent) bool { return d.Holdable == nil })
	slices.SortStableFunc(holdable, func(a, b Dependent) int { return cmp.Compare(a.ScaleUp.Level, b.ScaleUp.Level) })
	return holdable
}

// Subject names the subject for people.
func (d Dependent) Subject() string {
	if d.Holdable != nil {
		return d.Holdable.String()
	}
	return d.Restartable.String()
}

// Reference returns the object that Events about the dependent belong on. It has no name unless there is a single one.
func (d Dependent) Reference() corev1.ObjectReference {
	o := d.Objects()
	return corev1.ObjectReference{APIVersion: o.APIVersion, Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
}

// ForScaler returns a dependent that can be held, as the scaler takes it. With no installation it heeds no other holder.
func (d Dependent) ForScaler(installation string) scaler.Dependent {
	held := scaler.Dependent{Name: d.Name, Subject: d.Holdable, Optional: d.Optional, Down: *d.ScaleDown, Up: *d.ScaleUp}
	if installation != "" && d.OnHost == nil { // a host's record is in a state directory that has one daemon
		held.Holder = d.Target.Name + "/" + d.Name + " of " + installation
	}
	return held
}
