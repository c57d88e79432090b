package e2e

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A pathsRig has two apiservers on one etcd. The odd one has its own service account key, and a tunnel that is down.
type pathsRig struct {
	*harness.Cluster
	kubeletCA *controlplane.CA
	odd       *controlplane.Replica
	// admin is a kubeconfig whose token both take.
	admin string
}

func newPathsRig(t *testing.T) *pathsRig {
	r := &pathsRig{kubeletCA: controlplane.NewCA(time.Time{})}
	r.Cluster = harness.Private(t, "--kubelet-certificate-authority="+harness.File(t, "ca.crt", string(r.kubeletCA.PEM)))
	r.admin = r.Kubeconfig(r.Admin, r.URL)
	r.Kubelets(controlplane.KubeletOptions{Count: 1, Period: 5 * time.Second})
	key := harness.File(t, "odd.key", string(r.CA.Issue(controlplane.CertificateRequest{}).KeyPEM))
	egress := harness.File(t, "egress.yaml", `
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- {name: cluster, connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: `+r.Dir+`/no-konnectivity}}}}`)
	var err error
	r.odd, err = r.StartReplica(t.Context(),
		"--service-account-key-file="+key, "--service-account-signing-key-file="+key, "--egress-selector-config-file="+egress)
	harness.Must(t, err)
	return r
}

// pathsFinds runs check until it is Degraded for just this reason, and says these things of it.
func pathsFinds(t *testing.T, args []string, reason string, says ...string) (f harness.Finding) {
	t.Helper()
	harness.Eventually(t, func() error {
		code, target := causesCheck(t, args...)
		known := slices.DeleteFunc(slices.Clone(target.Findings), func(f harness.Finding) bool { return f.State == "Unknown" })
		if code != 1 || len(known) != 1 || known[0].Reason != reason || known[0].Look == "" {
			return fmt.Errorf("exit code %d, want 1 for %s alone: %+v", code, reason, target)
		}
		f = known[0]
		for _, part := range says {
			if err := fleetMentions("finding", append([]string{f.Summary}, f.Evidence...), part); err != nil {
				return err
			}
		}
		return nil
	})
	return f
}

// pathsQuiet runs check once, and returns its warnings. It must find nothing.
func pathsQuiet(t *testing.T, args ...string) (warnings string) {
	t.Helper()
	code, target := causesCheck(t, args...)
	if code != 0 || len(target.Findings) > 0 {
		t.Errorf("exit code %d, want no finding: %+v", code, target)
	}
	var all []string
	for _, p := range target.Probes {
		all = append(all, p.Warnings...)
	}
	return strings.Join(all, "\n")
}

// forge is a path on which one URL gets another answer.
func (r *pathsRig) forge(path string, edit func(body string) string) (url string) {
	return r.Interceptor(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
		if request.URL.Path != path {
			apiserver.ServeHTTP(w, request)
			return
		}
		genuine := httptest.NewRecorder()
		apiserver.ServeHTTP(genuine, request)
		_, _ = fmt.Fprint(w, edit(genuine.Body.String()))
	}).URL
}

func TestPaths(t *testing.T) {
	t.Parallel()
	r := newPathsRig(t)
	// It has to be a minute old when it is needed.
	requestServingCertificate(t, r, "waiting-0")

	for _, part := range []struct {
		name string
		run  func(*testing.T, *pathsRig)
	}{
		{"between apiservers", testBetweenAPIServers},
		{"to kubelets", testToKubelets},
		{"from pods", testFromPods},
		{"to aggregated APIs", testFrontProxy},
		{"clocks", testKubeletClocks},
		{"to kubelets that wait for a certificate", testServingRequests},
		{"all is well among add-ons", testQuietAmongAddons},
	} {
		t.Run(part.name, func(t *testing.T) {
			own := *r
			own.Cluster = r.Sub(t)
			part.run(t, &own)
		})
	}
}

