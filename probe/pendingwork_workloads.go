package probe

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

const (
	// observePause is how long a single round gives a change that has no date, as one through /scale has none.
	observePause = 5 * time.Second
	// stampSlack allows for timestamps and Date headers, which are in whole seconds.
	stampSlack = 2 * time.Second
	// mostFollowed is for how many Deployments a look reads the ReplicaSets. A cluster has ten of those for each.
	mostFollowed = 3
	// No selector finds the workloads that are behind, so all are listed. While none is, each puts off the next list by
	// restPerWorkload.
	restPerWorkload, longestRest = 30 * time.Millisecond, 5 * time.Minute
)

// controllerProgress is what one list shows of the controller of a kind of workload.
type controllerProgress struct {
	total  int
	behind []unobservedChange
	// lastStatus is the latest write of any status, which shows the controller at work.
	lastStatus time.Time
	// shortOfPods are the Deployments that have asked their ReplicaSets for pods which those have not made.
	shortOfPods []shortDeployment
}

type unobservedChange struct {
	meta     metav1.ObjectMeta
	observed int64
}

type shortDeployment struct {
	replicaSets kube.Query
	lastStatus  time.Time
}

func lastStatusWrite(meta *metav1.ObjectMeta) (last time.Time) {
	for _, entry := range meta.ManagedFields {
		ours := strings.HasPrefix(entry.Manager, "blackwatch") // a zombie mark
		if entry.Subresource == "status" && !ours && entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

func (c *controllerProgress) add(meta *metav1.ObjectMeta, observed int64) {
	c.total++
	if written := lastStatusWrite(meta); written.After(c.lastStatus) {
		c.lastStatus = written
	}
	if observed < meta.Generation && meta.DeletionTimestamp == nil {
		c.behind = append(c.behind, unobservedChange{*meta.DeepCopy(), observed})
	}
}

func (c *controllerProgress) addDeployment(d *appsv1.Deployment) {
	// The controller has seen a change whose ReplicaSet it may not create, and leaves observedGeneration behind.
	refused := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Reason == "ReplicaSetCreateError" })
	if d.Spec.Paused || refused {
		return
	}
	c.add(&d.ObjectMeta, d.Status.ObservedGeneration)

	explained := slices.ContainsFunc(d.Status.Conditions, func(c appsv1.DeploymentCondition) bool { return c.Type == appsv1.DeploymentReplicaFailure })
	if d.Status.ObservedGeneration == d.Generation && d.Status.UpdatedReplicas < ptr.Deref(d.Spec.Replicas, 1) && !explained {
		query := kube.Query{Resource: kube.ReplicaSets, Namespace: d.Namespace, Labels: metav1.FormatLabelSelector(d.Spec.Selector)}
		c.shortOfPods = append(c.shortOfPods, shortDeployment{query, lastStatusWrite(&d.ObjectMeta)})
	}
}

// addJob counts a Job as behind if it has no status at all. The controller writes one even if it may create no pod.
func (c *controllerProgress) addJob(job *batchv1.Job) {
	if ptr.Deref(job.Spec.ManagedBy, batchv1.JobControllerName) != batchv1.JobControllerName || ptr.Deref(job.Spec.Suspend, false) {
		return
	}
	observed := job.Generation
	if job.Status.StartTime == nil && len(job.Status.Conditions) == 0 {
		observed = 0
	}
	c.add(&job.ObjectMeta, observed)
}

func (c *controllerProgress) read(ctx context.Context, cluster *kube.Connection, query kube.Query) (kube.Listed, error) {
	switch query.Resource {
	case kube.Deployments:
		return kube.ListBuiltIn(ctx, cluster, query, c.addDeployment)
	case kube.Jobs:
		return kube.ListBuiltIn(ctx, cluster, query, c.addJob)
	case kube.ReplicaSets:
		return kube.ListBuiltIn(ctx, cluster, query, func(r *appsv1.ReplicaSet) { c.add(&r.ObjectMeta, r.Status.ObservedGeneration) })
	case kube.StatefulSets:
		return kube.ListBuiltIn(ctx, cluster, query, func(s *appsv1.StatefulSet) { c.add(&s.ObjectMeta, s.Status.ObservedGeneration) })
	}
	return kube.ListBuiltIn(ctx, cluster, query, func(d *appsv1.DaemonSet) { c.add(&d.ObjectMeta, d.Status.ObservedGeneration) })
}

// stalledReplicaSets returns the queries for the Deployments that have most lately come to a stop. Older ones may be
// stuck for reasons of their own.
func (c *controllerProgress) stalledReplicaSets(stoppedBy time.Time) (queries []kube.Query) {
	slices.SortFunc(c.shortOfPods, func(a, b shortDeployment) int { return b.lastStatus.Compare(a.lastStatus) })
	for _, d := range c.shortOfPods {
		if !d.lastStatus.After(stoppedBy) && len(queries) < mostFollowed {
			queries = append(queries, d.replicaSets)
		}
	}
	return queries
}

