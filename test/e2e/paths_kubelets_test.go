package e2e

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// A logServer is the port of some kubelets. Each has one pod in kube-system.
type logServer struct {
	*controlplane.Kubelets
	server    *httptest.Server
	behaviour atomic.Pointer[logBehaviour]
	asked     atomic.Int64
}

type logBehaviour struct {
	// certificate is nil while its request waits.
	certificate *tls.Certificate
	clientAuth  tls.ClientAuthType
	// code is zero for a kubelet that hangs.
	code int
	body string
}

func (r *pathsRig) kubeletCertificate(notAfter time.Time) *tls.Certificate {
	return new(r.kubeletCA.Issue(controlplane.CertificateRequest{Hosts: []string{"127.0.0.1"}, NotAfter: notAfter}).TLS)
}

func newLogServer(t *testing.T, r *pathsRig, group string, count int, behaviour logBehaviour) *logServer {
	s := &logServer{}
	s.behaviour.Store(&behaviour)
	s.server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		s.asked.Add(1)
		if now := s.behaviour.Load(); now.code != 0 {
			http.Error(w, now.body, now.code)
			return
		}
		<-request.Context().Done()
	}))
	s.server.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.server.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		now := s.behaviour.Load()
		if now.certificate == nil {
			return nil, errors.New("no serving certificate")
		}
		return &tls.Config{Certificates: []tls.Certificate{*now.certificate}, ClientAuth: now.clientAuth, SessionTicketsDisabled: true}, nil
	}}
	s.server.StartTLS()
	t.Cleanup(s.stop)

	s.Kubelets = r.Kubelets(controlplane.KubeletOptions{Count: count, Group: group, Period: time.Second, Customize: func(_ int, node *corev1.Node) {
		node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "127.0.0.1"}}
		node.Status.DaemonEndpoints.KubeletEndpoint.Port = int32(s.server.Listener.Addr().(*net.TCPAddr).Port)
	}})
	_, err := r.ServiceAccount(t.Context(), "kube-system", "proxy")
	harness.Must(t, err)
	for _, node := range s.Names {
		r.Manifest(`
apiVersion: v1
kind: Pod
metadata: {name: proxy-%[1]s, namespace: kube-system}
spec: {nodeName: %[1]s, serviceAccountName: proxy, containers: [{name: main, image: none}]}`, node)
		_, err := r.SetPodState(t.Context(), "kube-system", "proxy-"+node, controlplane.PodRunning)
		harness.Must(t, err)
	}
	return s
}

func (s *logServer) set(behaviour logBehaviour) {
	s.behaviour.Store(&behaviour)
	s.server.CloseClientConnections()
}

// remove deletes the nodes, and the pods on them.
func (s *logServer) remove(t *testing.T, r *pathsRig) {
	harness.Must(t, s.Remove(t.Context()))
	for _, node := range s.Names {
		harness.Must(t, r.Client.CoreV1().Pods("kube-system").Delete(t.Context(), "proxy-"+node, *metav1.NewDeleteOptions(0)))
	}
}

func (s *logServer) stop() {
	s.server.CloseClientConnections()
	s.server.Close()
}

func requestServingCertificate(t *testing.T, r *pathsRig, node string) {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	harness.Must(t, err)
	user := "system:node:" + node
	request, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: pkix.Name{CommonName: user}}, key)
	harness.Must(t, err)
	config := r.Admin.RESTConfig()
	config.Impersonate = rest.ImpersonationConfig{UserName: user, Groups: []string{"system:nodes", "system:masters"}}
	_, err = kubernetes.NewForConfigOrDie(config).CertificatesV1().CertificateSigningRequests().Create(t.Context(), &certificatesv1.CertificateSigningRequest{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "csr-"},
		Spec: certificatesv1.CertificateSigningRequestSpec{
			Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: request}),
			SignerName: certificatesv1.KubeletServingSignerName,
			Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageServerAuth},
		},
	}, metav1.CreateOptions{})
	harness.Must(t, err)
}

