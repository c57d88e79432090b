package starter

import (
	"fmt"
	"strings"

	"github.com/blackwatch-dev/blackwatch/internal/observe/controlhost"
	"github.com/blackwatch-dev/blackwatch/internal/observe/graceperiod"
)

// Host is a control-plane host.
type Host struct {
	// Server is the URL of its own apiserver, and ServerName the name to verify there, if that needs one.
	Server, ServerName string
	// LoadBalancer is set if the kubeconfig leads elsewhere.
	LoadBalancer bool
	// These are the paths of the manifests that can be parked. Either may be empty.
	ControllerManager, Scheduler string
}

// host finds what this machine runs of the cluster's control plane.
func (l *look) host(root string) error {
	cluster, err := l.conn.Current()
	if err != nil {
		return err
	}
	found, err := controlhost.Find(controlhost.Search{Root: root}, cluster)
	if found == nil {
		return err
	}
	for _, name := range []string{controlhost.APIServer, controllerManager, scheduler} {
		if pod := found.Pod(name); pod.Invalid {
			return fmt.Errorf("this host's static pod %s is no valid pod", pod.Path)
		}
	}
	l.Host = &Host{ControllerManager: l.parkable(found.Pod(controllerManager)), Scheduler: l.parkable(found.Pod(scheduler))}
	if found.IsK3s() || found.Pod(controlhost.APIServer).Path != "" {
		l.Host.Server, l.Host.ServerName, l.Host.LoadBalancer = found.Server(), found.ServerName, !found.IsServer(cluster.Host)
	}
	if pod := found.Pod(controllerManager); pod.Path != "" {
		l.controllerManagers = append(l.controllerManagers, graceperiod.OfPod(&pod.Pod))
	}
	l.k3s = found.IsK3s()
	return nil
}

// parkable returns the path of a pod's manifest, unless parking that would not stop the pod.
func (l *look) parkable(pod controlhost.StaticPod) string {
	if len(pod.Copies) == 0 {
		return pod.Path
	}
	l.LeftOutOnHost = append(l.LeftOutOnHost, fmt.Sprintf("%s is neither held nor restarted, since the kubelet would go on running it from %q. "+
		"Move that out of the directory, and run this again", pod.Name, strings.Join(pod.Copies, ", ")))
	return ""
}

// limits says what cannot be done to the control plane's own controllers from here.
func (l *look) limits(hostRoot string) {
	switch {
	case l.k3s:
		l.LeftOutOnHost = append(l.LeftOutOnHost, "k3s runs kube-controller-manager and kube-scheduler in one process with the apiserver, so neither can be held or restarted")
	case l.Host == nil && l.hasStaticPods:
		l.LeftOutOnHost = append(l.LeftOutOnHost, fmt.Sprintf("No static pod is held or restarted, since this machine has none of this cluster's in %s or %s. "+
			"For that, run this on a control-plane host", controlhost.KubeadmManifests, controlhost.Search{Root: hostRoot}.RKE2Manifests()))
	}
}
