package roster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/internal/act/leasesweep"
	"github.com/blackwatch-dev/blackwatch/internal/decide/leaseage"
	"github.com/blackwatch-dev/blackwatch/internal/decide/peers"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// shortestLife allows for timestamps in whole seconds, and for a renewal that is slow.
const shortestLife = 5 * time.Second

// A lease is a Lease as it was listed.
type lease struct {
	*coordinationv1.Lease
	// age is by the apiserver's clock alone.
	age time.Duration
	// instance is set on the Lease of a leaseRenewal probe.
	instance string
}

func (l lease) duration() time.Duration {
	return max(time.Duration(ptr.Deref(l.Spec.LeaseDurationSeconds, 0))*time.Second, shortestLife)
}

func (l lease) live() bool { return l.age <= l.duration() }

// mayList asks first, so that a role without the grant leaves no refusals in the audit log.
func mayList(ctx context.Context, conn *kube.Connection, q kube.Query) error {
	access := kube.Access{Verb: "list", Resource: q.Resource, Namespace: q.Namespace}
	allowed, err := conn.Permitted(ctx, access)
	if err == nil && !allowed {
		return errors.New("not permitted: grant " + access.String())
	}
	return err
}

func list(ctx context.Context, conn *kube.Connection, q kube.Query) (leases []lease, _ error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	q.Resource = kube.Leases
	if err := mayList(ctx, conn, q); err != nil {
		return nil, err
	}
	listed, err := kube.ListBuiltIn(ctx, conn, q, func(l *coordinationv1.Lease) { leases = append(leases, lease{Lease: l}) })
	for i, l := range leases {
		stamp := leaseage.StampOf(l.Lease)
		leases[i].age = listed.At().Sub(cmp.Or(stamp.Written, stamp.Renewed))
	}
	return leases, err
}

func (r *Roster) listLeases(ctx context.Context) ([]lease, error) {
	leases, err := list(ctx, r.conn, kube.Query{Namespace: r.namespace, Labels: "app.kubernetes.io/name=blackwatch"})
	// Whoever may update a Lease can give it our label, but not our name.
	leases = slices.DeleteFunc(leases, func(l lease) bool { return !leasesweep.IsProbeLease(l.Lease) })
	for i, l := range leases {
		leases[i].instance = strings.TrimPrefix(l.Name, leasesweep.LeaseName(""))
	}
	return leases, err
}

// instancesOf leaves out those of other installations.
func (r *Roster) instancesOf(leases []lease) (instances []peers.Instance) {
	for _, l := range leases {
		if status, ok := l.statuses()[r.target]; ok && status.Election == r.Election {
			instances = append(instances, peers.Instance{Name: l.instance, Status: status, Age: l.age, Duration: l.duration(), Self: l.instance == r.Instance})
		}
	}
	return instances
}

func (r *Roster) store(ctx context.Context, l lease) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	// Under the probe's field manager this write would pass for a renewal, and bring a dead instance back to life.
	manager := url.Values{"fieldManager": {"blackwatch-peers"}}
	return kube.Send(ctx, r.conn, kube.Request{Method: http.MethodPut, Path: kube.Leases.Path(r.namespace, l.Name), Query: manager}, l.Lease)
}

// Both annotations are JSON objects with an entry for each target, since one instance can have several in a cluster.

func (l lease) statuses() map[string]model.PeerStatus {
	return entries[model.PeerStatus](l, marks.PeerStatus)
}

func (l lease) requests() map[string]model.ReleaseRequest {
	return entries[model.ReleaseRequest](l, marks.ReleaseRequest)
}

func (l lease) setStatus(target string, status model.PeerStatus) (changed bool) {
	return setEntry(l, marks.PeerStatus, target, &status)
}

func (l lease) dropStatus(target string) (changed bool) {
	return setEntry[model.PeerStatus](l, marks.PeerStatus, target, nil)
}

func (l lease) setRequest(target string, request *model.ReleaseRequest) (changed bool) {
	return setEntry(l, marks.ReleaseRequest, target, request)
}

func entries[T model.PeerStatus | model.ReleaseRequest](l lease, key string) (all map[string]T) {
	if json.Unmarshal([]byte(l.Annotations[key]), &all) != nil || all == nil {
		return map[string]T{}
	}
	return all
}

// setEntry removes the target's entry if value is nil.
func setEntry[T model.PeerStatus | model.ReleaseRequest](l lease, key, target string, value *T) (changed bool) {
	before, all := l.Annotations[key], entries[T](l, key)
	if delete(all, target); value != nil {
		all[target] = *value
	}
	if delete(l.Annotations, key); len(all) > 0 {
		encoded, _ := json.Marshal(all) // these types always encode
		metav1.SetMetaDataAnnotation(&l.ObjectMeta, key, string(encoded))
	}
	return l.Annotations[key] != before
}