func testToKubelets(t *testing.T, r *pathsRig) {
	well := logBehaviour{certificate: r.kubeletCertificate(time.Time{}), code: http.StatusOK}
	args := []string{"--kubeconfig", r.admin}
	old := newLogServer(t, r, "old", 2, well)
	// The pods of finished Jobs come first in a list, and are more than a page.
	pods := r.Client.CoreV1().Pods("kube-system")
	for range 60 {
		job, err := pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{GenerateName: "backup-", Labels: map[string]string{"app": "backup"}},
			Spec:       corev1.PodSpec{NodeName: "old-0", ServiceAccountName: "proxy", Containers: []corev1.Container{{Name: "main", Image: "none"}}},
		}, metav1.CreateOptions{})
		harness.Must(t, err)
		job.Status.Phase, job.Status.Conditions = corev1.PodSucceeded, []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionFalse}}
		_, err = pods.UpdateStatus(t.Context(), job, metav1.UpdateOptions{})
		harness.Must(t, err)
	}
	checkUntil(t, "kubelet-api", wantedProbe{state: "Up", says: []string{"2 kubelets"}}, args...)
	harness.Must(t, pods.DeleteCollection(t.Context(), *metav1.NewDeleteOptions(0), metav1.ListOptions{LabelSelector: "app=backup"}))

	requestServingCertificate(t, r, "new-0")
	joining := newLogServer(t, r, "new", 1, logBehaviour{})
	pathsQuiet(t, args...)
	joining.set(logBehaviour{certificate: well.certificate, code: http.StatusUnauthorized})
	if f := pathsFinds(t, args, "KubeletRejectsAPIServer", "client certificate"); !slices.Equal(f.Culprits, joining.Names) {
		t.Errorf("finding = %+v", f)
	}
	// It is drained for an upgrade.
	_, err := r.Client.CoreV1().Nodes().Patch(t.Context(), "new-0", types.MergePatchType, []byte(`{"spec":{"unschedulable":true}}`), metav1.PatchOptions{})
	harness.Must(t, err)
	joining.stop()
	pathsQuiet(t, args...)

	for _, tc := range []struct {
		logBehaviour
		reason, says string
	}{
		{logBehaviour{certificate: r.kubeletCertificate(time.Now().Add(-time.Hour))}, "KubeletServingCertificate", "expired"},
		{logBehaviour{certificate: well.certificate, clientAuth: tls.RequireAnyClientCert}, "KubeletRejectsAPIServer", "certificate required"},
		{logBehaviour{certificate: well.certificate, code: http.StatusForbidden}, "KubeletRejectsAPIServer", "do not authorize"},
		{logBehaviour{certificate: well.certificate, code: http.StatusInternalServerError, body: "Authorization error (user=apiserver)"}, "KubeletRejectsAPIServer", "access reviewed"},
		{logBehaviour{certificate: well.certificate}, "KubeletUnreachable", "no answer in time"},
	} {
		old.set(tc.logBehaviour)
		pathsFinds(t, args, tc.reason, tc.says, "old-0, old-1")
	}
	t.Run("their access reviews meet a dead webhook", func(t *testing.T) {
		c := r.Sub(t)
		policy := c.Webhook()
		c.Register(policy.Validating("reviews.example.com",
			controlplane.WebhookRule("CREATE", "authorization.k8s.io", "subjectaccessreviews"), controlplane.WebhookRule("CREATE", "", "configmaps")))
		policy.Set(controlplane.WebhookRefuse)
		old.set(logBehaviour{certificate: well.certificate, code: http.StatusInternalServerError, body: "Authorization error (user=apiserver)"})
		checkOutlines(t, args, 2, `host/\S+(kubelet-api/KubeletRejectsAPIServer)`)
		// A refusal that needs no review has its own cause.
		old.set(logBehaviour{certificate: well.certificate, code: http.StatusUnauthorized})
		checkOutlines(t, args, 2, `host/[^ ]+ kubelet-api/KubeletRejectsAPIServer`)
	})
	old.set(logBehaviour{certificate: well.certificate, code: http.StatusNotFound}) // the pod has just gone
	pathsQuiet(t, args...)
	pathsFinds(t, []string{"--kubeconfig", r.Kubeconfig(r.Admin, r.odd.URL)}, "TunnelUnavailable", "no-konnectivity")

	many := newLogServer(t, r, "many", 20, well)
	pathsQuiet(t, args...)
	if asked := many.asked.Load(); asked == 0 || asked > 8 {
		t.Errorf("%d of 20 kubelets were asked, want some and at most 8", asked)
	}
	many.remove(t, r)

	// The default daemon needs no more than the packaged grants.
	applyShippedRoles(t, r.Cluster)
	d := harness.Start(t, harness.Config(`
targets: [{name: c, internal: {kubeconfig: %s}, interval: 1s, probes: [{name: p, tunnel: {request: logs}}]}]`, shippedIdentity(t, r.Cluster)))
	d.WaitProbe("c", "p", "Up")
	old.stop()
	if got := d.WaitProbe("c", "p", "Degraded"); got.Reason != "KubeletUnreachable" {
		t.Errorf("probe = %+v", got)
	}
	// Kubelets that have died are for other probes to name.
	old.CutOff()
	d.WaitProbe("c", "p", "Unknown")
	old.remove(t, r)
	joining.remove(t, r)
}

func testServingRequests(t *testing.T, r *pathsRig) {
	args := []string{"--kubeconfig", r.admin}
	waiting := newLogServer(t, r, "waiting", 1, logBehaviour{})
	if f := pathsFinds(t, args, "KubeletServingCertificate", "serving certificate requests are pending", "waiting-0", "internal error"); !strings.Contains(f.Look, "get csr") {
		t.Errorf("finding = %+v", f)
	}

	// With no grant for logs, the request shows it once it is a minute old.
	reader := harness.File(t, "config.yaml", harness.Config(`
targets: [{name: c, internal: {kubeconfig: %s}, probes: [{name: p, tunnel: {request: logs}}]}]`, r.Kubeconfig(r.User(controlplane.Allow("",
		controlplane.Rule("list", "", "nodes"), controlplane.Rule("list", certificatesv1.GroupName, "certificatesigningrequests"))), r.URL)))
	pathsFinds(t, []string{"--config", reader}, "KubeletServingCertificate", "pending", "waiting-0")

	waiting.set(logBehaviour{certificate: r.kubeletCertificate(time.Time{}), code: http.StatusOK})
	if warnings := pathsQuiet(t, args...); !strings.Contains(warnings, "when the old one expires: waiting-0") {
		t.Errorf("warnings = %q, want one of the renewal", warnings)
	}
	harness.Must(t, r.Client.CertificatesV1().CertificateSigningRequests().DeleteCollection(t.Context(), metav1.DeleteOptions{}, metav1.ListOptions{}))
	checkUntil(t, "p", wantedProbe{state: "Unknown", reason: "NotPermitted", says: []string{"pods/log in kube-system"}}, "--config", reader)
	waiting.remove(t, r)
}
