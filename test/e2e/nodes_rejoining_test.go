package e2e

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// nodesBootstrapToken is shared by all the nodes, as after `kubeadm join`.
var nodesBootstrapToken = rest.ImpersonationConfig{UserName: "system:bootstrap:abcdef", Groups: []string{"system:bootstrappers"}}

func nodesIdentity(name string) rest.ImpersonationConfig {
	return rest.ImpersonationConfig{UserName: "system:node:" + name, Groups: []string{"system:nodes"}}
}

// requestCertificates files a signing request in the name of each node.
func (r nodesRig) requestCertificates(requester rest.ImpersonationConfig, names ...string) {
	r.t.Helper()
	config := r.user.RESTConfig()
	config.Impersonate = requester
	config.Impersonate.Groups = append([]string{"system:masters"}, requester.Groups...) // spares each a binding
	requests := kubernetes.NewForConfigOrDie(config).CertificatesV1().CertificateSigningRequests()
	_, key, err := ed25519.GenerateKey(nil)
	harness.Must(r.t, err)
	for _, name := range names {
		der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: "system:node:" + name, Organization: []string{"system:nodes"}}}, key)
		harness.Must(r.t, err)
		filed, err := requests.Create(r.t.Context(), &certificatesv1.CertificateSigningRequest{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "csr-"},
			Spec: certificatesv1.CertificateSigningRequestSpec{
				Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
				SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
				Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
			},
		}, metav1.CreateOptions{})
		harness.Must(r.t, err)
		r.t.Cleanup(func() {
			_ = r.Client.CertificatesV1().CertificateSigningRequests().Delete(context.Background(), filed.Name, metav1.DeleteOptions{})
		})
	}
}

func TestOnlyANodesOwnSigningRequestEndsAHold(t *testing.T) {
	r := newNodesRig(coreParallel(t), nil)
	d := r.start(strings.Replace(nodesConfig(), "  interval:", "  conditionThresholds: {EveryNodeReady: 1s}\n  interval:", 1))
	r.CutOff()
	harness.Eventually(t, r.scaled("web 3->0"))

	r.requestCertificates(rest.ImpersonationConfig{UserName: "mallory"}, r.Names...)
	r.requestCertificates(nodesIdentity(r.Names[0]), r.Names...)
	harness.Consistently(t, 2*coreKubeletsThreshold, r.scaled("web 3->0"))

	for _, name := range r.Names {
		r.requestCertificates(nodesIdentity(name), name)
	}
	nodesSay(d, "Degraded", "NodesRejoining")
	harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
	harness.Consistently(t, time.Second, func() error {
		if condition := d.Status().Target("prod").Condition("EveryNodeReady"); condition.Status == "True" {
			return fmt.Errorf("no node renews its Lease, but EveryNodeReady is %+v", condition)
		}
		return nil
	})
}

func TestADiscoveredTargetIsNotHeldForKubeletsThatRejoin(t *testing.T) {
	r := newNodesRig(coreParallel(t), nil)
	fleetSecret(r.Cluster, "one-kubeconfig", "app: tenant", map[string][]byte{"value": r.user.Kubeconfig(r.URL)})
	d := harness.Start(t, r.config(`
management: {kubeconfig: $INTERNAL}
targets:
- name: fleet
  discover: {secrets: {name: "{cluster}-kubeconfig", selector: app=tenant}, namespaces: [$NS]}
  internal: {secret: {name: "{cluster}-kubeconfig", key: value}}
  initialDelay: 0s
  probes:
  - {name: kubelets, nodeLeases: {gracePeriod: 30s, nodeSelector: "$NODES"}}
  dependents:
  - {workload: {kind: Deployment, name: web}, dependsOn: [kubelets], scaleDown: {}, scaleUp: {}}
`))
	d.WaitProbe("fleet/one", "kubelets", "Up")
	r.CutOff()
	r.requestCertificates(nodesBootstrapToken, r.Names...)
	d.WaitStatus(func(s harness.Status) error {
		return fleetMentions("reason", []string{s.Target("fleet/one").Probe("kubelets").Reason}, "NodesRejoining")
	})
	harness.Consistently(t, coreQuiet, r.scaled())
}

func TestATaintThatKarpenterAddsDuringAHoldOutlastsARestart(t *testing.T) {
	r := newNodesRig(coreParallel(t), nil)
	d := r.start(nodesConfig())
	r.CutOff()
	harness.Eventually(t, r.scaled("web 3->0"))
	r.patch(r.Names, `{"spec":{"taints":[{"key":"karpenter.sh/disrupted","effect":"NoSchedule"}]}}`)
	d.Restart()
	nodesSay(d, "Black", "of 10 nodes")
	harness.Must(t, r.scaled("web 3->0")())
}

func TestAShortGracePeriodDoesNotKeepHealthyNodesWaiting(t *testing.T) {
	r := coreParallel(t)
	r.Deployment("web", 3)
	kubelets := r.Kubelets(controlplane.KubeletOptions{Count: 10, Period: 10 * time.Second})
	r.vars["NODES"] = kubelets.Selector
	kubelets.CutOff()
	harness.Start(t, r.config(strings.Replace(nodesConfig("waitForReady: 10m"), "gracePeriod: 8s", "gracePeriod: 20s", 1)))
	harness.Eventually(t, r.scaled("web 3->0"))
	kubelets.Reconnect()
	harness.Eventually(t, r.scaled("web 3->0", "web 0->3"))
}
