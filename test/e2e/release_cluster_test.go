package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

const releaseUpstreamHold = `{"metadata": {"annotations": {"` + coreMeltdownKey + `": "", "` + coreReplicasKey + `": "4"}}, "spec": {"replicas": 0}}`

// releaseState returns the spec, labels and annotations of the namespace's objects of some kinds.
func releaseState(t *testing.T, c *harness.Cluster, resources ...schema.GroupVersionResource) map[string]string {
	t.Helper()
	state := map[string]string{}
	for _, resource := range resources {
		list, err := c.Dynamic.Resource(resource).Namespace(c.Namespace).List(t.Context(), metav1.ListOptions{})
		harness.Must(t, err)
		for _, o := range list.Items {
			state[o.GetKind()+" "+o.GetName()] = fmt.Sprint(o.Object["spec"], o.GetLabels(), o.GetAnnotations())
		}
	}
	return state
}

// It searches a whole cluster, so it cannot share one.
func TestReleaseWithNoConfigUndoesEverySortOfRecord(t *testing.T) {
	r := coreAlone(t)
	pools, err := r.InstallCRD(t.Context(), controlplane.CRD{Group: "release.example.com", Kind: "Pool", Scale: true})
	harness.Must(t, err)
	r.Deployment("web", 3)
	r.Manifest("{apiVersion: release.example.com/v1, kind: Pool, metadata: {name: scaled}, spec: {replicas: 5}}")
	r.Manifest("{apiVersion: release.example.com/v1, kind: Pool, metadata: {name: paused, annotations: {example.com/mode: fast}}, spec: {replicas: 1}}")
	hook := &remedyWebhookRig{remedyRig: newRemedyRig(t, r.Cluster), name: "gate.example.com", backend: r.Webhook()}
	r.Register(hook.backend.Validating(hook.name, controlplane.WebhookRule("CREATE", "*", "configmaps")))
	hook.before = hook.configuration()
	controller := r.Leader("the-manager")
	before := releaseState(t, r.Cluster, remedyMarkable[0], pools)

	const held, pool = ", dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}\n", "apiVersion: release.example.com/v1, kind: Pool, namespace: $NS"
	d := r.start(coreTarget+"  - {name: admission, webhooks: {names: [gate.example.com]}}\n"+remedyZombies+"  webhookBypass: {webhooks: [gate.example.com]}\n"+
		coreHeld("load-balancer", "web")+
		"  - {name: pool, workload: {"+pool+", name: scaled}"+held+
		"  - {name: mode, annotation: {object: {"+pool+", name: paused}, key: example.com/mode, value: stop}"+held+
		"  - {name: suspend, field: {object: {"+pool+", name: paused}, path: spec.sync.suspend, value: true}"+held, "--state-dir", t.TempDir())
	controller.Pause()
	hook.backend.Set(controlplane.WebhookRefuse)
	r.blackOut(d)
	for _, name := range []string{"web", "pool", "mode", "suspend"} {
		d.WaitDependent("prod", name, "Held")
	}
	harness.Eventually(t, hook.bypassed)
	harness.Eventually(t, hook.marks(1))
	d.Kill()

	r.Deployment("theirs", 4)
	r.PatchDeployment("theirs", "%s", releaseUpstreamHold)
	before["Deployment theirs"] = releaseState(t, r.Cluster, remedyMarkable[0])["Deployment theirs"]
	operator := r.User(controlplane.Everything())
	release := func(args ...string) string {
		return harness.MustRun(t, append([]string{"release", "--kubeconfig", r.Kubeconfig(operator, r.URL)}, args...)...).Stdout
	}

	list := release("--dry-run")
	at := " " + r.Namespace + "/"
	coreWantText(t, "the list", list,
		"to undo: Deployment"+at+"web: held by instance ", "for target prod since 20", "load-balancer", "to undo: Pool"+at+"scaled: held by instance ",
		"to undo: annotation example.com/mode on Pool"+at+"paused: held by", "to undo: field spec.sync.suspend on Pool"+at+"paused: held by",
		"to undo: zombie marks by instance ", "to undo: webhook gate.example.com in validatingwebhookconfiguration/gate.example.com: bypassed by ",
		"left alone: Deployment"+at+"theirs: held by dependency-watchdog; --upstream")
	if writes := r.Audit(operator, func(q controlplane.Request) bool { return q.Write() && q.Resource != "selfsubjectaccessreviews" }); len(writes) > 0 {
		t.Errorf("a dry run wrote %v", writes)
	}

	list, _, _ = strings.Cut(strings.ReplaceAll(list, "to undo: ", "undoing: "), "Searched: ")
	if output := release("--for", "0"); !strings.HasPrefix(output, list) || strings.Count(output, "done: ") != 6 {
		t.Errorf("release printed:\n%s\nwant the list first, and then six things done", output)
	}
	harness.Must(t, errors.Join(remedyDiff(before, releaseState(t, r.Cluster, remedyMarkable[0], pools)), hook.untouched(), hook.marks(0)()))

	coreWantText(t, "the output", release("--for", "0", "--upstream"), "done: Deployment"+at+"theirs: released")
	harness.Must(t, r.released("theirs", 4)())
	coreWantText(t, "the output", release("--for", "0", "--upstream"), "Nothing is held there.")
}

