package starter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A draft is a config that is being written. Each piece begins with its line break, so that it is indented here as it is there.
type draft struct {
	Facts
	text strings.Builder
}

func (d *draft) add(format string, args ...any) { fmt.Fprintf(&d.text, format, args...) }

func configYAML(f Facts) string {
	d := &draft{Facts: f}
	d.preface()
	d.daemonSettings()
	d.clusterTarget()
	if d.HealthChecks != "" {
		d.clusterAPITarget()
	}
	if d.Gardener {
		d.gardenerTarget()
	}
	return d.text.String() + "\n"
}

func (d *draft) preface() {
	reader := "`blackwatch rbac` and `blackwatch explain`"
	if d.ForChart {
		reader = "Helm"
	}
	d.add("# Written by `blackwatch init` for Kubernetes %s. Read it, and then give it to %s.", d.Version, reader)
	d.add(`
# A probe is Black when what it watches is seen dead. Its dependents are then held: stopped, and put back afterwards.`)
	if len(d.Unseen) > 0 {
		d.add(`
#
# Some things may be missing, since this identity may not:`)
	}
	for _, access := range d.Unseen {
		d.add(`
#   %s`, access)
	}
	for _, why := range slices.Concat(d.LeftOut, d.LeftOutOnHost) {
		d.add(`
#
# %s.`, why)
	}
}

func (d *draft) daemonSettings() {
	d.add(`
apiVersion: blackwatch.dev/v1
kind: Config`)
	if d.manages() {
		d.add(`
management: {%s}`, d.directWay())
	}
	if (d.holdsAddOns() || d.manages()) && !d.ForChart {
		d.add(`
leaderElection: {namespace: %s, name: blackwatch}  # of several instances, one writes to the API`, cmp.Or(d.LeaseNamespace, metav1.NamespaceSystem))
	}
	d.add(`
# notify: [{alertmanager: "https://alertmanager.example.com"}]`)
}

func (d *draft) clusterTarget() {
	d.add(`

targets:
- name: cluster`)
	d.connections()
	d.controlPlaneProbes()
	d.nodeProbes()
	if d.keepsNodes() {
		d.add(`

  # A node whose kubelet is cut off stays Ready, and keeps its pods. One that has died does not.
  nodeKeepAlive: {probe: kubelets, maxDuration: 1h}`)
	}
	d.dependents()
}

func (d *draft) connections() {
	if d.Host != nil && d.Host.Server != "" {
		byName := ""
		if d.Host.ServerName != "" {
			byName = ", by a name that is in its certificate"
		}
		d.add(`
  # This host's own apiserver%s.`, byName)
	}
	d.add(`
  internal: {%s}`, d.directWay())
	if d.hasLoadBalancer() {
		d.add(`
  external: {%s}  # the way in from other machines`, d.way())
	}
}

func (d *draft) controlPlaneProbes() {
	d.add(`

  defaultProbes: {}  # whatever else %s looks at; they only report
  probes:
  - {name: apiserver, apiserver: {}}`, "`blackwatch check`")
	if d.hasLoadBalancer() {
		d.add(`
  - {name: load-balancer, apiserver: {via: external}}`)
	}
	if d.ControllerManager {
		d.add(`
  - {name: controller-manager, controllerLease: {name: kube-controller-manager}}`)
	}
	if d.Scheduler {
		d.add(`
  - {name: scheduler, controllerLease: {name: kube-scheduler}}`)
	}
	if d.renewsBesideControllers() {
		d.add(`
  - {name: renewal, leaseRenewal: {}}`)
	} else if d.LeaseNamespace != "" {
		d.add(`
  - {name: renewal, leaseRenewal: {namespace: %s}}  # kube-system refuses our Leases`, d.LeaseNamespace)
	}
}

func (d *draft) nodeProbes() {
	if d.SeesKubelets {
		d.add(`
  - name: kubelets  # Black when 60%% of them have stopped renewing their Leases`)
		d.nodeLeases()
	}
	if !d.holdsAddOns() {
		return
	}
	if d.hasProbeForAddOns() {
		d.add(`
  - name: nodes  # the same, for controllers that can stay held for longer`)
		d.nodeLeases()
	}
	// The rest belongs to the probe that add-ons depend on, whichever of the two that is.
	if d.Zones > 1 {
		d.add(`
      groupBy: topology.kubernetes.io/zone  # one zone is an outage too`)
	}
	d.add(`
      waitForReady: 10m  # no release until the nodes are Ready again`)
}

func (d *draft) nodeLeases() {
	d.add(`
    nodeLeases:
      gracePeriod: %s  # kube-controller-manager's --node-monitor-grace-period: %s`, d.GracePeriod, d.GraceSource)
	if d.Workers > 0 && d.ControlPlaneNodes > 0 {
		d.add(`
      nodeSelector: "!node-role.kubernetes.io/control-plane"`)
	}
}
