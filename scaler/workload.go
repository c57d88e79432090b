package scaler

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
	"github.com/blackwatch-dev/blackwatch/internal/observe/running"
)

var errNoObject = errors.New("the reply is not an object")

var replicasField = fieldPath{"spec", "replicas"}

// Workload returns the Subject for an object with a /scale subresource, which is held at zero replicas.
// A built-in kind is held by one patch. A custom resource takes two, the record first.
func Workload(cluster *kube.Connection, spec config.Workload) Watcher {
	return newWorkload(cluster, spec)
}

func newWorkload(conn *kube.Connection, spec config.Workload) *workload {
	spec = spec.WithDefaults()
	w := &workload{cluster: conn.Racing(), spec: spec}
	w.resource, w.builtIn = map[[2]string]kube.Resource{
		{"apps/v1", "Deployment"}:  kube.Deployments,
		{"apps/v1", "StatefulSet"}: kube.StatefulSets,
	}[[2]string{spec.APIVersion, spec.Kind}]
	return w
}

type workload struct {
	cluster *kube.Connection
	spec    config.Workload
	// A built-in kind keeps its count in spec.replicas, so one patch can carry both record and change.
	builtIn bool
	// unconfigured is set if it was found by a search, so that no config vouches for its record.
	unconfigured bool

	resource kube.Resource
	mirror   *kube.Mirror[workloadState]
	// goneAt is the resource version at which its pods were seen to be gone.
	goneAt   atomic.Pointer[string]
	released atomic.Pointer[lastRelease]
}

// workloadHold is a Hold as a workload stores it.
type workloadHold struct {
	Hold
	// UID tells a Deployment's record that came back from one that was copied to a new object, as by a restore from backup.
	UID types.UID `json:"uid,omitempty"`
	// Owners managed the count before the hold.
	Owners []fieldOwner `json:"owners,omitempty"`
	// Applied is the workload's lastApplied when it was held.
	Applied string `json:"applied,omitempty"`
	// CountFields had the count of a custom resource before the hold.
	CountFields []fieldPath `json:"countFields,omitempty"`
}

// lastRelease is what this process put back, and when.
type lastRelease struct {
	replicas int32
	at       time.Time
}

// workloadState is all that is kept of a workload.
type workloadState struct {
	resourceVersion  string
	replicas, before int32
	facts            Facts

	// owners manage the count, or did before the hold. written is the metadata that the last write left.
	owners  []fieldOwner
	written *metav1.ObjectMeta

	// selector is kept only at zero replicas.
	selector string
	// unobserved is set while the status is behind the spec, and countsTerminating if it has terminatingReplicas.
	unobserved, countsTerminating bool
	// keepsLabels is set on a Deployment that has managedFields, and the next two if it has those labels now.
	keepsLabels, hasCountLabel, hasOverrideLabel bool

	// applied and countFields go into the record of a hold. They are those of the hold that stands, if one does.
	applied     string
	countFields []fieldPath
	// ownerStopped is set if its owner has asked for zero replicas during the hold. zeroIsUnproven is set if only the
	// record says that the zero is a hold's.
	ownerStopped, zeroIsUnproven bool
}

func (w *workload) String() string {
	return fmt.Sprintf("%s %s/%s", w.spec.Kind, w.spec.Namespace, w.spec.Name)
}

func (w *workload) Watch(ctx context.Context, changed func()) {
	if !w.builtIn {
		return
	}
	query := kube.Query{Resource: w.resource, Namespace: w.spec.Namespace, Name: w.spec.Name, PageSize: 100}
	w.mirror = kube.Share(ctx, w.cluster, query, func(raw []byte) (workloadState, bool) {
		state, err := readWorkload(raw, query.Resource, nil)
		return state, err == nil
	}, changed)
}

func (w *workload) Refresh(ctx context.Context, priority Priority) {
	if w.mirror == nil || w.mirror.Err() != nil {
		return // Look reads for itself
	}
	if reply, err := w.cluster.UrgentAt(priority).Do(ctx, kube.Request{Path: w.resource.Path(w.spec.Namespace, w.spec.Name)}); err == nil {
		w.mirror.Put(reply.Body)
	}
}

func (w *workload) Look(ctx context.Context, priority Priority) ([]Object, error) {
	var (
		conn   = w.cluster.UrgentAt(priority)
		object *workloadObject
		err    error
	)
	if w.mirror == nil || !w.mirror.Usable(ctx) {
		object, err = w.read(ctx, conn)
	} else if state, ok := w.mirror.Get(w.spec.Namespace, w.spec.Name); ok {
		object = &workloadObject{workload: w, conn: conn, path: w.resource.Path(w.spec.Namespace, w.spec.Name), workloadState: state}
	}
	if object == nil {
		return nil, err
	}
	if w.unconfigured && object.zeroIsUnproven {
		object.facts.Marked, object.facts.Doubt = false, notSetByUs
	}
	if object.reclaimable = w.released.Load(); object.reclaimable != nil {
		object.facts.ReleasedAt = object.reclaimable.at
	}
	object.lookAtPods(ctx)
	return []Object{object}, nil
}

