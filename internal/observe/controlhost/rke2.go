package controlhost

import (
	"cmp"
	"os"
	"path/filepath"

	"sigs.k8s.io/yaml"
)

const (
	rke2Config  = "/etc/rancher/rke2/config.yaml"
	rke2DataDir = "/var/lib/rancher/rke2"
)

// RKE2Manifests returns where RKE2 keeps static pods, as a path on the host.
func (s Search) RKE2Manifests() string { return s.rke2Layout().manifests }

// rke2Layout follows the data-dir of RKE2's config files. Its drop-ins are read in order, and the last value counts.
func (s Search) rke2Layout() layout {
	dataDir := rke2DataDir
	dropIns, _ := filepath.Glob(s.Path(rke2Config + ".d/*.yaml"))
	for _, file := range append([]string{s.Path(rke2Config)}, dropIns...) {
		var settings struct {
			DataDir string `json:"data-dir"`
		}
		if text, err := os.ReadFile(file); err == nil && yaml.Unmarshal(text, &settings) == nil {
			dataDir = cmp.Or(settings.DataDir, dataDir)
		}
	}
	return layout{filepath.Join(dataDir, "agent/pod-manifests"), []string{filepath.Join(dataDir, "server/tls/server-ca.crt")}}
}
