package watchdog

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/host"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/marks"
	"github.com/blackwatch-dev/blackwatch/internal/targets"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

// An orphan is a hold of ours that the config does not cover.
type orphan struct {
	subject scaler.Subject
	hold    scaler.Hold
}

// orphanSearch finds orphans among this host's records, and among the Deployments and StatefulSets of the
// management cluster and the static targets.
type orphanSearch struct {
	config     *config.Config
	host       *host.Host
	management *kube.Connection
	targets    []*targets.Target
	covered    coverage
}

func (s orphanSearch) run(ctx context.Context) ([]orphan, error) {
	var orphans []orphan
	held, err := s.host.Held()
	for _, subject := range held {
		if !s.covered[claim{subject: subject.String()}] {
			orphans = append(orphans, orphan{subject: subject})
		}
	}
	search := func(conn *kube.Connection, place string) {
		for kind, resource := range map[string]kube.Resource{"Deployment": kube.Deployments, "StatefulSet": kube.StatefulSets} {
			found, searchErr := s.among(ctx, conn, place, kind, resource)
			orphans, err = append(orphans, found...), errors.Join(err, searchErr)
		}
	}
	var searched []string
	if s.management != nil {
		search(s.management, string(config.InManagement))
		searched = append(searched, s.management.Address())
	}
	for _, t := range s.targets {
		if t.Spec.Discover == nil && t.Internal != nil && !slices.Contains(searched, t.Internal.Address()) {
			search(t.Internal, "target "+t.Name)
			searched = append(searched, t.Internal.Address())
		}
	}
	return orphans, err
}

func (s orphanSearch) among(ctx context.Context, conn *kube.Connection, place, kind string, resource kube.Resource) (orphans []orphan, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*readTimeout)
	defer cancel()
	note := func(object *metav1.PartialObjectMetadata) {
		var hold scaler.Hold
		_, marked := object.Annotations[marks.Meltdown]
		if !marked || json.Unmarshal([]byte(object.Annotations[marks.Hold]), &hold) != nil || !s.isOurs(hold, object.Namespace) {
			return
		}
		subject := scaler.Workload(conn.Config(), config.Workload{APIVersion: "apps/v1", Kind: kind, Namespace: object.Namespace, Name: object.Name})
		// The target that made the hold may reach this same cluster by another address.
		for _, cluster := range []string{conn.Address(), place, "target " + hold.Target} {
			if s.covered[claim{cluster, subject.String()}] {
				return
			}
		}
		orphans = append(orphans, orphan{subject, hold})
	}

	for _, namespace := range s.namespaces() {
		// Asking first keeps refusals out of audit logs. Under a dead webhook there is no answer, and we just try.
		askCtx, cancel := context.WithTimeout(ctx, readTimeout/3)
		allowed, askErr := conn.Allowed(askCtx, kube.Access{Verb: "list", Resource: resource, Namespace: namespace})
		cancel()
		if askErr == nil && !allowed {
			continue
		}
		_, listErr := kube.ListMetadata(ctx, conn, kube.Query{Resource: resource, Namespace: namespace, PageSize: 200}, note)
		if apierrors.IsForbidden(listErr) {
			continue
		}
		if err = errors.Join(err, listErr); namespace == "" || err != nil {
			break
		}
	}
	return orphans, err
}

// group names the installation that a target's holds belong to: by its leader Lease, or else by its kubeconfig.
func group(cfg *config.Config, t config.Target) string {
	if lease := leaseName(cfg); lease != "" {
		return "Lease " + lease
	}
	return "kubeconfig " + cmp.Or(cfg.Management, t.Internal, &config.Connection{}).Kubeconfig
}

// isOurs keeps two installations in one cluster from taking each other's holds for orphans.
func (s orphanSearch) isOurs(hold scaler.Hold, namespace string) bool {
	return slices.ContainsFunc(s.config.Targets, func(t config.Target) bool {
		// A copy of the config that is run with other credentials still knows its own target and namespace.
		sameTarget := leaseName(s.config) == "" && hold.Target == t.Name && slices.Contains(s.namespaces(), namespace)
		return sameTarget || hold.Group == group(s.config, t)
	})
}

// namespaces returns where to look: everywhere ("") unless the config confines itself, then those that it names.
func (s orphanSearch) namespaces() []string {
	var namespaces []string
	for _, t := range s.config.Targets {
		if t.Discover == nil || len(t.Discover.Namespaces) == 0 {
			namespaces = append(namespaces, "")
		} else {
			namespaces = append(namespaces, t.Discover.Namespaces...)
		}
		for _, d := range t.Dependents {
			if d.Workload != nil && d.Workload.Namespace != "" && t.Discover == nil {
				namespaces = append(namespaces, d.Workload.Namespace)
			}
		}
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}
