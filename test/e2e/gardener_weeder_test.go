package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/gardener"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const gardenerEtcd = "etcd-main-client"

// A gardenerPlot is one shoot's namespace as the weeder sees it.
type gardenerPlot struct {
	*coreRig
	weeder *harness.Daemon
}

func newGardenerPlot(t *testing.T, c *harness.Cluster, weeder *harness.Daemon) *gardenerPlot {
	return &gardenerPlot{coreRig: &coreRig{Cluster: c.Sub(t), t: t}, weeder: weeder}
}

func (p *gardenerPlot) pod(name, role, owner string, state controlplane.PodState) {
	p.t.Helper()
	p.Pod(controlplane.Pod{Name: name, Owner: owner, State: state, Labels: map[string]string{"gardener.cloud/role": "controlplane", "role": role}})
}

// service sets a Service's endpoints, and waits until the weeder has seen that state.
func (p *gardenerPlot) service(name string, ready, notReady int, state string) {
	p.t.Helper()
	p.Endpoints(name, ready, notReady)
	harness.Eventually(p.t, fleetTargetIn(p.t, p.weeder, p.Namespace, func(target fleetTarget) error {
		if got := target.Probe(name); got.Name != "" && got.State != state {
			return fmt.Errorf("%s is %s, want %s", name, got.State, state)
		} else if got.Name == "" {
			return fmt.Errorf("%s has no probe %s", target.Name, name)
		}
		return nil
	}))
}

func TestGardenerWeeder(t *testing.T) {
	t.Parallel()
	seed := newGardenerSeed(t)
	early := newGardenerPlot(t, seed.cluster, nil)
	early.Endpoints(gardenerEtcd, 1, 0)
	early.pod("looping-already", "apiserver", "apiserver", controlplane.PodCrashLooping)

	dry := seed.startWeeder(t, gardener.WeederConfig, "--dry-run")
	dry.WaitLog("looping-already")
	dry.Stop()
	if writes := seed.cluster.Audit(seed.Weeder, controlplane.Request.Write); len(writes) > 0 {
		t.Fatalf("the dry run wrote: %s", writes)
	}

	weeder := seed.startWeeder(t, gardener.WeederConfig)
	gardenerWantLeader(t, seed, gardener.WeederLease)
	plot := func(t *testing.T) *gardenerPlot { return newGardenerPlot(t, seed.cluster, weeder) }
	gardenerTogether(t, plot, map[string]func(*testing.T, func(*testing.T) *gardenerPlot){
		"pods already looping get one restart": func(t *testing.T, _ func(*testing.T) *gardenerPlot) {
			p := &gardenerPlot{coreRig: &coreRig{Cluster: early.Cluster, t: t}}
			p.waitPodGone("looping-already")
			p.pod("its-successor", "apiserver", "apiserver", controlplane.PodCrashLooping)
			harness.Consistently(t, coreQuiet, p.podsExist("its-successor"))
		},
		"no endpoints is no recovery and two of three is": func(t *testing.T, plot func(*testing.T) *gardenerPlot) {
			p := plot(t)
			p.service(gardenerEtcd, 0, 3, "Black")
			p.pod("apiserver", "apiserver", "apiserver", controlplane.PodCrashLooping)
			p.pod("healthy", "apiserver", "other", controlplane.PodRunning)
			p.pod("ownerless", "apiserver", "", controlplane.PodCrashLooping)
			p.pod("scheduler", "scheduler", "scheduler", controlplane.PodCrashLooping)
			p.Endpoints(gardenerEtcd, 0, 0)
			harness.Consistently(t, coreQuiet, p.podsExist("apiserver"))

			p.Endpoints(gardenerEtcd, 2, 1)
			p.waitPodGone("apiserver")
			harness.Consistently(t, time.Second, p.podsExist("healthy", "ownerless", "scheduler"))
			p.service("kube-apiserver", 0, 1, "Black")
			p.Endpoints("kube-apiserver", 1, 0)
			p.waitPodGone("scheduler")
		},
		"a looping init container counts": func(t *testing.T, plot func(*testing.T) *gardenerPlot) {
			p := plot(t)
			p.service(gardenerEtcd, 0, 1, "Black")
			p.pod("apiserver", "apiserver", "apiserver", controlplane.PodInitCrashLooping)
			p.Endpoints(gardenerEtcd, 1, 0)
			p.waitPodGone("apiserver")
		},
		"a pod that is broken by itself is not deleted again and again": func(t *testing.T, plot func(*testing.T) *gardenerPlot) {
			p := plot(t)
			p.service(gardenerEtcd, 0, 1, "Black")
			p.pod("broken-0", "apiserver", "broken", controlplane.PodCrashLooping)
			p.Endpoints(gardenerEtcd, 1, 0)
			p.waitPodGone("broken-0")
			// Play its controller.
			deleted := 1
			p.pod("broken-1", "apiserver", "broken", controlplane.PodCrashLooping)
			harness.Consistently(t, 2*coreQuiet, func() error {
				if !p.PodExists(fmt.Sprint("broken-", deleted)) {
					deleted++
					p.pod(fmt.Sprint("broken-", deleted), "apiserver", "broken", controlplane.PodCrashLooping)
				}
				if deleted > 3 {
					return fmt.Errorf("deleted %d times", deleted)
				}
				return nil
			})
		},
	})
	gardenerNoneRefused(t, seed.cluster, seed.Weeder)
}
