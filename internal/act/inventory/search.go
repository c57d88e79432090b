package inventory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/observe/gardener"
	"github.com/blackwatch-dev/blackwatch/scaler"
)

const (
	parallelReads = 8
	readTimeout   = 15 * time.Second
	kindTimeout   = time.Minute
)

// A Record is a hold, or what is left of one, that a search has found.
type Record struct {
	Subject scaler.Subject
	Facts   scaler.Facts
	// Namespace and Name are those of the object that carries it, and empty for a subject on the host.
	Namespace, Name string
	// Life is that of the shoot whose namespace it is in. Anywhere else it is Active.
	Life policy.Lifecycle
	// ShootIsGone is set if it was held for the shoot of its namespace, whose Cluster has left the seed.
	ShootIsGone bool
}

// Held reports whether there is something to put back.
func (r Record) Held() bool { return r.Facts.Marked && r.Facts.Down }

// Upstream reports whether it is dependency-watchdog's, which marks a hold as we do but adds no record of its own.
func (r Record) Upstream() bool { return r.Facts.Marked && r.Facts.Hold == nil && !r.Facts.RecordLost }

// A search looks for records in one cluster. Every command that finds holds without being told of them uses one.
type search struct {
	conn  *kube.Connection
	kinds []kind
	// priority is that of the look at each subject that is found.
	priority queue.Priority
	// where returns the namespaces to list a kind in.
	where func(context.Context, kind) []string
	// wanted, if not nil, spares the reads of records that are of no interest.
	wanted func(carrier, scaler.Found) bool
	// parallelLists is how many kinds are listed at a time. timeForLists, if not zero, bounds all of them together.
	parallelLists int
	timeForLists  time.Duration
	// seed is set if namespaces may be those of Gardener's shoots.
	seed bool
}

// findings are what a search found, and what it could not see.
type findings struct {
	records []Record
	// unlisted has the error of each kind whose list failed, and unread those of single objects.
	unlisted map[kind]error
	unread   error
	// carrying are the kinds that the records are on.
	carrying []kind
}

func (s search) run(ctx context.Context) findings {
	found := findings{unlisted: map[kind]error{}}
	lists, listErrs := make([][]carrier, len(s.kinds)), make([]error, len(s.kinds))
	listing, cancel := context.WithTimeout(ctx, cmp.Or(s.timeForLists, time.Duration(len(s.kinds))*kindTimeout))
	defer cancel()
	loop.Each(s.kinds, cmp.Or(s.parallelLists, parallelReads), func(i int, k kind) {
		ctx, cancel := context.WithTimeout(listing, kindTimeout)
		defer cancel()
		lists[i], listErrs[i] = listCarriers(ctx, s.conn, k, s.where(ctx, k))
	})
	for i, err := range listErrs {
		if err != nil {
			found.unlisted[s.kinds[i]] = err
		}
	}

	carriers := withoutCopies(slices.Concat(lists...))
	records, readErrs := make([][]Record, len(carriers)), make([]error, len(carriers))
	loop.Each(carriers, parallelReads, func(i int, c carrier) { records[i], readErrs[i] = s.read(ctx, c) })
	for i, c := range carriers {
		if len(records[i]) > 0 || readErrs[i] != nil {
			found.carrying = withKinds(found.carrying, c.kind)
		}
	}
	found.records, found.unread = slices.Concat(records...), errors.Join(readErrs...)
	return found
}