func testBetweenAPIServers(t *testing.T, r *pathsRig) {
	external := func(url string) []string { return []string{"--kubeconfig", r.admin, "--external-server", url} }
	if warnings := pathsQuiet(t, external(r.Proxy().URL)...); warnings != "" {
		t.Errorf("warnings = %q, want none", warnings)
	}
	pathsFinds(t, external(r.odd.URL), "ServiceAccountKeysDiffer", "the internal and the external apiserver have different service account keys")

	// A service account's own token is all that it takes to see that.
	token := r.Kubeconfig(r.User(controlplane.Everything()), r.URL)
	pathsFinds(t, []string{"--kubeconfig", token, "--external-server", r.odd.URL}, "CredentialsDiffer", "service account keys")

	both := func(kubeconfig string) string {
		return harness.Config(`
targets:
- name: c
  internal: {kubeconfig: %s}
  external: {kubeconfig: %s}
  interval: 200ms
  probes: [{name: in, apiserver: {}}, {name: out, apiserver: {via: external}}]
  dependents: [{workload: {kind: Deployment, namespace: %s, name: web}, dependsOn: [out], scaleDown: {}, scaleUp: {}}]`, r.admin, kubeconfig, r.Namespace)
	}
	r.Workloads()
	r.Deployment("web", 2)
	other := harness.Shared(t)
	balancer := other.Proxy()
	d := harness.Start(t, both(other.Kubeconfig(other.Admin, balancer.URL)))
	if got := d.WaitProbe("c", "out", "Degraded"); got.Reason != "DifferentClusters" {
		t.Errorf("probe = %+v", got)
	}
	// The difference neither causes a hold, nor keeps one from coming or from ending.
	harness.Must(t, r.HasReplicas("web", 2)())
	balancer.Set(controlplane.Refuse)
	r.WaitReplicas("web", 0)
	balancer.Set(controlplane.Pass)
	r.WaitReplicas("web", 2)
	d.Stop()

	replace := func(old, with string) func(string) string {
		return func(body string) string { return strings.Replace(body, old, with, 1) }
	}
	rotating := r.forge("/openid/v1/jwks", replace(`"keys":[`, `"keys":[{"kid":"next"},`))
	if warnings := pathsQuiet(t, external(rotating)...); !strings.Contains(warnings, "rotation") {
		t.Errorf("warnings = %q, want one of the rotation", warnings)
	}
	pathsFinds(t, external(r.forge("/.well-known/openid-configuration", replace("localhost", "other"))), "IssuersDiffer", "https://other")

	version, err := r.Client.Discovery().ServerVersion()
	harness.Must(t, err)
	var minor int
	_, err = fmt.Sscanf(version.GitVersion, "v1.%d.", &minor)
	harness.Must(t, err)
	newer := func(by int) string {
		return r.forge("/version", replace(version.GitVersion, fmt.Sprintf("v1.%d.0", minor+by)))
	}
	pathsQuiet(t, external(newer(1))...)
	pathsFinds(t, external(newer(2)), "VersionSkew", version.GitVersion)

	var snapshot atomic.Pointer[string]
	restored := r.forge("/api/v1/namespaces", func(body string) string {
		snapshot.CompareAndSwap(nil, &body)
		return *snapshot.Load()
	})
	causesCheck(t, external(restored)...)
	r.Deployment("written-since", 1)
	pathsFinds(t, external(restored), "StorageDiverged", "revision")
}

