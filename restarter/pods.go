package restarter

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

// writeTimeout outlasts a hanging webhook, so that the error names it.
const writeTimeout = 35 * time.Second

var (
	// errRetry marks a failed restart that is safe to try again, since it cannot be made twice.
	errRetry   = errors.New("will try again")
	errChanged = errors.New("it has changed or been replaced meanwhile")
)

// Pods returns the Subject for pods that are restarted by deleting those in CrashLoopBackOff.
// It never deletes a pod that nothing would replace, nor a ready one, which a PodDisruptionBudget may count on.
func Pods(cluster *kube.Connection, spec config.Pods) Subject {
	p := &pods{conn: cluster, namespace: spec.Namespace}
	for _, selector := range spec.Selectors {
		p.selectors = append(p.selectors, selector.String())
	}
	return p
}

type pods struct {
	conn      *kube.Connection
	namespace string
	selectors []string
}

func (p *pods) String() string {
	return fmt.Sprintf("pods %s in %s", strings.Join(p.selectors, " or "), p.namespace)
}

func (p *pods) Candidates(ctx context.Context) ([]Candidate, error) {
	var candidates []Candidate
	for _, selector := range p.selectors {
		if parsed, err := labels.Parse(selector); err != nil || parsed.Empty() || p.namespace == "" {
			return nil, errors.New("pods need a namespace and a selector that is not empty")
		}
		query := kube.Query{Resource: kube.Pods, Namespace: p.namespace, Labels: selector}
		_, err := kube.ListBuiltIn(ctx, p.conn, query, func(pod *corev1.Pod) {
			if !slices.ContainsFunc(candidates, func(c Candidate) bool { return c.ID == string(pod.UID) }) {
				candidates = append(candidates, p.candidate(pod))
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return candidates, nil
}

func (p *pods) candidate(pod *corev1.Pod) Candidate {
	name, seen := pod.Name, metav1.Preconditions{UID: new(pod.UID), ResourceVersion: new(pod.ResourceVersion)}
	c := Candidate{
		Facts: Facts{ID: string(pod.UID), ReplacedOnRestart: true}, Name: fmt.Sprintf("pod %s/%s", p.namespace, name),
		Healthy: !policy.PodNeedsRestart(pod),
		Restart: func(ctx context.Context) error { return p.delete(ctx, name, seen) },
	}
	c.Outcome = func() string { return "deleted " + c.Name + " to restart it" }
	owner := metav1.GetControllerOfNoCopy(pod)
	if c.Refusal = policy.PodRestartRefusal(owner); c.Refusal == "" {
		c.Group = fmt.Sprintf("%s %s/%s %s", owner.Kind, p.namespace, owner.Name, owner.UID)
	}
	return c
}

func (p *pods) delete(ctx context.Context, name string, seen metav1.Preconditions) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	// Without the preconditions this could delete a pod that has become ready, or a successor with the same name.
	_, err := kube.Write(ctx, p.conn.Urgent(), kube.Request{Method: http.MethodDelete, Path: kube.Pods.Path(p.namespace, name)}, &metav1.DeleteOptions{Preconditions: &seen})
	switch {
	case err == nil:
		return nil
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return errChanged
	}
	return fmt.Errorf("%w; %w", err, errRetry)
}
