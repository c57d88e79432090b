package restarter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
	"github.com/blackwatch-dev/blackwatch/internal/observe/admission"
	"github.com/blackwatch-dev/blackwatch/internal/observe/running"
)

// restartedAt is the annotation that `kubectl rollout restart` sets.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

// mostRecorded bounds the restarts that a workload's annotation lists. Only the ledger can count a larger budget.
const mostRecorded = 20

// Workload returns the Subject for an object with a pod template, which is restarted by a rollout.
func Workload(cluster *kube.Connection, spec config.Workload) Subject {
	return &workload{conn: cluster, spec: spec.WithDefaults()}
}

type workload struct {
	conn *kube.Connection
	spec config.Workload

	// unanswered is the generation on which a rollout got no clear answer. While the workload keeps that generation the
	// rollout was not made, and is sent again. Once it moves on the rollout may have been, so it counts as served.
	unanswered *int64
	served     int
}

// rollable is the part of a workload that is read, and also the shape of the patch.
type rollable struct {
	Metadata struct {
		UID             string            `json:"uid,omitempty"`
		ResourceVersion string            `json:"resourceVersion"`
		Generation      int64             `json:"generation,omitempty"`
		Annotations     map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Replicas *int32       `json:"replicas,omitempty"`
		Paused   bool         `json:"paused,omitempty"`
		Template *podTemplate `json:"template"`
		// A custom resource may give these names other types, so they are decoded apart.
		Selector       json.RawMessage `json:"selector,omitempty"`
		UpdateStrategy json.RawMessage `json:"updateStrategy,omitempty"`
	} `json:"spec"`
}

type podTemplate struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
}

func (w *workload) String() string {
	return fmt.Sprintf("%s %s/%s", w.spec.Kind, w.spec.Namespace, w.spec.Name)
}

func (w *workload) Candidates(ctx context.Context) ([]Candidate, error) {
	resource, err := w.conn.Resource(ctx, w.spec.APIVersion, w.spec.Kind)
	path := resource.Path(w.spec.Namespace, w.spec.Name)
	var object rollable
	if err == nil {
		object, err = kube.Get[rollable](ctx, w.conn, path)
	}
	if errors.Is(err, kube.ErrNoSuchKind) || apierrors.IsNotFound(err) {
		return nil, ErrMissing
	} else if err != nil {
		return nil, err
	}

	if w.unanswered != nil && *w.unanswered != object.Metadata.Generation {
		w.unanswered = nil
		w.served++
	}
	c := Candidate{Name: w.String(), Facts: Facts{ID: fmt.Sprint(w, " ", w.served), Group: w.String() + " " + object.Metadata.UID, Restarts: object.restarts()}}
	c.Restart = func(ctx context.Context) error { return w.roll(ctx, path, object) }
	c.Outcome = func() string { return "began a rollout to restart " + c.Name }
	if c.Refusal = object.facts().RestartRefusal(); c.Refusal == "" {
		// This makes the cooldown hold across instances, and after a restart by hand.
		stamp := object.Spec.Template.Metadata.Annotations[restartedAt]
		c.LastRestart, _ = time.Parse(time.RFC3339, stamp)
		// Once anyone has rolled it, it is its own successor, and no longer owed a retry.
		c.ID += " " + stamp
		w.seeProcesses(ctx, &c, object.Spec.Selector)
	}
	return []Candidate{c}, nil
}

func (r rollable) facts() policy.Workload {
	w := policy.Workload{Annotations: r.Metadata.Annotations, Replicas: r.Spec.Replicas, Paused: r.Spec.Paused, HasTemplate: r.Spec.Template != nil}
	_ = json.Unmarshal(r.Spec.UpdateStrategy, &w.Strategy) // most kinds have none
	return w
}

// restarts returns none if the annotation is missing or damaged.
func (r rollable) restarts() (times []time.Time) {
	if json.Unmarshal([]byte(r.Metadata.Annotations[marks.Restarts]), &times) != nil {
		return nil
	}
	return times
}

func (w *workload) seeProcesses(ctx context.Context, c *Candidate, rawSelector json.RawMessage) {
	var selector *metav1.LabelSelector
	if json.Unmarshal(rawSelector, &selector) != nil || running.Selector(selector) == "" {
		return // a custom resource need not say which pods are its own
	}
	ctx, cancel := context.WithTimeout(ctx, running.Patience)
	defer cancel()
	pods, err := running.Pods(ctx, w.conn, w.spec.Namespace, running.Selector(selector))
	if err != nil {
		c.ProcessesUnseen = err.Error()
		return
	}
	for _, pod := range pods {
		if !pod.Terminating {
			c.AddProcess(pod.Hostname, pod.Started, pod.BackingOff)
		}
	}
}

// roll records the restart in the write that makes it. Its resource version lets only one of two attempts take effect.
func (w *workload) roll(ctx context.Context, path string, seen rollable) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	now := time.Now().UTC()
	restarts := append(seen.restarts(), now.Truncate(time.Second))
	record, err := json.Marshal(restarts[max(0, len(restarts)-mostRecorded):])
	if err != nil {
		return err
	}
	var patch rollable
	patch.Metadata.ResourceVersion = seen.Metadata.ResourceVersion
	patch.Metadata.Annotations = map[string]string{marks.Restarts: string(record)}
	patch.Spec.Template = &podTemplate{}
	patch.Spec.Template.Metadata.Annotations = map[string]string{restartedAt: now.Format(time.RFC3339Nano)}
	if _, err = kube.Write(ctx, w.conn.Urgent(), kube.Patch(path, types.MergePatchType), patch); err == nil {
		return nil
	}
	if !admission.Unwritten(err) {
		w.unanswered = &seen.Metadata.Generation
	}
	return fmt.Errorf("%w; %w", err, errRetry)
}
