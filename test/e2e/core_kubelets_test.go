package e2e

import (
	"errors"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// This test is about time, so it does not run beside the others.
func TestKubeletsCutOffAreHeldAtTheThreshold(t *testing.T) {
	for _, test := range []struct {
		name            string
		skew, tolerance time.Duration
	}{
		{"clocks right", 0, time.Second},
		{"clocks two minutes fast", 2 * time.Minute, 3 * time.Second},
		{"clocks two minutes slow", -2 * time.Minute, 3 * time.Second},
	} {
		t.Run(test.name, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			kubelets := r.kubelets(test.skew)
			// With so long an interval, only polling by deadline is on time.
			d := r.start(coreTarget + `
  - {name: kubelets, interval: 30s, nodeLeases: {gracePeriod: 8s, failureFraction: 0.6, nodeSelector: "$NODES"}}
` + coreHeld("kubelets", "web"))
			harness.Consistently(t, coreKubeletsThreshold+time.Second, r.scaled())

			kubelets.CutOff()
			harness.Eventually(t, r.scaled("web 3->0"))
			late := r.Workloads().Scalings()[0].Time.Sub(kubelets.SilentSince(0.6).Add(coreKubeletsThreshold))
			t.Logf("held %s after the threshold", late)
			if late.Abs() > test.tolerance {
				t.Errorf("held %s after the threshold, want within %s", late, test.tolerance)
			}

			kubelets.Reconnect()
			harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
			d.WaitProbe("prod", "kubelets", "Up")
		})
	}
}

func TestKubeletsAreBlackFromTheFailureFractionOn(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	r.Kubelets(controlplane.KubeletOptions{Count: 10}).CutOff() // not selected
	kubelets := r.kubelets(0)
	d := r.start(coreTarget + coreKubeletsProbe + coreHeld("kubelets", "web"))

	kubelets.CutOff(kubelets.Names[:2]...)
	harness.Consistently(t, coreKubeletsThreshold+coreQuiet, r.scaled())
	kubelets.CutOff(kubelets.Names[2]) // three of five is exactly 0.6
	d.WaitProbe("prod", "kubelets", "Black")
	harness.Eventually(t, r.scaled("web 3->0"))
}

func TestAPIServerRestartInMidHoldReleasesNothing(t *testing.T) {
	r := coreAlone(t)
	r.Deployment("web", 3)
	kubelets := r.kubelets(0)
	d := r.start(coreTarget + coreKubeletsProbe + coreHeld("kubelets", "web"))
	kubelets.CutOff()
	d.WaitDependent("prod", "web", "Held")
	generation := r.GetDeployment("web").Generation

	r.StopAPIServer()
	d.WaitProbe("prod", "apiserver", "Black")
	d.WaitProbe("prod", "kubelets", "Unknown")
	harness.Must(t, r.StartAPIServer(t.Context()))
	d.WaitProbe("prod", "kubelets", "Black")
	if web := r.GetDeployment("web"); web.Generation != generation {
		t.Errorf("web went from generation %d to %d and has %d replicas, want it untouched", generation, web.Generation, *web.Spec.Replicas)
	}

	kubelets.Reconnect()
	harness.Eventually(t, r.released("web", 3))
}

// Kubelets cannot renew while the apiserver is away, so all Leases are old when it returns.
func TestOldLeasesAfterAnOutageOfTheAPIServerHoldNothing(t *testing.T) {
	r := coreAlone(t) // the renewals of other tests' kubelets would prove that the apiserver was there
	r.Deployment("web", 3)
	kubelets := r.kubelets(0)
	path := r.Proxy()
	r.vars["INTERNAL"] = r.Kubeconfig(r.user, path.URL)
	d := r.start(coreTarget + coreKubeletsProbe + coreHeld("kubelets", "web"))

	path.Set(controlplane.Refuse)
	kubelets.CutOff()
	d.WaitProbe("prod", "apiserver", "Black")
	harness.Consistently(t, coreKubeletsThreshold+time.Second, r.scaled())
	path.Set(controlplane.Pass)
	d.WaitProbe("prod", "apiserver", "Up")
	harness.Consistently(t, time.Second, func() error {
		return errors.Join(r.scaled()(), d.Status().ProbeIs("prod", "kubelets", "Unknown"))
	})

	kubelets.Reconnect()
	d.WaitProbe("prod", "kubelets", "Up")
	harness.Must(t, r.scaled()())
}
