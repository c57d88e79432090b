package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// The promises about writes. TestUnknownNeverActs and core_promises_limits_test.go have the rest.

func TestWeReleaseOnlyWhatWasHeld(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 7)
	r.Deployment("stopped", 0)
	// dependency-watchdog leaves this annotation behind for good, so it proves no hold.
	r.Deployment("stopped-since", 0)
	r.PatchDeployment("stopped-since", `{"metadata":{"annotations":{%q:"4"}}}`, coreReplicasKey)
	// Its owner has raised this one out of a hold.
	r.Deployment("raised", 5)
	r.PatchDeployment("raised", `{"metadata":{"annotations":{%q:"2",%q:""}}}`, coreReplicasKey, coreMeltdownKey)
	d := r.start(coreTarget + coreHeld("load-balancer", "web", "stopped", "stopped-since", "raised"))
	harness.Eventually(t, r.released("raised", 5))
	harness.Must(t, r.scaled()())

	r.blackOut(d)
	r.WaitReplicas("web", 0)
	r.WaitReplicas("raised", 0)
	r.restore(d)
	restored := func() error {
		return errors.Join(r.released("web", 7)(), r.released("raised", 5)(), r.released("stopped", 0)(), r.released("stopped-since", 0)())
	}
	harness.Eventually(t, restored)
	harness.Consistently(t, coreQuiet, restored)
}

func TestACrashLosesNothing(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*harness.Daemon){
		"kill -9 during a hold": (*harness.Daemon).Kill,
		"a stop during a hold":  func(d *harness.Daemon) { d.Stop() },
	} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			config := coreTarget + coreHeld("load-balancer", "web")
			d := r.start(config)
			r.blackOut(d)
			harness.Eventually(t, r.scaled("web 3->0"))

			end(d)
			d.Restart()
			d.WaitProbe("prod", "load-balancer", "Black")
			d.WaitDependent("prod", "web", "Held")
			end(d)
			harness.Must(t, r.scaled("web 3->0")())

			// The hold belongs to the Deployment, whatever the config now calls things.
			r.balancer.Set(controlplane.Pass)
			harness.Start(t, r.config(strings.Replace(config, "name: prod", "name: renamed", 1)))
			harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
		})
	}

	t.Run("kill -9 after every write", func(t *testing.T) {
		r := coreParallel(t)
		r.Deployment("first", 3)
		r.Deployment("second", 2)
		var wrote atomic.Bool
		r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
			if !coreIsWrite(request, "deployments") {
				apiserver.ServeHTTP(w, request)
				return
			}
			apiserver.ServeHTTP(httptest.NewRecorder(), request)
			wrote.Store(true)
			<-request.Context().Done() // the daemon never learns that it worked
		})
		d := r.start(coreTarget + coreHeld("load-balancer", "first", "second"))
		crashes := 0
		crashUntil := func(first, second func() error) {
			harness.Eventually(t, func() error {
				if wrote.Swap(false) {
					crashes++
					d.Restart()
				}
				return errors.Join(first(), second())
			})
		}
		r.balancer.Set(controlplane.Refuse)
		crashUntil(r.HasReplicas("first", 0), r.HasReplicas("second", 0))
		r.balancer.Set(controlplane.Pass)
		crashUntil(r.released("first", 3), r.released("second", 2))
		if crashes == 0 {
			t.Error("the daemon was never killed")
		}
	})
}

// raceOnce makes edit happen between the daemon's read of an object and its next write to that resource.
func (r *coreRig) raceOnce(resource string) (arm func(edit func(context.Context) error)) {
	var (
		mu      sync.Mutex
		pending func(context.Context) error
	)
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		mu.Lock()
		if pending != nil && coreIsWrite(request, resource) {
			if err := pending(request.Context()); err != nil {
				r.t.Errorf("the owner's edit: %v", err)
			}
			pending = nil
		}
		mu.Unlock()
		apiserver.ServeHTTP(w, request)
	})
	return func(edit func(context.Context) error) {
		mu.Lock()
		defer mu.Unlock()
		pending = edit
	}
}

