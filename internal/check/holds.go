package check

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/host"
	"github.com/blackwatch-dev/blackwatch/internal/inventory"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/marks"
	"github.com/blackwatch-dev/blackwatch/internal/report"
	"github.com/blackwatch-dev/blackwatch/internal/targets"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// holdsPatience is short, since the holds are an extra: what cannot be read is named, and fails no check.
const holdsPatience = 3 * time.Second

// A HoldSearch finds what is held, and remembers what it could not read. It is safe for concurrent use.
type HoldSearch struct {
	Host *host.Host

	mu     sync.Mutex
	unread []string
}

// Unread names what may be held, though the search did not say so.
func (s *HoldSearch) Unread() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Compact(slices.Sorted(slices.Values(s.unread)))
}

func (s *HoldSearch) note(what string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.unread = append(s.unread, what)
	}
}

// Workloads returns what is held now among the Deployments and StatefulSets of a target's cluster.
func (s *HoldSearch) Workloads(ctx context.Context, t *targets.Target) []report.Dependent {
	ctx, cancel := context.WithTimeout(ctx, holdsPatience)
	defer cancel()
	spec := config.Target{Dependents: s.recordedWorkloads(ctx, t.Internal)}
	return s.Dependents(ctx, &targets.Target{Spec: spec, Template: &spec, Internal: t.Internal})
}

// Dependents returns what is held now among a target's dependents.
func (s *HoldSearch) Dependents(ctx context.Context, t *targets.Target) (held []report.Dependent) {
	ctx, cancel := context.WithTimeout(ctx, holdsPatience)
	defer cancel()
	for _, d := range inventory.Dependents(t, s.Host) {
		if d.Holdable == nil {
			continue
		}
		objects, err := d.Holdable.Look(ctx)
		s.note(d.Subject(), err)
		if i := slices.IndexFunc(objects, func(o scaler.Object) bool { return o.Facts().Marked && o.Facts().Down }); i >= 0 {
			held = append(held, describeHold(d, objects[i].Facts()))
		}
	}
	return held
}

func describeHold(d inventory.Dependent, facts scaler.Facts) report.Dependent {
	status := report.Dependent{Name: d.Name, Subject: d.Subject(), DependsOn: d.DependsOn, State: string(scaler.Held), Message: "it carries the mark of a hold"}
	if !facts.Stopped {
		status.State = string(scaler.Holding)
	}
	if hold := facts.Hold; hold != nil {
		status.HeldSince, status.Message = hold.Since, "held by "+cmp.Or(hold.Owner, "Blackwatch")+" because "+hold.Cause
	}
	return status
}

// recordedWorkloads finds those that have a record of ours. Only their facts tell whether it still means a hold.
func (s *HoldSearch) recordedWorkloads(ctx context.Context, cluster *kube.Connection) (found []config.Dependent) {
	for kind, resource := range map[string]kube.Resource{"Deployment": kube.Deployments, "StatefulSet": kube.StatefulSets} {
		_, err := kube.ListMetadata(ctx, cluster, kube.Query{Resource: resource}, func(object *metav1.PartialObjectMetadata) {
			if object.Annotations[marks.Hold] != "" || object.Labels[marks.HeldReplicas] != "" {
				// By its bare name a hold explains the silence of the cluster's own controller, which a hosted one is not.
				name := object.Namespace + "/" + object.Name
				if object.Namespace == metav1.NamespaceSystem {
					name = object.Name
				}
				found = append(found, config.Dependent{
					Name: name, Workload: &config.Workload{APIVersion: "apps/v1", Kind: kind, Namespace: object.Namespace, Name: object.Name},
				})
			}
		})
		s.note(kind+"s", err)
	}
	return found
}
