// Package controlhost looks at the control plane that runs on this machine: where its distribution keeps the static
// pods, and which of them still answer. It needs no apiserver, and connects only to this machine's own addresses.
package controlhost

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"

	"github.com/blackwatch-dev/blackwatch/config"
	"github.com/blackwatch-dev/blackwatch/internal/decide/diagnosis"
	"github.com/blackwatch-dev/blackwatch/internal/kube"
	"github.com/blackwatch-dev/blackwatch/internal/observe/running"
)

// The components, by the names of their static pods.
const (
	APIServer         = diagnosis.APIServer
	ControllerManager = config.ControllerManager
	Scheduler         = config.Scheduler
)

// KubeadmManifests is where kubeadm, Kubespray and kops keep static pods.
const KubeadmManifests = "/etc/kubernetes/manifests"

const (
	// k3sKubeconfig is written by a k3s server, with the address that it listens on.
	k3sKubeconfig = "/etc/rancher/k3s/k3s.yaml"
	// apiServerName is in the apiserver's certificate under kubeadm, kops and RKE2. A loopback address need not be.
	apiServerName = "kubernetes"
	defaultPort   = 6443
)

// A layout is where a distribution keeps its static pods, and the cluster's CA in case those cannot be read or name none.
type layout struct {
	manifests   string
	authorities []string
}

var kubeadmLayout = layout{KubeadmManifests, []string{"/etc/kubernetes/pki/ca.crt", "/etc/kubernetes/ssl/ca.crt", "/srv/kubernetes/ca.crt"}}

var loopback = netip.MustParseAddr("127.0.0.1")

// A Search says where to look, beside the usual places.
type Search struct {
	// Root is where the host's files are.
	Root string
	// Dirs may have static pods. They are paths of our own, so Root is not put before them.
	Dirs []string
}

// SearchFor returns the Search that covers the static pods of a target's dependents.
func SearchFor(target config.Target, root string) Search {
	s := Search{Root: root}
	for _, d := range target.Dependents {
		if d.StaticPod != "" && !slices.Contains(s.Dirs, filepath.Dir(d.StaticPod)) {
			s.Dirs = append(s.Dirs, filepath.Dir(d.StaticPod))
		}
	}
	return s
}

// Path returns where we find a file of the host.
func (s Search) Path(onHost string) string { return filepath.Join(s.Root, onHost) }

// A Host is this machine, as a control-plane host of one cluster.
type Host struct {
	// Dir has the Pods' manifests. It is empty under k3s, which is one process.
	Dir  string
	Pods []StaticPod
	// Address is that of its own apiserver, and ServerName the name to verify there, if that needs one.
	Address    netip.AddrPort
	ServerName string

	// kubeletConfig is empty unless Dir is one that a kubelet is known to read.
	kubeletConfig string
}

// Find returns nil unless this machine runs the control plane of a cluster. It goes by the cluster's CA, since an
// administrator's kubeconfig on a host may well be for another.
func Find(search Search, cluster *rest.Config) (*Host, error) {
	cluster = rest.CopyConfig(cluster)
	if err := rest.LoadTLSFiles(cluster); err != nil {
		return nil, err
	}
	for _, usual := range []layout{kubeadmLayout, search.rke2Layout()} {
		h, err := search.staticPodHost(search.Path(usual.manifests), usual.authorities, cluster.CAData)
		if h != nil {
			h.kubeletConfig = search.Path("/var/lib/kubelet/config.yaml")
		}
		if h != nil || err != nil {
			return h, err
		}
	}
	for _, dir := range search.Dirs {
		if h, err := search.staticPodHost(dir, nil, cluster.CAData); h != nil || err != nil {
			return h, err
		}
	}
	return search.k3sHost(cluster.CAData), nil
}

func (s Search) staticPodHost(dir string, authorities []string, clusterCA []byte) (*Host, error) {
	pods, err := readStaticPods(dir)
	h := &Host{Dir: dir, Pods: pods, ServerName: apiServerName}
	authorities = append(slices.Clone(authorities), h.Pod(ControllerManager).Flag("root-ca-file"), h.Pod(APIServer).Flag("client-ca-file"))
	isOfCluster := slices.ContainsFunc(authorities, func(path string) bool {
		bundle, _ := os.ReadFile(s.Path(path))
		return shareACertificate(bundle, clusterCA)
	})
	runsControlPlane := slices.ContainsFunc(pods, func(p StaticPod) bool {
		return p.Name == APIServer || p.Name == ControllerManager || p.Name == Scheduler
	})
	switch {
	case !isOfCluster:
		return nil, nil
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("read this host's static pods, which takes root: %w", err)
	case err != nil:
		return nil, fmt.Errorf("read this host's static pods: %w", err)
	case !runsControlPlane:
		return nil, nil
	}

	address, err := netip.ParseAddr(h.Pod(APIServer).Flag("bind-address"))
	if err != nil || address.IsUnspecified() {
		address = loopback
	}
	port, _ := strconv.ParseUint(h.Pod(APIServer).Flag("secure-port"), 10, 16)
	h.Address = netip.AddrPortFrom(address, cmp.Or(uint16(port), defaultPort))
	return h, nil
}

func (s Search) k3sHost(clusterCA []byte) *Host {
	own, err := kube.FileSource(config.Connection{Kubeconfig: s.Path(k3sKubeconfig)})()
	if err != nil || !shareACertificate(own.CAData, clusterCA) {
		return nil
	}
	// People copy the file to other machines, and edit its address.
	if address, ok := addressOf(own.Host); ok && running.IsOwnAddress(address.Addr()) {
		return &Host{Address: address}
	}
	return nil
}

// shareACertificate compares CA bundles, which have several while the CA is being rotated.
func shareACertificate(a, b []byte) bool {
	ofA, _ := cert.ParseCertsPEM(a)
	ofB, _ := cert.ParseCertsPEM(b)
	for _, one := range ofA {
		for _, other := range ofB {
			if bytes.Equal(one.Raw, other.Raw) {
				return true
			}
		}
	}
	return false
}

// addressOf returns the address in a URL. Of names it knows only localhost.
func addressOf(server string) (_ netip.AddrPort, ok bool) {
	parsed, err := url.Parse(server)
	if err != nil {
		return netip.AddrPort{}, false
	}
	address, addressErr := netip.ParseAddr(parsed.Hostname())
	if parsed.Hostname() == "localhost" {
		address, addressErr = loopback, nil
	}
	port, err := strconv.ParseUint(cmp.Or(parsed.Port(), "443"), 10, 16)
	return netip.AddrPortFrom(address, uint16(port)), addressErr == nil && err == nil
}

// IsK3s reports whether the control plane is one process, and has no static pods.
func (h *Host) IsK3s() bool { return h.Dir == "" }

// Server returns the URL of the host's own apiserver.
func (h *Host) Server() string { return "https://" + h.Address.String() }

// IsServer reports whether a URL leads straight to the host's own apiserver. A virtual IP does not, even while it is here.
func (h *Host) IsServer(server string) bool {
	address, ok := addressOf(server)
	if !ok || address.Port() != h.Address.Port() {
		return false
	}
	overLoopback := address.Addr().IsLoopback() && h.Address.Addr().IsLoopback()
	return overLoopback || address == h.Address || address.Addr().String() == h.Pod(APIServer).Flag("advertise-address")
}

// Pod returns the static pod of a name, or the zero value.
func (h *Host) Pod(name string) StaticPod {
	if i := slices.IndexFunc(h.Pods, func(p StaticPod) bool { return p.Name == name }); i >= 0 {
		return h.Pods[i]
	}
	return StaticPod{}
}
