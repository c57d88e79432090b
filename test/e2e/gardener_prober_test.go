package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/gardener"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// One prober serves every case, each on a shoot of its own.
func TestGardenerProber(t *testing.T) {
	t.Parallel()
	seed := newGardenerSeed(t)
	seed.prober = seed.startProber(t, gardenerQuickConfig())
	gardenerTogether(t, seed, map[string]func(*testing.T, *gardenerSeed){
		"holds and releases in Gardener's order":        gardenerHoldsAndReleases,
		"a missing dependent leaves the rest protected": gardenerMissingDependent,
		"what its owner set to zero stays there":        gardenerOwnersZero,
		"a zero that echoes the hold is raised once":    gardenerEchoedZero,
		"slow clocks cause nothing":                     gardenerSlowClocks,
		"fast clocks hide nothing":                      gardenerFastClocks,
		"a Lease with no renewTime does no harm":        gardenerNoRenewTime,
		"a shoot that shrinks to one node is released":  gardenerShrinks,
		"hibernation in mid-release wakes nothing":      gardenerHibernatesInMidRelease,
		"a waking shoot is left alone":                  gardenerWaking,
		"a shoot's own grace period counts":             gardenerOwnGracePeriod,
		"only eligible nodes count":                     gardenerEligibility,
		"the token arrives late and rotates":            gardenerTokenRotates,
		"the page's command ends a hold":                gardenerPastedRelease,
		"the guide's trial pod only reports":            gardenerTrialPod,
		"Clusters come and go":                          gardenerClustersComeAndGo,
	})

	gardenerNoneRefused(t, seed.cluster, seed.Prober)
	gardenerWantLeader(t, seed, gardener.ProberLease)
	watches := map[string]bool{}
	for _, request := range seed.cluster.Audit(seed.Prober, nil) {
		if request.Resource == "secrets" && request.Name != gardener.ProbeSecret {
			t.Errorf("the prober read Secrets that are not its own: %s", request.URI)
		}
		if request.Verb == "watch" {
			watches[request.Resource+"/"+request.Namespace+"/"+request.Name] = true
		}
	}
	if len(watches) > 5 {
		t.Errorf("watches = %v, want only Clusters, one Secret and three Deployments, across all namespaces", watches)
	}
}

