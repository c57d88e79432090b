package e2e

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/blackwatch-dev/blackwatch/test/controlplane"
	"github.com/blackwatch-dev/blackwatch/test/harness"
)

// coreConnected needs a working, authenticated connection for both probes and for a hold.
const coreConnected = `
targets:
- name: prod
  internal: {$CONNECTION}
  interval: 500ms
  initialDelay: 0s
  probes:
  - {name: apiserver, apiserver: {via: internal}}
` + coreDatabaseProbe

func (r *coreRig) writeKubeconfig(kubeconfig *clientcmdapi.Config) string {
	r.t.Helper()
	path := filepath.Join(r.t.TempDir(), "kubeconfig")
	harness.Must(r.t, clientcmd.WriteToFile(*kubeconfig, path))
	return path
}

func TestConnections(t *testing.T) {
	t.Parallel()
	const entry = controlplane.KubeconfigName
	// Each case spoils the plain way, so that only its own can work.
	for name, connection := range map[string]func(*coreRig, *clientcmdapi.Config) (moreKeys string){
		"context": func(_ *coreRig, kubeconfig *clientcmdapi.Config) string {
			kubeconfig.AuthInfos["stranger"] = &clientcmdapi.AuthInfo{Token: "worthless"}
			kubeconfig.Contexts["stranger"] = &clientcmdapi.Context{Cluster: entry, AuthInfo: "stranger"}
			kubeconfig.CurrentContext = "stranger"
			return ", context: " + entry
		},
		"server": func(r *coreRig, kubeconfig *clientcmdapi.Config) string {
			kubeconfig.Clusters[entry].Server = "https://" + harness.FreeAddress(r.t)
			return fmt.Sprintf(", server: %q", r.URL)
		},
		"serverName": func(r *coreRig, kubeconfig *clientcmdapi.Config) string {
			front := r.Interceptor(corePassOn)
			front.SetCertificate(r.CA.Issue(controlplane.CertificateRequest{Hosts: []string{"kubernetes"}}))
			kubeconfig.Clusters[entry].Server = front.URL
			return ", serverName: kubernetes"
		},
		"proxy-url": func(r *coreRig, kubeconfig *clientcmdapi.Config) string {
			kubeconfig.Clusters[entry].Server = "https://" + harness.FreeAddress(r.t)
			kubeconfig.Clusters[entry].ProxyURL = coreTunnelTo(r.t, r.Address)
			return ""
		},
		"exec plugin": func(r *coreRig, kubeconfig *clientcmdapi.Config) string {
			credential := fmt.Sprintf(`{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","status":{"token":%q}}`, r.user.Token)
			kubeconfig.AuthInfos[entry] = &clientcmdapi.AuthInfo{Exec: &clientcmdapi.ExecConfig{
				APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmdapi.NeverExecInteractiveMode,
				Command: "cat", Args: []string{harness.File(r.t, "credential.json", credential)},
			}}
			return ""
		},
		"client certificate": func(r *coreRig, kubeconfig *clientcmdapi.Config) string {
			certificate := r.CA.Issue(controlplane.CertificateRequest{User: r.user.Name})
			kubeconfig.AuthInfos[entry] = &clientcmdapi.AuthInfo{ClientCertificateData: certificate.CertPEM, ClientKeyData: certificate.KeyPEM}
			return ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			r.Endpoints("database", 1, 0)
			kubeconfig := r.user.KubeconfigObject(r.URL)
			moreKeys := connection(r, kubeconfig)
			r.vars["CONNECTION"] = "kubeconfig: " + r.writeKubeconfig(kubeconfig) + moreKeys
			r.start(coreConnected + coreHeld("database", "web"))
			r.Endpoints("database", 0, 1)
			r.WaitReplicas("web", 0)
		})
	}
}

func corePassOn(w http.ResponseWriter, request *http.Request, apiserver http.Handler) {
	apiserver.ServeHTTP(w, request)
}