func TestReleaseWithNoConfigKeepsARunningDaemonOff(t *testing.T) {
	r := coreParallel(t)
	other := newCoreRig(t, r.Sub(t))
	r.Deployment("web", 3)
	other.Deployment("theirs", 4)
	other.PatchDeployment("theirs", "%s", releaseUpstreamHold)
	d := r.start(coreTarget + coreHeld("load-balancer", "web"))
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")

	// Other tests break APIs of the shared control plane, so the search may be incomplete, and the exit code say so.
	release := []string{"release", "--kubeconfig", r.vars["INTERNAL"], "--namespace", r.Namespace, "--upstream"}
	coreWantText(t, "the output", harness.Run(t, release...).Output(), "web: released; no hold before 20")
	d.WaitDependent("prod", "web", "Overridden")
	harness.Must(t, errors.Join(r.released("web", 3)(), other.HasReplicas("theirs", 0)()))

	coreWantText(t, "the output", harness.Run(t, append(release, "--for", "0")...).Output(), "web: not held, but it has the record")
	d.WaitDependent("prod", "web", "Held")
}

func TestReleaseWithNoConfigRaisesNoCopyOfAHold(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	d := r.start(coreTarget + coreHeld("load-balancer", "web"))
	r.blackOut(d)
	d.WaitDependent("prod", "web", "Held")
	d.Kill()

	// An old ReplicaSet has the record of an earlier hold. An operator passes down all of the present one.
	web := r.GetDeployment("web")
	const copied = "apiVersion: apps/v1\nkind: %s\nmetadata:\n  name: copy\n  labels: {blackwatch.dev/held-replicas: '3'}\n" +
		"  annotations: {" + coreMeltdownKey + ": '', " + coreReplicasKey + ": '3', blackwatch.dev/hold: %q}\n" +
		"  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: %s, controller: true}]\nspec:\n  replicas: 0" + remedyPodSpec
	r.Manifest(copied, "ReplicaSet", `{"owner": "earlier"}`, web.UID)
	r.Manifest(copied, "StatefulSet", web.Annotations["blackwatch.dev/hold"], web.UID)
	kinds := []schema.GroupVersionResource{remedyMarkable[2], {Group: "apps", Version: "v1", Resource: "replicasets"}}
	before := releaseState(t, r.Cluster, kinds...)

	harness.Run(t, "release", "--kubeconfig", r.vars["INTERNAL"], "--namespace", r.Namespace)
	harness.Must(t, errors.Join(r.released("web", 3)(), remedyDiff(before, releaseState(t, r.Cluster, kinds...))))
}

func TestReleaseWithNoConfigSaysWhatItCouldNotSearch(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("theirs", 4)
	r.PatchDeployment("theirs", "%s", releaseUpstreamHold)
	r.intercept(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		code := map[string]int{"secrets": http.StatusForbidden, "cronjobs": http.StatusInternalServerError}[path.Base(request.URL.Path)]
		if code != 0 {
			http.Error(w, "no", code)
			return
		}
		apiserver.ServeHTTP(w, request)
	})
	for range 2 {
		result := harness.Run(t, "release", "--kubeconfig", r.vars["INTERNAL"], "-n", r.Namespace, "--upstream", "--for", "0")
		coreWantText(t, "the error", result.Stderr, "may not list them: secrets", "not searched: cronjobs.batch")
		if result.Code != 1 || strings.Contains(result.Stdout, "Nothing is held") {
			t.Errorf("exit code %d, and %q: want no all-clear", result.Code, result.Stdout)
		}
		harness.Must(t, r.released("theirs", 4)())
	}
}

func TestReleaseWithNoConfigWakesNoShoot(t *testing.T) {
	t.Parallel()
	seed := newGardenerSeed(t)
	asleep, awake := seed.shoot(t, controlplane.KubeletOptions{}), seed.shoot(t, controlplane.KubeletOptions{})
	for _, shoot := range []*gardenerShoot{asleep, awake} {
		shoot.PatchDeployment(gardenerKCM, "%s", releaseUpstreamHold)
	}
	asleep.patch(`{"spec": {"hibernation": {"enabled": true}}}`)

	result := harness.Run(t, "release", "--kubeconfig", seed.cluster.Kubeconfig(seed.cluster.User(controlplane.Everything()), seed.cluster.URL), "--upstream")
	coreWantText(t, "the error", result.Stderr, asleep.Namespace, "the shoot is hibernated")
	harness.Must(t, errors.Join(asleep.HasReplicas(gardenerKCM, 0)(), awake.released(gardenerKCM, 4)()))
}

func TestReleaseRefusesAFlagThatItWouldIgnore(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]string{
		"":                                "give the daemon's --config",
		"--config=c --dry-run":            "--dry-run does not go with --config",
		"--config=c --kubeconfig=k":       "--kubeconfig does not go with --config",
		"--kubeconfig=k --dependent=d":    "--dependent needs --config",
		"--state-dir=d --namespace=a":     "--namespace needs --kubeconfig",
		"--kubeconfig=k --namespace=":     "--namespace is empty",
		"--kubeconfig=/no/such/file -n a": "--kubeconfig: stat /no/such/file",
	} {
		if result := harness.Run(t, slices.Insert(strings.Fields(args), 0, "release")...); result.Code != 1 || !strings.Contains(result.Stderr, want) {
			t.Errorf("release %s: exit code %d, and %q; want 1 and %q", args, result.Code, result.Stderr, want)
		}
	}
}