func gardenerWantLeader(t *testing.T, seed *gardenerSeed, name string) (holder string) {
	t.Helper()
	harness.Eventually(t, func() error {
		lease, err := seed.cluster.Client.CoordinationV1().Leases(gardener.Namespace).Get(t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if lease.Spec.HolderIdentity == nil || *lease.Spec.HolderIdentity == "" {
			return fmt.Errorf("nobody holds %s", name)
		}
		holder = *lease.Spec.HolderIdentity
		return nil
	})
	return holder
}

func gardenerHoldsAndReleases(t *testing.T, seed *gardenerSeed) {
	shoot := seed.healthyShoot(t)
	harness.Eventually(t, shoot.reported(func(target fleetTarget) error {
		if !target.CanAct {
			return fmt.Errorf("cannot act: %q", target.CannotAct)
		}
		return nil
	}))
	shoot.kubelets.CutOff()
	harness.Eventually(t, shoot.held(gardenerKCM, gardenerMCM, gardenerCA))
	shoot.kubelets.Reconnect()
	harness.Eventually(t, shoot.restored(gardenerKCM, gardenerMCM, gardenerCA))

	ups := []string{gardenerKCM + " 2->0", gardenerKCM + " 0->2", gardenerMCM + " 0->3", gardenerCA + " 0->1"}
	harness.Eventually(t, func() error {
		if shoot.scaled(append([]string{gardenerMCM + " 3->0", gardenerCA + " 1->0"}, ups...)...)() == nil {
			return nil
		}
		return shoot.scaled(append([]string{gardenerCA + " 1->0", gardenerMCM + " 3->0"}, ups...)...)()
	})
	gardenerNoneRefused(t, shoot.Cluster, shoot.token)
	if status := harness.MustRun(t, "status", "--address", seed.prober.Address, "--target", "shoots/"+shoot.Namespace).Stdout; strings.Contains(status, "a hold cannot stop") {
		t.Errorf("the prober warns of pods that run in the seed:\n%s", status)
	}
}

func gardenerPastedRelease(t *testing.T, seed *gardenerSeed) {
	shoot := seed.healthyShoot(t)
	shoot.kubelets.CutOff()
	harness.Eventually(t, shoot.held(gardenerKCM, gardenerMCM, gardenerCA))
	paste(t, offeredCommand(t, seed.prober, "shoots/"+shoot.Namespace, `blackwatch release `))
	harness.Eventually(t, shoot.restored(gardenerKCM, gardenerMCM, gardenerCA))
}

func gardenerMissingDependent(t *testing.T, seed *gardenerSeed) {
	shoot := seed.healthyShoot(t)
	for _, name := range []string{gardenerMCM, gardenerCA} {
		harness.Must(t, shoot.Client.AppsV1().Deployments(shoot.Namespace).Delete(t.Context(), name, metav1.DeleteOptions{}))
	}
	harness.Eventually(t, shoot.reported(func(target fleetTarget) error {
		if target.CanAct || fleetMentions("", target.CannotAct, gardenerCA) == nil {
			return fmt.Errorf("canAct = %t for %q, want false for the required dependent alone", target.CanAct, target.CannotAct)
		}
		return fleetMentions("cannotAct", target.CannotAct, gardenerMCM)
	}))
	shoot.kubelets.CutOff()
	harness.Eventually(t, shoot.held(gardenerKCM))
	shoot.kubelets.Reconnect()
	harness.Eventually(t, shoot.restored(gardenerKCM))
}

func gardenerOwnersZero(t *testing.T, seed *gardenerSeed) {
	shoot := seed.healthyShoot(t)
	// Upstream leaves the count behind after every hold.
	shoot.PatchDeployment(gardenerMCM, `{"metadata":{"annotations":{%q:"3"}},"spec":{"replicas":0}}`, coreReplicasKey)
	shoot.kubelets.CutOff()
	harness.Eventually(t, shoot.held(gardenerKCM, gardenerCA))
	shoot.kubelets.Reconnect()
	harness.Eventually(t, shoot.restored(gardenerKCM, gardenerCA))
	harness.Must(t, shoot.released(gardenerMCM, 0)()) // its level comes before the autoscaler's
}

func gardenerSlowClocks(t *testing.T, seed *gardenerSeed) {
	shoot := seed.shoot(t, controlplane.KubeletOptions{Skew: -2 * time.Minute})
	harness.Eventually(t, shoot.kubeletsAre("Up"))
	harness.Consistently(t, gardenerGrace+coreQuiet, shoot.scaled())
}

func gardenerFastClocks(t *testing.T, seed *gardenerSeed) {
	shoot := seed.shoot(t, controlplane.KubeletOptions{Skew: 2 * time.Minute})
	harness.Eventually(t, shoot.kubeletsAre("Up"))
	shoot.kubelets.CutOff()
	harness.Eventually(t, shoot.held(gardenerKCM)) // which gives up sooner than the clocks are ahead
}

func gardenerNoRenewTime(t *testing.T, seed *gardenerSeed) {
	shoot := seed.healthyShoot(t)
	object := metav1.ObjectMeta{Name: controlplane.UniqueName("bare")}
	_, nodeErr := shoot.Client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{ObjectMeta: object}, metav1.CreateOptions{})
	_, leaseErr := shoot.Client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Create(t.Context(), &coordinationv1.Lease{ObjectMeta: object}, metav1.CreateOptions{})
	harness.Must(t, errors.Join(nodeErr, leaseErr, seed.AddMachine(t.Context(), shoot.Namespace, object.Name, "Running")))
	harness.Eventually(t, shoot.kubeletsAre("Degraded")) // it is one node of four
	harness.Must(t, shoot.scaled()())
	shoot.kubelets.CutOff()
	harness.Eventually(t, shoot.held(gardenerKCM))
}

func gardenerShrinks(t *testing.T, seed *gardenerSeed) {
	shoot := seed.heldShoot(t)
	for _, node := range shoot.kubelets.Names[1:] {
		// Their Leases stay.
		harness.Must(t, shoot.Client.CoreV1().Nodes().Delete(t.Context(), node, metav1.DeleteOptions{}))
	}
	harness.Eventually(t, shoot.restored(gardenerKCM, gardenerMCM, gardenerCA))
}

func gardenerHibernatesInMidRelease(t *testing.T, seed *gardenerSeed) {
	shoot := seed.heldShoot(t)
	shoot.Workloads().Freeze(gardenerKCM) // never ready, so the later levels wait
	shoot.kubelets.Reconnect()
	harness.Eventually(t, shoot.restored(gardenerKCM))

	shoot.patch(`{"spec":{"hibernation":{"enabled":true}}}`)
	shoot.PatchDeployment(gardenerKCM, `{"spec":{"replicas":0}}`)
	shoot.Workloads().Thaw(gardenerKCM)
	// A mark left behind would pin the replicas when Gardener wakes the shoot.
	asleep := func() error {
		return errors.Join(shoot.released(gardenerKCM, 0)(), shoot.released(gardenerMCM, 0)(), shoot.released(gardenerCA, 0)())
	}
	harness.Eventually(t, asleep)
	harness.Eventually(t, shoot.paused("hibernated"))
	harness.Consistently(t, coreQuiet, asleep)
}

func gardenerWaking(t *testing.T, seed *gardenerSeed) {
	shoot := seed.healthyShoot(t)
	shoot.patch(`{"status":{"hibernated":true}}`)
	harness.Eventually(t, shoot.paused("waking up"))
	shoot.kubelets.CutOff()
	harness.Eventually(t, shoot.kubeletsAre("Black"))
	harness.Consistently(t, coreQuiet, shoot.scaled())
	shoot.patch(`{"status":{"hibernated":false}}`)
	harness.Eventually(t, shoot.held(gardenerKCM, gardenerMCM, gardenerCA))
}

