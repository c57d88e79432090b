package scaler

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/loop/queue"
	"github.com/blackwatch-dev/blackwatch/internal/model/marks"
)

// Only some versions of Kubernetes have terminatingReplicas, so the apiserver is a stand-in.
func TestWhenAHeldDeploymentHasStopped(t *testing.T) {
	pod := func(owner, more string) string {
		return fmt.Sprintf(`{"items": [{"metadata": {"name": "p", "labels": {"pod-template-hash": "h"},
			"ownerReferences": [{"name": %q, "controller": true}]}%s}]}`, owner, more)
	}
	const notPermitted, listFails = "", "{"
	for name, tc := range map[string]struct {
		status, pods    string
		running, unseen string
	}{
		"none is terminating":       {status: `"terminatingReplicas": 0`, pods: notPermitted},
		"one is terminating":        {`"terminatingReplicas": 1`, notPermitted, "terminatingReplicas is still 1", "list pods in ns"},
		"the status does not tell":  {pods: notPermitted, unseen: "list pods in ns"},
		"the controller is behind":  {status: `"replicas": 2, "observedGeneration": 1`, pods: `{"items": []}`, running: "has not acted"},
		"a pod of its own":          {pods: pod("web-h", `, "spec": {"nodeName": "n"}`), running: "pod p has not been deleted on node n"},
		"a pod that has ended":      {pods: pod("web-h", `, "status": {"phase": "Failed"}`)},
		"another workload's pod":    {pods: pod("web-canary-h", "")},
		"the pods cannot be listed": {pods: listFails, running: "cannot be listed"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch path := r.URL.Path; {
				case strings.HasSuffix(path, "/web"):
					_, _ = fmt.Fprintf(w, `{"metadata": {"resourceVersion": "1", "generation": 2, "annotations": {%q: ""}},
						"spec": {"selector": {"matchLabels": {"app": "web"}}}, "status": {%s}}`, marks.Meltdown, tc.status)
				case strings.HasSuffix(path, "reviews"):
					_, _ = fmt.Fprintf(w, `{"status": {"allowed": %t}}`, tc.pods != notPermitted)
				case strings.HasSuffix(path, "/pods") && tc.pods == notPermitted:
					t.Error("pods were listed without the permission")
				case strings.HasSuffix(path, "/pods"):
					_, _ = fmt.Fprint(w, strings.Replace(tc.pods, "{", `{"metadata": {"resourceVersion": "1"}, `, 1))
				}
			}))
			defer server.Close()
			spec := config.Workload{APIVersion: "apps/v1", Kind: "Deployment", Namespace: "ns", Name: "web"}
			objects, err := Workload(kube.ConnectTo(&rest.Config{Host: server.URL}), spec).Look(t.Context(), queue.Urgent)
			if err != nil || len(objects) != 1 {
				t.Fatalf("Look = %v, %v", objects, err)
			}
			says := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
			if f := objects[0].Facts(); f.Stopped != (tc.running == "") || !says(f.Running, tc.running) || !says(f.Unseen, tc.unseen) {
				t.Errorf("facts = %+v, want Running %q and Unseen %q", f, tc.running, tc.unseen)
			}
		})
	}
}