func TestNobodysEditIsLost(t *testing.T) {
	t.Parallel()
	t.Run("a count that changes as we hold or release", func(t *testing.T) {
		r := coreParallel(t)
		r.Deployment("web", 3)
		scaleTo := func(replicas int) func(context.Context) error {
			return func(ctx context.Context) error {
				patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"owner":"%d"}},"spec":{"replicas":%[1]d}}`, replicas)
				_, err := r.Client.AppsV1().Deployments(r.Namespace).Patch(ctx, "web", types.MergePatchType, patch, metav1.PatchOptions{})
				return err
			}
		}
		race := r.raceOnce("deployments")
		d := r.start(coreTarget + coreHeld("load-balancer", "web"))

		race(scaleTo(7))
		r.blackOut(d)
		harness.Eventually(t, r.scaled("web 3->7", "web 7->0"))
		if annotations := r.GetDeployment("web").Annotations; annotations[coreReplicasKey] != "7" || annotations["owner"] != "7" {
			t.Errorf("annotations = %v, want the owner's, and a record of 7", annotations)
		}
		d.WaitDependent("prod", "web", "Held")

		race(scaleTo(5))
		r.restore(d)
		harness.Eventually(t, r.released("web", 5))
		harness.Eventually(t, r.scaled("web 3->7", "web 7->0", "web 0->5"))
	})

	t.Run("a pod that is replaced as we delete it", func(t *testing.T) {
		r := coreParallel(t)
		r.Endpoints("database", 1, 0)
		race := r.raceOnce("pods")
		d := r.start(coreTarget + coreDatabaseProbe + "  dependents:\n" + coreCheckoutPods)
		r.loseDatabase(d)
		r.Pod(coreCheckoutPod("checkout-0", controlplane.PodCrashLooping))

		race(func(ctx context.Context) error {
			successor := coreCheckoutPod("checkout-0", controlplane.PodRunning)
			successor.Namespace = r.Namespace
			deleteErr := r.Client.CoreV1().Pods(r.Namespace).Delete(ctx, successor.Name, metav1.DeleteOptions{})
			_, err := r.CreatePod(ctx, successor)
			return errors.Join(deleteErr, err)
		})
		r.Endpoints("database", 1, 0)
		harness.Eventually(t, func() error {
			if len(r.podDeletes()) == 0 {
				return errors.New("the daemon has not tried to delete the pod")
			}
			return nil
		})
		harness.Consistently(t, time.Second, r.podsExist("checkout-0"))
	})
}

func (r *coreRig) podDeletes() []controlplane.Request {
	return r.Audit(r.user, func(request controlplane.Request) bool { return request.Write() && request.Resource == "pods" })
}

func TestRestartsAreBounded(t *testing.T) {
	t.Parallel()
	t.Run("a pod that is broken for its own reasons", func(t *testing.T) {
		r := coreParallel(t)
		r.Endpoints("database", 1, 0)
		d := r.start(coreTarget + coreDatabaseProbe + "  dependents:\n" + coreCheckoutPods)
		r.loseDatabase(d)
		orphan := coreCheckoutPod("orphan", controlplane.PodCrashLooping)
		orphan.Owner = ""
		r.Pod(orphan)
		r.Endpoints("database", 1, 0)

		// Play a ReplicaSet whose every pod loops, until one is left in peace.
		const tooMany = 6
		pod := coreCheckoutPod("checkout", controlplane.PodCrashLooping)
		made, born := 0, time.Now()
		harness.Eventually(t, func() error {
			if made > tooMany {
				t.Fatalf("deleted again and again: %v", r.podDeletes())
			}
			if !r.PodExists(pod.Name) {
				made, born, pod.Name = made+1, time.Now(), fmt.Sprint("checkout-", made)
				r.Pod(pod)
			}
			if made < 2 || time.Since(born) < coreQuiet {
				return fmt.Errorf("%d pods so far", made)
			}
			return nil
		})
		harness.Must(t, r.podsExist("orphan")())
	})

	t.Run("a service that flaps, and a crash", func(t *testing.T) {
		r := coreParallel(t)
		r.Deployment("web", 3)
		r.Endpoints("database", 1, 0)
		d := r.start(coreTarget+coreDatabaseProbe+`
  dependents:
  - {workload: {kind: Deployment, namespace: $NS, name: web}, dependsOn: [database], restart: {when: Recovered, cooldown: 1h}}`,
			"--state-dir", t.TempDir())
		for flap := range 3 {
			if flap == 2 {
				d.Restart()
			}
			r.loseDatabase(d)
			r.Endpoints("database", 1, 0)
			d.WaitProbe("prod", "database", "Up")
			harness.Eventually(t, r.rollouts("web", 1))
			harness.Consistently(t, coreQuiet/2, r.rollouts("web", 1))
		}
	})

	t.Run("an empty selector", func(t *testing.T) {
		r := coreParallel(t)
		everyPod := strings.Replace(coreCheckoutPods, "{matchLabels: {app: checkout}}", "{}", 1)
		config := harness.File(t, "blackwatch.yaml", r.config(coreTarget+coreDatabaseProbe+"  dependents:\n"+everyPod))
		result := harness.Run(t, "run", "--config", config, "--listen", harness.FreeAddress(t))
		if result.Code == 0 {
			t.Error("exit code = 0, want a failure")
		}
		coreWantText(t, "error", result.Stderr, "selector")
	})
}