func gardenerOwnGracePeriod(t *testing.T, seed *gardenerSeed) {
	const patch = `{"spec":{"kubernetes":{"kubeControllerManager":{"nodeMonitorGracePeriod":%q}}}}`
	shoot := seed.healthyShoot(t)
	shoot.patch(fmt.Sprintf(patch, time.Hour))
	shoot.kubelets.CutOff()
	harness.Consistently(t, gardenerThreshold+coreQuiet, shoot.scaled())
	shoot.patch(fmt.Sprintf(patch, gardenerGrace))
	harness.Eventually(t, shoot.held(gardenerKCM))
}

// Two nodes count. Beside them are silent nodes of each kind that does not. With one of the two silent as well,
// any other that were counted would tip the balance.
func gardenerEligibility(t *testing.T, seed *gardenerSeed) {
	shoot := seed.shoot(t, controlplane.KubeletOptions{Count: 7, Customize: func(i int, node *corev1.Node) {
		switch i {
		case 2:
			node.Annotations["node.machine.sapcloud.io/not-managed-by-mcm"] = "1"
		case 3:
			node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: "KernelDeadlock", Status: "True"})
		case 4:
			node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: "InPlaceUpdate", Status: "True", Reason: "ReadyForUpdate"})
		}
	}})
	nodes, machines := shoot.kubelets.Names, shoot.Dynamic.Resource(seed.Machines).Namespace(shoot.Namespace)
	_, err := machines.Patch(t.Context(), nodes[5], types.MergePatchType, []byte(`{"status":{"currentStatus":{"phase":"Terminating"}}}`), metav1.PatchOptions{})
	harness.Must(t, errors.Join(err, machines.Delete(t.Context(), nodes[6], metav1.DeleteOptions{})))
	harness.Eventually(t, shoot.kubeletsAre("Up"))

	shoot.kubelets.CutOff(nodes[1:]...)
	harness.Consistently(t, gardenerThreshold+coreQuiet, shoot.scaled())
	shoot.kubelets.CutOff(nodes[0])
	harness.Eventually(t, shoot.held(gardenerKCM))
}

func gardenerTokenRotates(t *testing.T, seed *gardenerSeed) {
	shoot := seed.healthyShoot(t)
	give := func(kubeconfig []byte) {
		harness.Must(t, seed.SetProbeKubeconfig(t.Context(), shoot.Namespace, kubeconfig))
	}
	give([]byte(strings.ReplaceAll(string(shoot.token.Kubeconfig(shoot.URL)), shoot.token.Token, `""`)))
	harness.Eventually(t, shoot.kubeletsAre("Unknown"))

	rotated, err := shoot.token.Rotate(t.Context())
	harness.Must(t, err)
	give(rotated.Kubeconfig(shoot.URL))
	harness.Eventually(t, shoot.kubeletsAre("Up"))
	harness.Must(t, shoot.scaled()())
}

func gardenerClustersComeAndGo(t *testing.T, seed *gardenerSeed) {
	seed.cluster.Sub(t).Manifest(`{apiVersion: extensions.gardener.cloud/v1alpha1, kind: Cluster, metadata: {name: garbled}, spec: {shoot: {spec: 7}}}`)
	shoot := seed.healthyShoot(t)
	harness.Must(t, seed.DeleteCluster(t.Context(), shoot.Namespace))
	harness.Eventually(t, fleetCheck(t, seed.prober, func(report fleetReport) error {
		if slices.ContainsFunc(report.Targets, func(target fleetTarget) bool { return target.Namespace == shoot.Namespace }) {
			return errors.New("the shoot is still a target")
		}
		return fleetMentions("warnings", report.Warnings, "garbled")
	}))
}

// While a Deployment is held, gardenlet reads its count and writes that back some calls later.
func gardenerEchoedZero(t *testing.T, seed *gardenerSeed) {
	shoot := seed.heldShoot(t)
	shoot.kubelets.Reconnect()
	harness.Eventually(t, shoot.restored(gardenerKCM))
	shoot.PatchDeployment(gardenerKCM, `{"spec":{"replicas":0}}`)
	harness.Eventually(t, shoot.restored(gardenerKCM, gardenerMCM, gardenerCA))

	shoot.PatchDeployment(gardenerKCM, `{"spec":{"replicas":0}}`)
	harness.Consistently(t, coreQuiet, shoot.HasReplicas(gardenerKCM, 0))
	series := fmt.Sprintf(`blackwatch_dependent_stopped{dependent=%q,target="shoots/%s"} 1`, gardenerKCM, shoot.Namespace)
	if _, metrics := seed.prober.Get("/metrics"); !strings.Contains(metrics, series) {
		t.Errorf("the metrics lack %s", series)
	}
}
