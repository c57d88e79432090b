package e2e

import (
	"errors"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A coreBlindfold keeps the daemon from looking at a target, and then lets it again.
// It is given the target's side of the rig before the daemon starts.
type coreBlindfold func(target *coreRig) (blind, unblind func())

func coreBothPaths(mode controlplane.ProxyMode) coreBlindfold {
	return func(r *coreRig) (blind, unblind func()) {
		r.vars["INTERNAL"] = r.vars["EXTERNAL"]
		return func() { r.balancer.Set(mode) }, func() { r.balancer.Set(controlplane.Pass) }
	}
}

func coreRevokedToken(r *coreRig) (blind, unblind func()) {
	return func() { harness.Must(r.t, r.user.Revoke(r.t.Context())) }, func() {
		successor, err := r.user.Rotate(r.t.Context())
		harness.Must(r.t, err)
		harness.ReplaceFile(r.t, r.vars["INTERNAL"], string(successor.Kubeconfig(r.URL)))
		harness.ReplaceFile(r.t, r.vars["EXTERNAL"], string(successor.Kubeconfig(r.balancer.URL)))
	}
}

func coreWithdrawnGrant(r *coreRig) (blind, unblind func()) {
	user := r.User()
	r.vars["INTERNAL"] = r.Kubeconfig(user, r.URL)
	withdraw, err := user.Grant(r.t.Context(), controlplane.Everything())
	harness.Must(r.t, err)
	return func() { harness.Must(r.t, withdraw(r.t.Context())) }, func() {
		_, err := user.Grant(r.t.Context(), controlplane.Everything())
		harness.Must(r.t, err)
	}
}

func coreThrottled(r *coreRig) (blind, unblind func()) {
	var throttled atomic.Bool
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if throttled.Load() {
			controlplane.Throttle(w)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	r.vars["EXTERNAL"] = r.vars["INTERNAL"]
	return func() { throttled.Store(true) }, func() { throttled.Store(false) }
}

func corePausedEtcd(r *coreRig) (blind, unblind func()) {
	return func() { harness.Must(r.t, r.PauseEtcd()) }, func() { harness.Must(r.t, r.ResumeEtcd(r.t.Context())) }
}

// The dependents are behind a connection that keeps working, so the daemon could act throughout.
func TestUnknownNeverActs(t *testing.T) {
	t.Parallel()
	for _, test := range []struct {
		name      string
		blindfold coreBlindfold
		private   bool
	}{
		{name: "both paths refuse", blindfold: coreBothPaths(controlplane.Refuse)},
		{name: "both paths hang", blindfold: coreBothPaths(controlplane.Hang)},
		{name: "token revoked", blindfold: coreRevokedToken},
		{name: "grant withdrawn", blindfold: coreWithdrawnGrant},
		{name: "throttled", blindfold: coreThrottled},
		{name: "etcd paused", blindfold: corePausedEtcd, private: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			management := coreParallel(t)
			management.Deployment("running", 3)
			management.Deployment("held", 2)
			cluster := harness.Shared(t)
			if test.private {
				cluster = harness.Private(t)
			}
			r := newCoreRig(t, cluster)
			kubelets, others := r.kubelets(0), r.Kubelets(controlplane.KubeletOptions{})
			r.vars["OTHERS"], r.vars["MANAGEMENT"], r.vars["NS"] = others.Selector, management.vars["INTERNAL"], management.Namespace
			blind, unblind := test.blindfold(r)
			d := r.start("management: {kubeconfig: $MANAGEMENT}" + coreTarget + coreKubeletsProbe + `
  - {name: others, nodeLeases: {gracePeriod: 8s, nodeSelector: "$OTHERS"}}
  dependents:
  - {workload: {kind: Deployment, namespace: $NS, name: running}, dependsOn: [kubelets, load-balancer], scaleDown: {}, scaleUp: {}}
  - {workload: {kind: Deployment, namespace: $NS, name: held}, dependsOn: [others], scaleDown: {}, scaleUp: {}}`)
			others.CutOff()
			harness.Eventually(t, management.scaled("held 2->0"))

			// Unseen, one group of kubelets fails and the other recovers.
			blind()
			d.WaitProbe("prod", "others", "Unknown")
			d.WaitProbe("prod", "kubelets", "Unknown")
			kubelets.CutOff()
			others.Reconnect()
			harness.Consistently(t, coreKubeletsThreshold+coreQuiet, func() error {
				return errors.Join(management.scaled("held 2->0")(), d.Status().ProbeIs("prod", "kubelets", "Unknown"))
			})

			unblind()
			management.WaitReplicas("held", 2)
			management.WaitReplicas("running", 0)
		})
	}
}