// read believes each subject rather than the annotations: a record that `kubectl rollout undo` brought back is no hold.
func (s search) read(ctx context.Context, c carrier) (records []Record, err error) {
	subjects, err := scaler.FoundOn(s.conn, c.object(), c.kind.scalable, c.records)
	if s.wanted != nil {
		// A damaged record does not say whose it is.
		subjects, err = slices.DeleteFunc(subjects, func(found scaler.Found) bool { return !s.wanted(c, found) }), nil
	}
	if len(subjects) == 0 {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*readTimeout)
	defer cancel()
	life, noCluster, lifeErr := s.lifeOf(ctx, c.namespace)
	if lifeErr != nil {
		return nil, lifeErr
	}
	for _, found := range subjects {
		objects, lookErr := found.Look(ctx, s.priority)
		if lookErr != nil {
			err = errors.Join(err, fmt.Errorf("read %s: %w", found, lookErr))
		}
		for _, object := range objects {
			if f := object.Facts(); f.Marked || f.Hold != nil || f.Override != nil {
				// A shoot's target is named after its namespace.
				shootIsGone := noCluster && f.Hold != nil && strings.HasSuffix(f.Hold.Target, "/"+c.namespace)
				records = append(records, Record{Subject: found.Subject, Facts: f, Namespace: c.namespace, Name: c.name, Life: life, ShootIsGone: shootIsGone})
			}
		}
	}
	return records, err
}

func (s search) lifeOf(ctx context.Context, namespace string) (_ policy.Lifecycle, noCluster bool, _ error) {
	if !s.seed || namespace == "" {
		return policy.Lifecycle{}, false, nil
	}
	reply, err := s.conn.Do(ctx, kube.Request{Path: gardener.Clusters.Path("", namespace)})
	switch {
	case apierrors.IsNotFound(err):
		return policy.Lifecycle{}, true, nil
	case err != nil:
		return policy.Lifecycle{}, false, fmt.Errorf("cannot tell whether %s is a shoot that sleeps: %s", namespace, kube.Describe(err))
	}
	return gardener.ParseCluster(reply.Body).Lifecycle, false, nil
}

// ErrNotSearched marks a search that could not even begin.
var ErrNotSearched = errors.New("nothing was searched")

// Records searches every kind of a cluster, in the given namespaces if there are any. What it could not search is in
// the error, beside all that it found.
func Records(ctx context.Context, conn *kube.Connection, namespaces []string) ([]Record, error) {
	kinds, broken, err := patchableKinds(ctx, conn)
	if err != nil {
		return nil, errors.Join(ErrNotSearched, err)
	}
	where := everywhere
	if len(namespaces) > 0 {
		where = onlyIn(namespaces)
	}
	found := search{conn: conn, priority: queue.Urgent, kinds: kinds, where: where, seed: slices.ContainsFunc(kinds, isGardeners)}.run(ctx)

	var (
		errs    []error
		refused []string
	)
	for _, k := range kinds {
		if err := found.unlisted[k]; apierrors.IsForbidden(err) {
			refused = append(refused, k.String())
		} else if err != nil {
			errs = append(errs, notSearched(k, err))
		}
	}
	if len(refused) > 0 {
		errs = append(errs, fmt.Errorf("not searched, since these credentials may not list them: %s", evidence.List(refused, 8)))
	}
	if len(broken) > 0 {
		errs = append(errs, fmt.Errorf("not searched, since their API does not answer: %s", evidence.List(broken, 8)))
	}
	return found.records, errors.Join(append(errs, found.unread)...)
}

// WorkloadRecords searches a cluster's built-in workloads, and names those kinds that it could not read whole.
func WorkloadRecords(ctx context.Context, conn *kube.Connection) (records []Record, unread []string) {
	found := search{conn: conn, priority: queue.Urgent, kinds: allWorkloadKinds, where: everywhere}.run(ctx)
	for _, k := range allWorkloadKinds {
		if found.unlisted[k] != nil || found.unread != nil && slices.ContainsFunc(found.carrying, k.is) {
			unread = append(unread, k.name+"s")
		}
	}
	return found.records, unread
}

func everywhere(context.Context, kind) []string { return []string{metav1.NamespaceAll} }

func onlyIn(namespaces []string) func(context.Context, kind) []string {
	return func(_ context.Context, k kind) []string {
		if k.ClusterScoped {
			return nil
		}
		return namespaces
	}
}

func isGardeners(k kind) bool { return k.String() == gardener.Clusters.String() }

func notSearched(k kind, err error) error {
	return fmt.Errorf("not searched: %s: %s", k.Resource, kube.Describe(err))
}
