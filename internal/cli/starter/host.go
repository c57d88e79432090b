package starter

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/model/podspec"
)

// KubeadmDir is where kubeadm keeps a host's manifests and certificates.
const KubeadmDir = "/etc/kubernetes"

// Host is a kubeadm control-plane host.
type Host struct {
	// Server is the URL of its own apiserver. LoadBalancer is set if the kubeconfig leads elsewhere.
	Server       string
	LoadBalancer bool
	// These are the paths of its manifests. It may have no Scheduler.
	ControllerManager, Scheduler string

	controllerManager corev1.Pod
}

// findHost returns nil unless this machine runs the control plane of the cluster that conn leads to.
func findHost(conn *kube.Connection, dir string) (*Host, error) {
	cluster, err := conn.Current()
	if err == nil {
		err = rest.LoadTLSFiles(cluster)
	}
	if err != nil {
		return nil, err
	}
	// An administrator's kubeconfig on a host may well be for another cluster.
	ca, _ := os.ReadFile(filepath.Join(dir, "pki", "ca.crt"))
	if ca = bytes.TrimSpace(ca); len(ca) == 0 || !bytes.Contains(cluster.CAData, ca) {
		return nil, nil
	}

	manifest := func(name string) string { return filepath.Join(dir, "manifests", name+".yaml") }
	h, apiServer := &Host{ControllerManager: manifest(controllerManager)}, corev1.Pod{}
	for path, pod := range map[string]*corev1.Pod{h.ControllerManager: &h.controllerManager, manifest("kube-apiserver"): &apiServer} {
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			if parked, _ := filepath.Glob(filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".blackwatch-*")); len(parked) > 0 {
				return nil, fmt.Errorf("%s is held or being restarted: run this again once it is back", path)
			}
			return nil, nil // a worker
		} else if err == nil {
			err = yaml.Unmarshal(text, pod)
		}
		if err != nil {
			return nil, fmt.Errorf("read this host's static pod %s, which takes root: %w", path, err)
		}
	}
	if _, err := os.Stat(manifest(scheduler)); err == nil {
		h.Scheduler = manifest(scheduler)
	}

	port, own := cmp.Or(flag(apiServer, "secure-port"), "6443"), "127.0.0.1"
	if bound, err := netip.ParseAddr(flag(apiServer, "bind-address")); err == nil && !bound.IsUnspecified() {
		own = bound.String()
	}
	h.Server = "https://" + net.JoinHostPort(own, port)
	h.LoadBalancer = cluster.Host != h.Server && cluster.Host != "https://"+net.JoinHostPort(flag(apiServer, "advertise-address"), port)
	return h, nil
}

func flag(pod corev1.Pod, name string) string { return podspec.Flag(name, pod.Spec.Containers...) }