func testFromPods(t *testing.T, r *pathsRig) {
	args := []string{"--kubeconfig", r.admin}
	endpoints := func(ready, notReady int) {
		harness.Must(t, r.SetEndpoints(t.Context(), controlplane.Endpoints{Namespace: "default", Service: "kubernetes", Ready: ready, NotReady: notReady}))
	}
	defer endpoints(1, 0)
	endpoints(1, 0)
	if warnings := pathsQuiet(t, args...); warnings != "" {
		t.Errorf("warnings = %q, want none", warnings)
	}
	namePort := func(name string) {
		patch := fmt.Appendf(nil, `{"ports":[{"name":%q,"port":6443}]}`, name)
		_, err := r.Client.DiscoveryV1().EndpointSlices("default").Patch(t.Context(), "kubernetes", types.MergePatchType, patch, metav1.PatchOptions{})
		harness.Must(t, err)
	}
	onlyPath := append([]string{"--only", "apiserver"}, args...)
	namePort("")
	pathsFinds(t, onlyPath, "NoAPIServerEndpoints", `calls its port "https" and its endpoints call theirs ""`)
	namePort("https")
	pathsQuiet(t, onlyPath...)
	t.Run("the Service cannot be made again", func(t *testing.T) {
		c := r.Sub(t)
		policy := c.Webhook()
		policy.Set(controlplane.WebhookRefuse)
		harness.Must(t, c.RegisterWebhook(t.Context(), policy.Validating("services.example.com", controlplane.WebhookRule("CREATE", "", "services"))))
		services := c.Client.CoreV1().Services("default")
		harness.Eventually(t, func() error {
			// The apiserver makes it again until it has taken the webhook up.
			if err := services.Delete(t.Context(), "kubernetes", metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("it was still there"), err)
			}
			_, err := services.Create(t.Context(), &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "trial"}, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone}},
				metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
			return fleetMentions("error", []string{fmt.Sprint(err)}, "services.example.com")
		})
		pathsFinds(t, onlyPath, "NoAPIServerEndpoints", "does not exist")
		harness.Must(t, c.Client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Delete(t.Context(), "services.example.com", metav1.DeleteOptions{}))
		checkFinds(t, onlyPath, 0)
	})
	endpoints(0, 1)
	pathsFinds(t, args, "NoAPIServerEndpoints", "pods cannot reach the apiserver")
	t.Run("pods crash for lack of it", func(t *testing.T) {
		c := r.Sub(t)
		c.Deployment("operator", 1)
		c.Pod(controlplane.Pod{Name: "operator", Labels: map[string]string{"app": "operator"}, State: controlplane.PodCrashLooping})
		const service = "service/default/kubernetes"
		args, operator := append([]string{"-n", c.Namespace, "--only", "apiserver,workloads"}, args...), "deployment/"+c.Namespace+"/operator"
		checkOutlines(t, args, 2, operator+" "+service)
		_, err := c.Client.CoreV1().Pods(c.Namespace).Patch(t.Context(), "operator", types.JSONPatchType, []byte(`[{"op":"add",
			"path":"/status/containerStatuses/0/lastState","value":{"terminated":{"exitCode":1,"message":"dial tcp: i/o timeout"}}}]`), metav1.PatchOptions{}, "status")
		harness.Must(t, err)
		checkOutlines(t, args, 2, service+"("+operator+")")
	})

	// Both apiservers of the rig have one Lease, since they are on one host.
	endpoints(2, 0)
	if warnings := pathsQuiet(t, args...); !strings.Contains(warnings, "load balancer") {
		t.Errorf("warnings = %q, want one of the second endpoint", warnings)
	}
	second := func(renewed time.Time) {
		r.Manifest(`
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata: {name: apiserver-second, namespace: kube-system, labels: {apiserver.kubernetes.io/identity: kube-apiserver, kubernetes.io/hostname: second}}
spec: {holderIdentity: second, leaseDurationSeconds: 3600, renewTime: %q}`, renewed.UTC().Format(metav1.RFC3339Micro))
	}
	second(time.Now().Add(-10 * time.Minute))
	pathsFinds(t, args, "StaleAPIServerEndpoint", "2 endpoints for 1 running apiserver", "192.0.2.2", "renewed on second")
	second(time.Now())
	pathsQuiet(t, args...)
	harness.Must(t, r.Client.CoordinationV1().Leases("kube-system").Delete(t.Context(), "apiserver-second", metav1.DeleteOptions{}))

	// A certificate is judged only if it is the one for pods, which the rig's own is not.
	endpoints(1, 0)
	servingAs := func(hosts ...string) []string {
		server := r.Interceptor(func(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
			apiserver.ServeHTTP(w, request)
		})
		server.SetCertificate(r.CA.Issue(controlplane.CertificateRequest{Hosts: append(hosts, "127.0.0.1")}))
		return []string{"--kubeconfig", r.Kubeconfig(r.Admin, server.URL)}
	}
	publish := func(ca *controlplane.CA) {
		r.Manifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: kube-root-ca.crt, namespace: kube-system}, data: {ca.crt: %q}}", ca.PEM)
	}
	const name, address = "kubernetes.default.svc", "10.0.0.1"
	pathsFinds(t, servingAs(name), "PodsRejectAPIServer", "does not name "+address)
	if warnings := pathsQuiet(t, servingAs(address)...); !strings.Contains(warnings, "does not name "+name) {
		t.Errorf("warnings = %q, want one of the name", warnings)
	}
	defer func() {
		harness.Must(t, r.Client.CoreV1().ConfigMaps("kube-system").Delete(t.Context(), "kube-root-ca.crt", metav1.DeleteOptions{}))
	}()
	publish(r.kubeletCA)
	pathsQuiet(t, args...)
	pathsFinds(t, servingAs(name, address), "PodsRejectAPIServer", "no CA in kube-root-ca.crt")
	publish(r.CA)
	if warnings := pathsQuiet(t, servingAs(name, address)...); warnings != "" {
		t.Errorf("warnings = %q, want none", warnings)
	}

	nobody := r.User()
	config := harness.File(t, "config.yaml", harness.Config(`
targets: [{name: c, internal: {kubeconfig: %s}, probes: [{name: apiserver, apiserver: {}}]}]`, r.Kubeconfig(nobody, r.URL)))
	checkSays(t, checkWith("--config", config, "--verbose"), 0, `note: .*grant .*list endpointslices`)
	if refused := r.Audit(nobody, controlplane.Request.Refused); len(refused) > 0 {
		t.Errorf("refused requests: %v", refused)
	}
}

