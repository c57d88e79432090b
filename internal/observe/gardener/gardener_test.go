package gardener

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/blackwatch-dev/blackwatch/internal/decide/policy"
)

const workers = "provider: {workers: [{name: a}]}"

func parse(t *testing.T, shoot string) Cluster {
	t.Helper()
	raw, err := yaml.YAMLToJSON(fmt.Appendf(nil, "{metadata: {name: one}, spec: {shoot: %s}}", shoot))
	if err != nil {
		t.Fatal(err)
	}
	return ParseCluster(raw)
}

func TestLifecycle(t *testing.T) {
	const reconciled = "lastOperation: {type: Reconcile, state: Succeeded}"
	for name, c := range map[string]struct {
		metadata, spec, status string
		phase                  policy.Phase
		hibernated, pardon     bool
	}{
		"reconciled":           {spec: workers, status: reconciled},
		"reconcile failed":     {spec: workers, status: "lastOperation: {type: Reconcile, state: Failed}"},
		"reconciling":          {spec: workers, status: "lastOperation: {type: Reconcile, state: Processing}", pardon: true},
		"retrying":             {spec: workers, status: "lastOperation: {type: Reconcile, state: Processing}, lastErrors: [{description: x}]"},
		"created":              {spec: workers, status: "lastOperation: {type: Create, state: Succeeded}"},
		"restored":             {spec: workers, status: "lastOperation: {type: Restore, state: Succeeded}"},
		"new":                  {spec: workers, phase: policy.Waiting, pardon: true},
		"creation failed":      {spec: workers, status: "lastOperation: {type: Create, state: Error}", phase: policy.Waiting, pardon: true},
		"restore failed":       {spec: workers, status: "lastOperation: {type: Restore, state: Error}", phase: policy.Waiting},
		"unheard-of operation": {spec: workers, status: "lastOperation: {type: Teleport, state: Succeeded}", phase: policy.Waiting},
		"waking":               {spec: workers, status: reconciled + ", hibernated: true", phase: policy.Waiting, hibernated: true},
		"falling asleep":       {spec: workers + ", hibernation: {enabled: true}", status: reconciled, phase: policy.Stopped, hibernated: true},
		"only has a schedule":  {spec: workers + ", hibernation: {schedules: [{start: '0 20 * * *'}]}", status: reconciled},
		"migrated":             {spec: workers, status: "lastOperation: {type: Migrate, state: Succeeded}", phase: policy.Stopped},
		"workerless":           {status: reconciled, phase: policy.Stopped},
		"deleted":              {metadata: "deletionTimestamp: '2026-01-01T00:00:00Z'", spec: workers, status: reconciled, phase: policy.Stopped},
		"null timestamp":       {metadata: "deletionTimestamp: null", spec: workers, status: reconciled},
	} {
		t.Run(name, func(t *testing.T) {
			got := parse(t, fmt.Sprintf("{metadata: {%s}, spec: {%s}, status: {%s}}", c.metadata, c.spec, c.status)).Lifecycle
			if want := (policy.Lifecycle{Phase: c.phase, Reason: got.Reason, Hibernated: c.hibernated, Pardon: c.pardon}); got != want {
				t.Errorf("lifecycle = %+v, want %+v", got, want)
			}
			if (got.Reason == "") != (c.phase == policy.Active) {
				t.Errorf("reason = %q, want one exactly when the shoot is not active", got.Reason)
			}
		})
	}
}

func TestGracePeriod(t *testing.T) {
	if got := parse(t, "{spec: {kubernetes: {kubeControllerManager: {nodeMonitorGracePeriod: 2m0s}}}}").GracePeriod; got != 2*time.Minute {
		t.Errorf("grace period = %s, want 2m", got)
	}
}

// Stopped would drop the records of its holds.
func TestAnUnreadableShootWaits(t *testing.T) {
	for _, shoot := range []string{"null", "7", "{spec: {provider: {workers: none}}}", "{spec: {kubernetes: {kubeControllerManager: {nodeMonitorGracePeriod: soon}}}}"} {
		if got := parse(t, shoot); got.Err == nil || got.Name != "one" || got.Lifecycle.Phase != policy.Waiting {
			t.Errorf("shoot %s gives %+v, want a named, waiting Cluster with an error", shoot, got)
		}
	}
}

func TestWhichNodesCount(t *testing.T) {
	cluster := parse(t, "{spec: {provider: {workers: [{name: plain}, {name: picky, machineControllerManager: {nodeConditions: [Smoke]}}]}}}")
	for _, c := range []struct {
		pool, annotation string
		condition        corev1.NodeCondition
		want             bool
	}{
		{pool: "plain", want: true},
		{pool: "plain", annotation: notManagedAnnotation},
		{pool: "plain", condition: corev1.NodeCondition{Type: "Ready", Status: "Unknown"}, want: true},
		{pool: "plain", condition: corev1.NodeCondition{Type: "DiskPressure", Status: "True"}},
		{pool: "plain", condition: corev1.NodeCondition{Type: "DiskPressure", Status: "Unknown"}, want: true},
		{pool: "plain", condition: corev1.NodeCondition{Type: "Smoke", Status: "True"}, want: true},
		{pool: "picky", condition: corev1.NodeCondition{Type: "Smoke", Status: "True"}},
		{pool: "picky", condition: corev1.NodeCondition{Type: "DiskPressure", Status: "True"}, want: true},
		{pool: "removed", condition: corev1.NodeCondition{Type: "KernelDeadlock", Status: "True"}},
		{pool: "plain", condition: corev1.NodeCondition{Type: "InPlaceUpdate", Status: "True", Reason: "ReadyForUpdate"}},
		{pool: "plain", condition: corev1.NodeCondition{Type: "InPlaceUpdate", Status: "True", Reason: "UpdateFailed"}},
		{pool: "plain", condition: corev1.NodeCondition{Type: "InPlaceUpdate", Status: "True", Reason: "UpdateSuccessful"}, want: true},
	} {
		node := &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{poolLabel: c.pool}, Annotations: map[string]string{c.annotation: ""}},
			Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{c.condition}},
		}
		if got := cluster.counts(node); got != c.want {
			t.Errorf("counts(%+v) = %t", c, got)
		}
	}
}
