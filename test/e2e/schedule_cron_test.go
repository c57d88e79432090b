package e2e

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata" // for a machine with no zone files

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// scheduleWindow is a maintenance window that opened two minutes ago by the clocks of one zone, and is read in another.
func scheduleWindow(t *testing.T, clock, zone string, duration time.Duration) string {
	t.Helper()
	location, err := time.LoadLocation(clock)
	harness.Must(t, err)
	opened := time.Now().In(location).Add(-2 * time.Minute)
	duration += time.Since(opened.Truncate(time.Minute)).Round(time.Second)
	return fmt.Sprintf("  maintenance: [{schedule: \"%d %d * * *\", duration: %s, timeZone: %s}]\n", opened.Minute(), opened.Hour(), duration, zone)
}

func TestScheduledProbeWaitsItsTurnButRepeatsWhileItFails(t *testing.T) {
	r := coreParallel(t)
	r.balancer.Set(controlplane.Refuse)
	d := harness.Start(t, r.config(`
targets:
- name: prod
  internal: {kubeconfig: $INTERNAL}
  external: {kubeconfig: $EXTERNAL}
  interval: 500ms
  initialDelay: 0s
  probes:
  - {name: load-balancer, apiserver: {via: external}, schedule: "@every 24h"}`))
	d.WaitProbe("prod", "load-balancer", "Black")
	r.restore(d)

	r.balancer.Set(controlplane.Refuse)
	harness.Consistently(t, coreQuiet, func() error { return d.Status().ProbeIs("prod", "load-balancer", "Up") })
}

func TestScheduledProbeRunsAgainOnItsSchedule(t *testing.T) {
	r := coreParallel(t)
	d := r.start(coreTarget + `  - {name: scheduled, apiserver: {via: external}, interval: 24h, failureThreshold: 1, schedule: "@every 2s"}`)
	r.balancer.Set(controlplane.Refuse)
	d.WaitProbe("prod", "scheduled", "Black")
}

func TestScheduleThatNeverFiresIsAConfigError(t *testing.T) {
	r := coreParallel(t)
	result := harness.Run(t, "validate", "--config", harness.File(t, "c.yaml", r.config(coreTarget+`
  - {name: never, apiserver: {via: internal}, schedule: "0 0 30 2 *"}
  maintenance: [{schedule: "0 0 31 4 *", duration: 1h}, {schedule: "@daily", duration: 1h, timeZone: Berlin}]`)))
	if result.Code != 1 {
		t.Errorf("exit code = %d, want 1", result.Code)
	}
	coreWantText(t, "the errors", result.Output(), `"0 0 30 2 *" never fires`, `"0 0 31 4 *" never fires`, "unknown time zone")
}

func TestMaintenanceHoldsNothingNewButReleases(t *testing.T) {
	r := hostParallel(t)
	const text = coreTarget + hostDependents + hostHeldPod
	d := r.run(text + scheduleWindow(t, "Asia/Kathmandu", "UTC", time.Hour)) // closed: it is hours earlier in UTC
	r.blackOut(d)
	harness.Eventually(t, r.parked)

	d.Reload(r.config(text + scheduleWindow(t, "Asia/Kathmandu", "Asia/Kathmandu", time.Hour)))
	hostWaitDetails(t, d, "a pause", func(s hostDetails) bool { return len(s.Targets) == 1 && s.Targets[0].Paused != "" })
	d.WaitProbe("prod", "load-balancer", "Black")
	harness.Must(t, r.parked())
	r.restore(d)
	harness.Eventually(t, r.inPlace)

	r.blackOut(d)
	hostWaitMessage(d, "pod", "maintenance")
	harness.Consistently(t, coreQuiet, r.inPlace)
}

func TestMaintenanceEndsByItself(t *testing.T) {
	r := hostParallel(t).withUnit()
	r.balancer.Set(controlplane.Refuse)
	const left = 8 * time.Second
	closes := time.Now().Add(left - time.Second) // the window's length is rounded
	untouched, restarted := r.systemd.Untouched(hostUnit), r.systemd.Restarted(hostUnit)
	r.launch(coreTarget + hostDependents + hostHeldPod +
		"  - {systemdUnit: kcm.service, dependsOn: [load-balancer], restart: {when: Black}}\n" + scheduleWindow(t, "UTC", "UTC", left))
	harness.Eventually(t, func() error {
		if err := hostAll(r.inPlace, untouched)(); err != nil && time.Now().Before(closes) {
			t.Fatalf("during the window: %v", err)
		}
		return hostAll(r.parked, restarted)()
	})
}