// An idleChange is unobserved, while its controller writes no status either.
type idleChange struct {
	name string
	// lag is for how long at least. It goes by our own looks alone unless the change is dated.
	lag   time.Duration
	dated bool
}

// A workSurvey is what one look finds of the controller-manager's loops.
type workSurvey struct {
	cluster    *kube.Connection
	staleAfter time.Duration
	// earlier is from the last look, and lagging for the next.
	earlier, lagging generationLag

	objects int
	changes []idleChange
	// replicaSets are those of Deployments that have come to a stop.
	replicaSets []kube.Query
}

// readEach judges each list by itself, since one of the loops can stop alone. If it fails, need says what it asked for.
func (s *workSurvey) readEach(ctx context.Context, queries []kube.Query) (need string, _ error) {
	for _, query := range queries {
		var progress controllerProgress
		listed, err := progress.read(ctx, s.cluster, query)
		if err != nil {
			return "list " + query.Resource.String(), err
		}
		s.add(strings.TrimSuffix(query.Resource.Name, "s"), progress, listed)
	}
	return "", nil
}

func (s *workSurvey) add(kind string, progress controllerProgress, listed kube.Listed) {
	now := listed.At()
	idleSince := now.Add(-s.staleAfter)
	s.objects += progress.total
	s.replicaSets = append(s.replicaSets, progress.stalledReplicaSets(idleSince)...)
	for _, change := range progress.behind {
		lag := s.lagging.note(s.earlier, &change.meta, change.observed, listed)
		workedLately := progress.lastStatus.After(idleSince)
		// A controller that has worked since the change has passed it over, and the fault is that object's own.
		workedSince := progress.lastStatus.After(now.Add(stampSlack - lag))
		if workedLately || workedSince {
			continue
		}
		_, dated := lastWrite(&change.meta)
		s.changes = append(s.changes, idleChange{fmt.Sprintf("%s %s/%s", kind, change.meta.Namespace, change.meta.Name), lag, dated})
	}
}

func (p *pendingWork) readIdleChanges(ctx context.Context) (_ []idleChange, need string, _ error) {
	workloads := []kube.Query{{Resource: kube.Deployments}, {Resource: kube.StatefulSets}, {Resource: kube.DaemonSets}}
	survey := workSurvey{cluster: p.cluster, staleAfter: p.spec.StaleAfter, earlier: p.unobserved, lagging: generationLag{}}
	if need, err := survey.readEach(ctx, workloads); err != nil {
		return nil, need, err
	}
	if need, err := survey.readEach(ctx, survey.replicaSets); err != nil {
		return nil, need, err
	}
	if worthReading(ctx, p.cluster, kube.Access{Verb: "list", Resource: kube.Jobs}) {
		// Most Jobs have succeeded, and are not read. The grant is optional, so the rest stands if this fails.
		_, _ = survey.readEach(ctx, []kube.Query{{Resource: kube.Jobs, Fields: "status.successful=0"}})
	}
	p.unobserved = survey.lagging
	if len(survey.changes) == 0 {
		p.workloadsDue = time.Now().Add(min(time.Duration(survey.objects)*restPerWorkload, longestRest))
	}
	return survey.changes, "", nil
}

func (p *pendingWork) unobservedChanges(ctx context.Context) (*evidence.Fault, string, error) {
	if time.Now().Before(p.workloadsDue) {
		return nil, "", nil
	}
	changes, need, err := p.readIdleChanges(ctx)
	fault := ignoredChanges(changes, p.spec.StaleAfter)
	if fault != nil || !p.oneRound || !slices.ContainsFunc(changes, func(c idleChange) bool { return !c.dated }) {
		return fault, need, err
	}
	loop.Sleep(ctx, observePause)
	changes, need, err = p.readIdleChanges(ctx)
	if fault = ignoredChanges(changes, observePause); fault != nil {
		fault.Degraded = true // a new leader may be starting
	}
	return fault, need, err
}

// ignoredChanges returns the fault of the changes that have waited for staleAfter, or nil.
func ignoredChanges(changes []idleChange, staleAfter time.Duration) *evidence.Fault {
	var (
		names   []string
		longest time.Duration
	)
	for _, change := range changes {
		if change.lag >= staleAfter {
			names, longest = append(names, change.name), max(longest, change.lag)
		}
	}
	if len(names) == 0 {
		return nil
	}
	fault := idleController(config.ControllerManager, model.ReasonChangesNotObserved, evidence.Reconciling)
	fault.Summary = fmt.Sprintf("%s has ignored changes to %s for at least %s", config.ControllerManager, evidence.Count(len(names), "workload"), duration.HumanDuration(longest))
	fault.Details = []string{"the status is behind the spec in " + firstFew(names)}
	fault.Since, fault.Consequence = time.Now().Add(-longest), "workloads are neither rolled out nor scaled"
	return fault
}