func testFrontProxy(t *testing.T, r *pathsRig) {
	const group = "metrics.example.com"
	r.odd.Kill() // with no tunnel, it would mark every aggregated API unavailable
	var (
		mu     sync.Mutex
		answer = serveAddon
	)
	answerWith := func(code int, text string) {
		mu.Lock()
		defer mu.Unlock()
		answer = func(w http.ResponseWriter, _ *http.Request) { http.Error(w, text, code) }
	}
	backend := r.Server(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		answer(w, request)
	}), "backend."+r.Namespace+".svc")
	harness.Must(t, r.CreateLocalService(t.Context(), r.Namespace, "backend"))
	register := func(priority int) {
		r.Manifest(`
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.%[1]s}
spec: {group: %[1]s, version: v1, groupPriorityMinimum: 1000, versionPriority: %d, caBundle: %s, service: {namespace: %s, name: backend, port: %d}}`,
			group, priority, base64.StdEncoding.EncodeToString(r.CA.PEM), r.Namespace, backend.Port)
	}
	register(1)
	required := discoveryConfig(t, r.admin, group)
	checkUntil(t, "p", wantedProbe{state: "Up"}, "--config", required)

	args := []string{"--kubeconfig", r.admin}
	answerWith(http.StatusUnauthorized, "Unauthorized")
	if f := pathsFinds(t, args, "FrontProxyRejected", group, "front-proxy"); strings.Contains(fmt.Sprint(f), "our credential") {
		t.Errorf("our credential is blamed: %+v", f)
	}
	answerWith(http.StatusForbidden, `forbidden: User "system:anonymous" cannot get path "/apis/`+group+`/v1"`)
	pathsFinds(t, args, "FrontProxyRejected", group)

	// A change makes the apiserver check it at once, and from then on answer 503 in its place.
	register(2)
	pathsFinds(t, args, "FrontProxyRejected", group, "bad status from")
	checkUntil(t, "p", wantedProbe{state: "Black", reason: "FrontProxyRejected", culprits: []string{group}}, "--config", required)
	harness.Must(t, r.Client.Discovery().RESTClient().Delete().AbsPath("/apis/apiregistration.k8s.io/v1/apiservices/v1."+group).Do(t.Context()).Error())
	checkFinds(t, args, 0)
}

func testKubeletClocks(t *testing.T, r *pathsRig) {
	r.Kubelets(controlplane.KubeletOptions{Count: 1, Group: "punctual", Skew: 5 * time.Second})
	r.Kubelets(controlplane.KubeletOptions{Count: 2, Group: "late", Skew: -time.Hour})
	checkSays(t, checkWith("--kubeconfig", r.admin), 0, `warning: the clock of 2 nodes is up to 60m behind the apiserver's.*: late-0, late-1\n`)
}
