package remedy

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop"
	"github.com/blackwatch-dev/blackwatch/internal/model"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

const parallelTaints = 4

// knownTaints says which nodes have our taint: what a list showed, or what we have found or written since.
type knownTaints struct {
	listedAt time.Time
	nodes    map[string]knownTaint
}

type knownTaint struct {
	tainted bool
	at      time.Time
}

// mergeList takes in a newer list of the tainted nodes.
func (t *knownTaints) mergeList(survey *model.NodeSurvey, isKept map[string]bool) {
	if !survey.TaintsSeenAt.After(t.listedAt) {
		return
	}
	t.listedAt = survey.TaintsSeenAt
	maps.DeleteFunc(t.nodes, func(name string, known knownTaint) bool {
		supersededByList := known.at.Before(t.listedAt)
		mayHaveLeftSelector := known.tainted && !isKept[name]
		return supersededByList && !mayHaveLeftSelector
	})
	for _, name := range survey.Tainted {
		if t.nodes[name].at.Before(t.listedAt) {
			t.note(name, true, t.listedAt)
		}
	}
}

func (t *knownTaints) note(name string, tainted bool, at time.Time) {
	if t.nodes == nil {
		t.nodes = map[string]knownTaint{}
	}
	t.nodes[name] = knownTaint{tainted, at}
}

// differing returns the nodes whose taint is not as it should be.
func (t *knownTaints) differing(isKept map[string]bool) (names []string) {
	for name, known := range t.nodes {
		if known.tainted && !isKept[name] {
			names = append(names, name)
		}
	}
	for name := range isKept {
		if !t.nodes[name].tainted {
			names = append(names, name)
		}
	}
	return names
}

// reconcileTaints gives our taint to the nodes that are kept, by any instance, and takes it from all others.
func (k *keepAlive) reconcileTaints(ctx, current context.Context, view keepAliveView) (time.Duration, error) {
	if view.survey == nil || view.bar != "" || k.DryRun {
		return notPolled, nil
	}
	isKept := map[string]bool{}
	k.mu.Lock()
	for _, node := range k.rules.Kept(time.Now()) {
		isKept[node.Name] = true
	}
	k.mu.Unlock()
	k.taints.mergeList(view.survey, isKept)

	names := k.taints.differing(isKept)
	outcomes := make([]tainting, len(names))
	loop.Each(names, parallelTaints, func(i int, name string) {
		mayWrite := func() error { return loop.ConfirmIntent(current, k.intent.get, k.OnLapse) }
		if current.Err() == nil && !k.isRenewing() {
			outcomes[i] = setTaint(ctx, k.Cluster, name, isKept[name], mayWrite)
		}
	})
	if err := k.noteTaintings(current, names, outcomes, isKept); err != nil {
		return 0, err
	}
	return notPolled, k.clearEndedRelease(ctx, view.survey)
}

func (k *keepAlive) isRenewing() bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.renewing
}

// noteTaintings takes in and reports what came of a round, and returns one of its failures.
func (k *keepAlive) noteTaintings(current context.Context, names []string, outcomes []tainting, isKept map[string]bool) (failure error) {
	letGo := map[string][]string{}
	k.mu.Lock()
	for i, name := range names {
		if outcomes[i].settled {
			k.taints.note(name, isKept[name], time.Now())
		}
		if outcomes[i].written && !isKept[name] {
			why := k.rules.WhyNotKept(name, time.Now())
			letGo[why] = append(letGo[why], name)
		}
		failure = cmp.Or(failure, outcomes[i].err)
	}
	k.mu.Unlock()
	for _, why := range slices.Sorted(maps.Keys(letGo)) {
		k.tellUntainted(letGo[why], why)
	}
	switch {
	case failure == nil:
		k.taintings.reset("failure")
	case current.Err() == nil:
		k.taintings.recordOnce("failure", keptNodesTaints, actionKeepAlive, model.Failed, kube.Describe(failure))
	}
	return failure
}

func (k *keepAlive) tellUntainted(names []string, why string) {
	k.taintings.record(keptNodes, actionLetGo, model.Done, "no longer keeping "+describeNodes(names)+" Ready: "+why)
}

// A tainting is what came of giving a node our taint, or taking it away. It is zero if that was not tried.
type tainting struct {
	// settled is set if the node is as it should be, and written if that took a write.
	settled, written bool
	err              error
}

// setTaint writes the whole list of taints, which is one field, under the resource version that it read.
func setTaint(ctx context.Context, cluster *kube.Connection, name string, wanted bool, mayWrite func() error) tainting {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var err error
	for range conflictRetries {
		var written bool
		if written, err = trySetTaint(ctx, cluster, name, wanted, mayWrite); err == nil || apierrors.IsNotFound(err) {
			return tainting{settled: true, written: written}
		}
		if !apierrors.IsConflict(err) {
			break
		}
	}
	return tainting{err: fmt.Errorf("write the taints of Node %s: %w", name, err)}
}

func trySetTaint(ctx context.Context, cluster *kube.Connection, name string, wanted bool, mayWrite func() error) (written bool, _ error) {
	path := kube.Nodes.Path("", name)
	node, err := kube.Get[corev1.Node](ctx, cluster, path)
	if err != nil || slices.ContainsFunc(node.Spec.Taints, policy.IsKeptTaint) == wanted {
		return false, err
	}
	var patch struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     struct {
			Taints []corev1.Taint `json:"taints"`
		} `json:"spec"`
	}
	patch.Metadata.ResourceVersion = node.ResourceVersion
	patch.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, policy.IsKeptTaint)
	if wanted {
		patch.Spec.Taints = append(patch.Spec.Taints, corev1.Taint{Key: marks.KeptTaint, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.Now())})
	}
	if err := mayWrite(); err != nil {
		return false, err
	}
	request := kube.Patch(path, types.MergePatchType)
	request.Query = keepAliveManager
	_, err = kube.Write(ctx, cluster, request, patch)
	return err == nil, err
}

// clearEndedRelease deletes the Lease of a `release` whose time is over, unless another has just been made.
func (k *keepAlive) clearEndedRelease(ctx context.Context, survey *model.NodeSurvey) error {
	if !policy.ReleaseIsOver(survey, time.Now()) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &survey.ReleaseVersion}}
	_, err := kube.Write(ctx, k.Cluster, kube.Request{Method: http.MethodDelete, Path: releasePath}, options)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
