package restarter

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/admission"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/marks"
)

// restartedAt is the annotation that `kubectl rollout restart` sets.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

// Workload returns the Subject for an object with a pod template, which is restarted by a rollout.
func Workload(cluster *rest.Config, spec config.Workload) Subject {
	return &workload{conn: kube.For(cluster), spec: spec}
}

type workload struct {
	conn *kube.Connection
	spec config.Workload
}

// rollable is the part of a workload that is read, and also the shape of the patch.
type rollable struct {
	Metadata struct {
		UID             string            `json:"uid,omitempty"`
		ResourceVersion string            `json:"resourceVersion"`
		Annotations     map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Replicas *int32       `json:"replicas,omitempty"`
		Paused   bool         `json:"paused,omitempty"`
		Template *podTemplate `json:"template"`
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

	c := Candidate{Name: w.String(), ID: w.String(), Group: w.String() + " " + object.Metadata.UID}
	c.Restart = func(ctx context.Context) error { return w.roll(ctx, path, object.Metadata.ResourceVersion) }
	_, marked := object.Metadata.Annotations[marks.Meltdown]
	ignored, _ := strconv.ParseBool(object.Metadata.Annotations[marks.IgnoreScaling])
	stopped := object.Spec.Replicas != nil && *object.Spec.Replicas == 0
	switch {
	case ignored:
		c.Refusal = "it is annotated ignore-scaling"
	case marked:
		c.Refusal = "it is held"
	case stopped:
		c.Refusal = "its owner has stopped it"
	case object.Spec.Paused:
		c.Refusal = "its rollouts are paused"
	case object.Spec.Template == nil:
		c.Refusal = "it has no spec.template to roll"
	default:
		// This makes the cooldown hold across instances, and after a restart by hand.
		stamp := object.Spec.Template.Metadata.Annotations[restartedAt]
		c.LastRestart, _ = time.Parse(time.RFC3339, stamp)
		// Once anyone has rolled it, it is its own successor, and no longer owed a retry.
		c.ID += " " + stamp
	}
	return []Candidate{c}, nil
}

func (w *workload) roll(ctx context.Context, path, resourceVersion string) error {
	ctx, cancel := context.WithTimeout(kube.Urgent(ctx), writeTimeout)
	defer cancel()
	var patch rollable
	patch.Metadata.ResourceVersion, patch.Spec.Template = resourceVersion, &podTemplate{}
	patch.Spec.Template.Metadata.Annotations = map[string]string{restartedAt: time.Now().UTC().Format(time.RFC3339Nano)}
	_, err := kube.MergePatch(ctx, w.conn, path, patch)
	if admission.Unwritten(err) {
		return fmt.Errorf("%w; %w", err, errNotMade)
	}
	return err
}