// coreTunnelTo starts an HTTP proxy that connects every client to one address, and returns its URL.
func coreTunnelTo(t *testing.T, address string) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		backend, err := net.Dial("tcp", address)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer backend.Close()
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer client.Close()
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(client, backend) }()
		_, _ = io.Copy(backend, client)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}

func TestRotatedCredentialsArePickedUp(t *testing.T) {
	t.Parallel()
	for _, rotated := range []string{"kubeconfig", "token file"} {
		t.Run(rotated, func(t *testing.T) {
			r := coreParallel(t)
			r.Deployment("web", 3)
			r.Endpoints("database", 1, 0)
			kubeconfig, tokenFile := r.user.KubeconfigObject(r.URL), harness.File(t, "token", r.user.Token)
			if rotated == "token file" {
				kubeconfig.AuthInfos[controlplane.KubeconfigName] = &clientcmdapi.AuthInfo{TokenFile: tokenFile}
			}
			path := r.writeKubeconfig(kubeconfig)
			r.vars["CONNECTION"] = "kubeconfig: " + path
			d := r.start(coreConnected + coreHeld("database", "web"))

			successor, err := r.user.Rotate(t.Context())
			harness.Must(t, err)
			harness.Must(t, r.user.Revoke(t.Context()))
			d.WaitProbe("prod", "apiserver", "Unknown")
			if rotated == "token file" {
				harness.ReplaceFile(t, tokenFile, successor.Token)
			} else {
				harness.ReplaceFile(t, path, string(successor.Kubeconfig(r.URL)))
			}
			coreWaitAllUp(d)
			r.Endpoints("database", 0, 1)
			r.WaitReplicas("web", 0)
		})
	}
}

func TestPathsAreRelativeToTheConfigFile(t *testing.T) {
	r := coreParallel(t)
	r.Endpoints("database", 1, 0)
	r.vars["CONNECTION"] = "kubeconfig: credentials/kubeconfig"
	path := harness.File(t, "blackwatch.yaml", r.config(coreConnected))
	credentials := filepath.Join(filepath.Dir(path), "credentials")
	harness.Must(t, os.Mkdir(credentials, 0o700))
	harness.ReplaceFile(t, filepath.Join(credentials, "kubeconfig"), string(r.user.Kubeconfig(r.URL)))
	coreWaitAllUp(harness.StartFile(t, path))
}

func TestUntrustedExternalCertificateIsBlackAndNamed(t *testing.T) {
	r := coreParallel(t)
	front := r.Interceptor(corePassOn)
	r.vars["EXTERNAL"] = r.Kubeconfig(r.user, front.URL)
	d := r.start(coreTarget)
	front.SetCertificate(controlplane.NewCA(time.Time{}).Issue(controlplane.CertificateRequest{Hosts: []string{"127.0.0.1"}}))
	probe := d.WaitProbe("prod", "load-balancer", "Black")
	coreWantText(t, "reason and message", probe.Reason+" "+probe.Message, "TLS", "certificate")
}

func TestDependentsLiveInTheManagementCluster(t *testing.T) {
	t.Parallel()
	management, r := harness.Shared(t), newCoreRig(t, harness.Private(t))
	management.Deployment("hosted", 3)
	management.Endpoints("database", 1, 0)
	r.Deployment("guest", 2)
	r.vars["MANAGEMENT"] = management.Kubeconfig(management.User(controlplane.Everything()), management.URL)
	r.vars["HOSTNS"] = management.Namespace
	d := r.start("management: {kubeconfig: $MANAGEMENT}" + coreTarget + `
  - {name: database, endpoints: {namespace: $HOSTNS, service: database}}
  dependents:
  - {workload: {kind: Deployment, namespace: $HOSTNS, name: hosted}, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}
  - {workload: {kind: Deployment, namespace: $NS, name: guest}, in: target, dependsOn: [load-balancer], scaleDown: {}, scaleUp: {}}`)

	r.blackOut(d)
	management.WaitReplicas("hosted", 0)
	r.WaitReplicas("guest", 0)
	r.restore(d)
	management.WaitReplicas("hosted", 3)
	r.WaitReplicas("guest", 2)
}
