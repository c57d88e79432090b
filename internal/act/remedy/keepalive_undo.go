package remedy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
	"github.com/blackwatch-dev/blackwatch/internal/observe/nodelist"
)

var (
	releasePath      = kube.Leases.Path(corev1.NamespaceNodeLease, marks.KeepAliveRelease)
	keepAliveManager = url.Values{"fieldManager": {marks.KeepAliveManager}}
)

func findKeepAliveTraces(ctx context.Context, cluster *kube.Connection, gracePeriod time.Duration) (traces policy.KeepAliveTraces, _ error) {
	nodes, err := nodelist.Nodes(ctx, cluster, nodelist.Query{}, func(node *corev1.Node) bool {
		return slices.ContainsFunc(node.Spec.Taints, policy.IsKeptTaint)
	})
	if err != nil {
		return traces, fmt.Errorf("list nodes: %w", err)
	}
	for _, node := range nodes {
		traces.Tainted = append(traces.Tainted, node.Name)
	}
	// The Leases come second, so that each taint is judged by a renewal that is no older.
	stamps, list, err := nodelist.Stamps(ctx, cluster, 0)
	if err != nil {
		return traces, fmt.Errorf("list leases in %s: %w", corev1.NamespaceNodeLease, err)
	}
	traces.AddLeases(stamps, gracePeriod, list.At())
	return traces, nil
}

func searchKeptNodes(ctx context.Context, cluster *kube.Connection, search Search) (found Found, _ error) {
	if len(search.Namespaces) > 0 {
		return found, nil
	}
	traces, err := findKeepAliveTraces(ctx, cluster, policy.AssumedGracePeriod)
	if traces.InForce() {
		record := Record{What: "nodes that nodeKeepAlive keeps Ready or has tainted"}
		for _, name := range sets.List(sets.New(traces.Tainted...).Insert(traces.Renewed...)) {
			record.Objects = append(record.Objects, "Node "+name)
		}
		found.Records = append(found.Records, record)
	}
	if !traces.ReleasedUntil.IsZero() && search.NotInForce {
		found.Records = append(found.Records, Record{What: "a record that keeps nodeKeepAlive off until " + rfc3339(traces.ReleasedUntil)})
	}
	if len(found.Records) > 0 {
		found.Spec.NodeKeepAlive = &config.NodeKeepAlive{}
	}
	return found, err
}

// undo stops every instance first, so that none puts a taint back.
func (k *keepAlive) undo(ctx context.Context, until time.Time, ahead bool) error {
	traces, err := findKeepAliveTraces(ctx, k.Cluster, policy.GracePeriodOf(k.Spec))
	if err == nil {
		switch traces.EditOfRelease(until, ahead) {
		case policy.Write:
			err = k.writeRelease(ctx, until)
		case policy.Remove:
			err = k.deleteRelease(ctx)
		case policy.NoEdit:
		}
	}
	return errors.Join(err, k.untaint(ctx, traces.Tainted, releasedUntil(until)))
}

func (k *keepAlive) writeRelease(ctx context.Context, until time.Time) error {
	lease := coordinationv1.Lease{
		TypeMeta:   metav1.TypeMeta{APIVersion: coordinationv1.SchemeGroupVersion.String(), Kind: "Lease"},
		ObjectMeta: metav1.ObjectMeta{Name: marks.KeepAliveRelease},
		Spec:       coordinationv1.LeaseSpec{RenewTime: &metav1.MicroTime{Time: until}},
	}
	// An apply has the name in its path, so the right to create can be granted for this Lease alone.
	request := kube.Patch(releasePath, types.ApplyYAMLPatchType)
	request.Query = url.Values{"fieldManager": {"blackwatch"}, "force": {"true"}}
	if _, err := kube.Write(ctx, k.Cluster, request, lease); err != nil {
		return fmt.Errorf("record the release in Lease %s/%s: %w", corev1.NamespaceNodeLease, marks.KeepAliveRelease, err)
	}
	k.taintings.record(keptNodes, actionLetGo, model.Done, "no instance will keep a node Ready until "+rfc3339(until))
	return nil
}

func (k *keepAlive) deleteRelease(ctx context.Context) error {
	if _, err := k.Cluster.Do(ctx, kube.Request{Method: http.MethodDelete, Path: releasePath}); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("delete Lease %s/%s: %w", corev1.NamespaceNodeLease, marks.KeepAliveRelease, err)
	}
	k.taintings.record(keptNodes, actionLetGo, model.Done, "nodes may be kept Ready again")
	return nil
}

// leave takes the taints away when nodeKeepAlive leaves the config. An instance that still has it puts them back.
func (k *keepAlive) leave(ctx context.Context, next config.Target) error {
	if next.NodeKeepAlive != nil || k.DryRun {
		return nil
	}
	var tainted []string
	for name, known := range k.taints.nodes {
		if known.tainted {
			tainted = append(tainted, name)
		}
	}
	return k.untaint(ctx, tainted, "nodeKeepAlive has left the config")
}

// removeLeftoverTaints is for a config that no longer has nodeKeepAlive, or no longer selects a tainted node.
func removeLeftoverTaints(ctx context.Context, l *leftovers, _ config.Target) error {
	if l.opts.DryRun {
		return nil
	}
	var traces policy.KeepAliveTraces
	search := func() (err error) {
		traces, err = findKeepAliveTraces(ctx, l.opts.Cluster, policy.GracePeriodOf(l.opts.Spec))
		return err
	}
	err := l.grants.try(ctx, search,
		kube.Access{Verb: "patch", Resource: kube.Nodes}, kube.Access{Verb: "list", Resource: kube.Nodes},
		kube.Access{Verb: "list", Resource: kube.Leases, Namespace: corev1.NamespaceNodeLease})
	switch {
	case errors.Is(err, errNotGranted):
		return nil
	case err != nil:
		return fmt.Errorf("%w: %w", errNotSearched, err)
	}
	k := &keepAlive{Options: l.opts, taintings: journal{notify: l.opts.Notify}}
	abandoned := traces.Abandoned()
	err = k.untaint(ctx, abandoned, "no instance renews their Leases")
	if err == nil && len(abandoned) < len(traces.Tainted) {
		// Whoever renewed the others may have been the daemon or the config that came before us.
		return errStillInUse
	}
	return err
}

func (k *keepAlive) untaint(ctx context.Context, names []string, why string) (failure error) {
	outcomes := make([]tainting, len(names))
	loop.Each(names, parallelTaints, func(i int, name string) { outcomes[i] = setTaint(ctx, k.Cluster, name, false, ctx.Err) })
	var untainted []string
	for i, outcome := range outcomes {
		failure = cmp.Or(failure, outcome.err)
		if outcome.written {
			untainted = append(untainted, names[i])
		}
	}
	if len(untainted) > 0 {
		k.tellUntainted(untainted, why)
	}
	return failure
}
