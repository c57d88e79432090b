package starter

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
)

func TestAHostIsFoundOnlyForItsOwnCluster(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"pki/ca.crt":                             "ours\n",
		"manifests/kube-apiserver.yaml":          "spec: {containers: [{command: [kube-apiserver, --advertise-address=192.0.2.1, --secure-port, '8443']}]}",
		"manifests/kube-controller-manager.yaml": "spec: {containers: [{command: [sh, -c, 'kcm --node-monitor-grace-period=1m --v=2']}]}",
	} {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	find := func(server, ca string) *Host {
		h, err := findHost(kube.ConnectTo(&rest.Config{Host: server, TLSClientConfig: rest.TLSClientConfig{CAData: []byte(ca)}}), dir)
		if err != nil {
			t.Fatal(err)
		}
		return h
	}
	if h := find("https://lb.test:6443", "theirs"); h != nil {
		t.Errorf("host of another cluster = %+v", h)
	}
	if h := find("https://192.0.2.1:8443", "ours"); h.LoadBalancer {
		t.Error("the host's own address is taken for a load balancer")
	}
	h := find("https://lb.test:6443", "ours")
	if grace := flag(h.controllerManager, "node-monitor-grace-period"); h.Server != "https://127.0.0.1:8443" || !h.LoadBalancer || h.Scheduler != "" || grace != "1m" {
		t.Errorf("host = %+v, grace period = %q", h, grace)
	}

	manifests := filepath.Join(dir, "manifests")
	if err := os.Rename(filepath.Join(manifests, "kube-controller-manager.yaml"), filepath.Join(manifests, ".kube-controller-manager.yaml.blackwatch-held")); err != nil {
		t.Fatal(err)
	}
	if _, err := findHost(kube.ConnectTo(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: []byte("ours")}}), dir); err == nil {
		t.Error("in mid-hold the host is taken for a worker")
	}
}
