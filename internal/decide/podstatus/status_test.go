package podstatus

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/blackwatch-dev/blackwatch/internal/model/evidence"
)

func TestWhatAPodWaitsFor(t *testing.T) {
	const (
		network   = evidence.PodNetwork | evidence.ServiceNetwork
		placed    = `spec: {nodeName: a}, status: `
		creating  = `{phase: Pending, containerStatuses: [{state: {waiting: {reason: ContainerCreating}}}]}`
		looping   = placed + `{containerStatuses: [{state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: `
		turnedOut = `status: {conditions: [{type: PodScheduled, status: "False", message: `
	)
	created := time.Unix(1e9, 0)
	for text, want := range map[string]struct {
		state  string
		lacks  evidence.Capability
		passes time.Duration
	}{
		`status: {phase: Pending}`:                                                                             {"waiting for the scheduler", evidence.Scheduling, handoverTime},
		turnedOut + `"3 Insufficient cpu"}]}`:                                                                  {"unschedulable", 0, 0},
		turnedOut + `"1 node(s) had untolerated taint {gpu: true}"}]}`:                                         {"unschedulable", 0, 0},
		turnedOut + `"1 node(s) had untolerated taint(s)"}]}`:                                                  {"unschedulable", evidence.EveryNode, 0},
		placed + `{phase: Pending}`:                                                                            {"not taken up by a kubelet", evidence.PodHosting, handoverTime},
		placed + creating:                                                                                      {stateCreating, evidence.PodHosting | evidence.PodNetwork, startupTime},
		`spec: {nodeName: a, hostNetwork: true}, status: ` + creating:                                          {stateCreating, evidence.PodHosting, startupTime},
		placed + `{containerStatuses: [{ready: true}]}`:                                                        {"marked not ready", evidence.PodHosting, 0},
		placed + `{containerStatuses: [{state: {running: {}}}]}`:                                               {"running but not ready", evidence.PodHosting | network, startupTime},
		looping + `{exitCode: 1, message: "password secret"}}}]}`:                                              {"in CrashLoopBackOff", 0, 0},
		looping + `{exitCode: 137, reason: OOMKilled}}}]}`:                                                     {"OOMKilled", 0, 0},
		looping + `{exitCode: 1, message: "secret: dial: i/o timeout"}}}]}`:                                    {"in CrashLoopBackOff", network, 0},
		placed + `{containerStatuses: [{state: {waiting: {reason: ImagePullBackOff}}}]}`:                       {"in ImagePullBackOff", 0, 0},
		placed + `{containerStatuses: [{restartCount: 4, state: {running: {}}, lastState: {terminated: {}}}]}`: {"in CrashLoopBackOff", 0, 0},
	} {
		var pod corev1.Pod
		if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), &pod); err != nil {
			t.Fatal(err)
		}
		pod.CreationTimestamp = metav1.NewTime(created)
		got := statusOf(&pod)
		if got.State != want.state || got.Lacks != want.lacks || max(got.transientUntil.Sub(created), 0) != want.passes || strings.Contains(got.Detail, "secret") {
			t.Errorf("%s:\n got %+v\nwant %+v", text, got, want)
		}
	}
}

func TestAnExampleHasNoWebhooksPath(t *testing.T) {
	report := Report{Failing: []Pod{{Detail: `failed calling webhook "a": failed to call webhook: Post "https://hooks.example.com/secret?timeout=10s": EOF`}}}
	if got := report.Examples()[0]; strings.Contains(got, "secret") || !strings.Contains(got, "hooks.example.com") {
		t.Errorf("got %s", got)
	}
}