// read returns nil for a workload that does not exist.
func (w *workload) read(ctx context.Context, conn *kube.Connection) (*workloadObject, error) {
	resource, err := conn.Resource(ctx, w.spec.APIVersion, w.spec.Kind)
	if errors.Is(err, kube.ErrNoSuchKind) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	path := resource.Path(w.spec.Namespace, w.spec.Name)
	for range conflictRetries {
		reply, err := conn.Do(ctx, kube.Request{Path: path})
		if apierrors.IsNotFound(err) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
		var scale *autoscalingv1.Scale
		if !w.builtIn {
			if scale, err = kube.Get[*autoscalingv1.Scale](ctx, conn, path+"/scale"); apierrors.IsNotFound(err) {
				return nil, fmt.Errorf("%s has no /scale subresource", w.spec.Kind)
			} else if err != nil {
				return nil, err
			}
		}
		state, err := readWorkload(reply.Body, resource, scale)
		if err != nil {
			return nil, err
		}
		// The count and the annotations must be those of one moment.
		if scale == nil || scale.ResourceVersion == state.resourceVersion {
			return &workloadObject{workload: w, conn: conn, path: path, workloadState: state}, nil
		}
	}
	return nil, ErrChanged
}

// readWorkload takes the counts from scale, or from the object itself if scale is nil.
func readWorkload(raw []byte, resource kube.Resource, scale *autoscalingv1.Scale) (workloadState, error) {
	var object struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Replicas int32
			Selector *metav1.LabelSelector
		}
		Status struct {
			ObservedGeneration                 int64
			Replicas                           int32
			ReadyReplicas, TerminatingReplicas *int32
		}
	}
	// A custom resource may give these names other types.
	if err := json.Unmarshal(raw, &object); err != nil && scale == nil || object.Metadata.ResourceVersion == "" {
		return workloadState{}, errors.Join(errNoObject, err)
	}
	meta, status := object.Metadata, object.Status
	state := workloadState{resourceVersion: meta.ResourceVersion, replicas: object.Spec.Replicas}
	counted, ready := status.Replicas, ptr.Deref(status.ReadyReplicas, 0) > 0
	if scale == nil {
		// A status from before the last change still counts the old pods.
		state.unobserved = status.ObservedGeneration < meta.Generation && status.ObservedGeneration != 0
		state.countsTerminating, ready = status.TerminatingReplicas != nil, ready && !state.unobserved
		if state.replicas == 0 {
			state.selector = running.Selector(object.Spec.Selector)
		}
	} else {
		state.replicas, state.selector, counted = scale.Spec.Replicas, scale.Status.Selector, scale.Status.Replicas
		ready = ready || status.ReadyReplicas == nil && counted > 0
	}

	// dependency-watchdog also restores one replica where the count is missing.
	state.before = 1
	if before, err := strconv.ParseInt(meta.Annotations[marks.Replicas], 10, 32); err == nil && before >= 0 {
		state.before = int32(before)
	}
	state.facts = Facts{
		UID: string(meta.UID), Created: meta.CreationTimestamp.Time, Ignored: isIgnored(meta.Annotations),
		Marked: metav1.HasAnnotation(meta, marks.Meltdown), Down: state.replicas == 0, Ready: ready,
		Override: recordIn[Override](&meta, marks.Override),
	}
	var record workloadHold
	if found := recordIn[workloadHold](&meta, marks.Hold); found != nil {
		record, state.facts.Hold = *found, &found.Hold
	}
	if state.facts.Down {
		state.facts.Running = stillCounted(counted, ptr.Deref(status.TerminatingReplicas, 0), state.unobserved)
		state.facts.Stopped, state.owners = state.facts.Running == "", record.Owners
	} else {
		state.owners = ownersOf(&meta, replicasField)
		state.facts.ChangedBy = managerNames(state.owners)
	}
	if resource == kube.Deployments {
		state.allowForUndo(&meta, record)
	}
	state.facts.OverrideIsOurs = state.facts.Override != nil &&
		(weManage(&meta, annotationField(marks.Override)) || weManage(&meta, fieldPath{"metadata", "labels", marks.ReleasedUntil}))
	state.applied = lastApplied(&meta)
	if state.facts.Held() {
		state.facts.Was = evidence.Count(int(state.before), "replica")
		if !state.facts.RecordLost {
			state.applied = cmp.Or(record.Applied, state.applied)
		}
		state.countFields = record.CountFields[:min(len(record.CountFields), mostCountFields)]
		state.judgeZero(meta, zeroedFields(raw, state.countFields), scale == nil)
	} else if scale != nil && state.replicas > 0 {
		state.countFields = fieldsWith(strconv.AppendInt(nil, int64(state.replicas), 10), kube.Field(raw, "spec"), fieldPath{"spec"})
	}
	return state, nil
}

func isIgnored(annotations map[string]string) bool {
	ignored, _ := strconv.ParseBool(annotations[marks.IgnoreScaling])
	return ignored
}

// recordIn returns nil for a record that is absent or damaged.
func recordIn[T workloadHold | Override | map[string]fieldRecord](meta *metav1.ObjectMeta, annotation string) (record *T) {
	if text, has := meta.Annotations[annotation]; !has || json.Unmarshal([]byte(text), &record) != nil {
		return nil
	}
	return record
}
