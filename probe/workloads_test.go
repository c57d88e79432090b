package probe

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

func testWorkloadFaults[T any](t *testing.T, health func(*T) workloadHealth, faulty map[string]bool) {
	t.Helper()
	for text, want := range faulty {
		var workload T
		if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &workload); err != nil {
			t.Fatal(err)
		}
		if got := health(&workload); (got.fault+got.refusal != "" && !got.withinLimits) != want {
			t.Errorf("%s: fault %q, refusal %q; want either: %v", text, got.fault, got.refusal, want)
		}
	}
}

func TestWorkloadHealth(t *testing.T) {
	const available = `{type: Available, status: "True"}`
	testWorkloadFaults(t, deploymentHealth, map[string]bool{
		`spec: {replicas: 0}`: false,
		`spec: {replicas: 1}`: true,
		`spec: {replicas: 4}, status: {availableReplicas: 3, conditions: [` + available + `]}`:                    false,
		`spec: {replicas: 1}, status: {availableReplicas: 0, conditions: [` + available + `]}`:                    true,
		`spec: {replicas: 4}, status: {availableReplicas: 2, conditions: [{type: Available, status: "False"}]}`:   true,
		`status: {availableReplicas: 1, conditions: [` + available + `, {type: Progressing, status: "False"}]}`:   true,
		`status: {availableReplicas: 1, conditions: [` + available + `, {type: ReplicaFailure, status: "True"}]}`: true,
	})
	const rolling = `updateStrategy: {type: RollingUpdate}}, status: {currentRevision: a, updateRevision: b,`
	testWorkloadFaults(t, statefulSetHealth, map[string]bool{
		`spec: {replicas: 3}, status: {readyReplicas: 3}`:       false,
		`spec: {replicas: 3}, status: {readyReplicas: 2}`:       true,
		`spec: {replicas: 3, ` + rolling + ` readyReplicas: 2}`: false,
		`spec: {replicas: 3, ` + rolling + ` readyReplicas: 1}`: true,
		`spec: {replicas: 1, ` + rolling + ` readyReplicas: 0}`: true,
	})
	const tenNodes = `spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 20%}}}, status: {desiredNumberScheduled: 10,`
	testWorkloadFaults(t, daemonSetHealth, map[string]bool{
		`status: {desiredNumberScheduled: 0}`:                          false,
		tenNodes + ` updatedNumberScheduled: 10, numberAvailable: 10}`: false,
		tenNodes + ` updatedNumberScheduled: 10, numberAvailable: 9}`:  true,
		tenNodes + ` updatedNumberScheduled: 5, numberAvailable: 8}`:   false,
		tenNodes + ` updatedNumberScheduled: 5, numberAvailable: 7}`:   true,
	})
}

func TestGenerationLagNeedsNoTwoClocksToAgree(t *testing.T) {
	ours := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, skew := range []time.Duration{0, time.Hour, -time.Hour} {
		written := metav1.NewTime(ours.Add(skew - 31*time.Second))
		object := &metav1.ObjectMeta{UID: "a", Generation: 9, ManagedFields: []metav1.ManagedFieldsEntry{{Time: &written}}}
		var earlier generationLag
		for _, step := range []struct {
			after, want time.Duration
			observed    int64
			rewritten   bool
		}{
			{observed: 1, want: 30 * time.Second},
			{after: time.Minute, observed: 1, rewritten: true, want: 90 * time.Second},
			{after: 2 * time.Minute, observed: 2, rewritten: true, want: 0}, // behind, but at work
			{after: 3 * time.Minute, observed: 9, want: 0},
		} {
			now := ours.Add(step.after)
			if step.rewritten {
				written.Time = now.Add(skew)
			}
			listed := kube.Listed{First: kube.Reply{Received: now, Header: http.Header{"Date": {now.Add(skew).Format(http.TimeFormat)}}}}
			lagging := generationLag{}
			if got := lagging.note(earlier, object, step.observed, listed); got != step.want {
				t.Errorf("skew %v, after %v: lag = %v, want %v", skew, step.after, got, step.want)
			}
			earlier = lagging
		}
	}
}

func TestManyFaultsGiveAShortResultWithTheCauseFirst(t *testing.T) {
	var found faults
	for i := range 1000 {
		found.add(Black, "Effect", fmt.Sprint("a", i), strings.Repeat("é", 10_000))
	}
	found.addCause(Degraded, "Mild", "b", "")
	found.addCause(Black, "Cause", "z", "did it")
	got := found.result("", "")
	if got.State != Black || got.Reason != "Cause" || got.Culprits[0] != "z" || len(got.Culprits) != mostCulprits ||
		len([]rune(got.Message)) > 2000 || !strings.HasSuffix(got.Message, "and 999 more") {
		t.Errorf("got %.300s", fmt.Sprintf("%+v", got))
	}
}

func TestPodsAreReadFirstWhereTheyCanPreventAPage(t *testing.T) {
	failing := append(slices.Repeat([]workloadHealth{{withinLimits: true}}, mostCulprits), workloadHealth{})
	if beyondLimitsFirst(failing); failing[0].withinLimits {
		t.Error("rollouts that keep to their limits use up the reads")
	}
}
