package starter

func (d *draft) clusterAPITarget() {
	version := ""
	if d.HealthChecks == "cluster.x-k8s.io/v1beta1" {
		version = "version: v1beta1"
	}
	d.add(`

# Cluster API: keeps nodes that are only cut off Ready, and each cluster's health checks from replacing their machines.
- name: clusters
  discover: {clusterAPI: {%s}}
  internal:
    secret: {name: "{cluster}-kubeconfig", key: value}
  probes:
  - {name: endpoint, apiserver: {}}
  - {name: kubelets, nodeLeases: {gracePeriod: 40s, askNodes: proxy}}  # in time on every version; the default is 50s since 1.32
  - name: pools  # Black for one lost zone or MachineDeployment too
    nodeLeases:
      gracePeriod: 40s
      groupBy: topology.kubernetes.io/zone,cluster.x-k8s.io/owner-name
      waitForReady: 15m
  nodeKeepAlive: {probe: kubelets, maxDuration: 1h}
  dependents:
  - name: remediation
    annotation:
      key: cluster.x-k8s.io/paused
      object: {apiVersion: %q, kind: MachineHealthCheck, selector: "cluster.x-k8s.io/cluster-name={cluster}"}
    optional: true
    dependsOn: [endpoint, pools]
    scaleDown: {maxHold: 1h}
    scaleUp: {delay: 30s}`, version, d.HealthChecks)
}

func (d *draft) gardenerTarget() {
	d.add(`

# Gardener: the work of dependency-watchdog's prober, so run only one of the two. The shoots' Secrets lead to addresses inside the seed.
- name: shoots
  discover: {gardener: {}}
  internal:
    secret: {name: shoot-access-dependency-watchdog-probe}
  interval: 30s
  timeout: 30s
  initialDelay: 30s
  probes:
  - {name: kubelets, nodeLeases: {}}  # a shoot's own grace period replaces the default
  dependents:
  - workload: {kind: Deployment, name: kube-controller-manager}
    dependsOn: [kubelets]
    scaleDown: {level: 1, maxHold: 2h}
    scaleUp: {level: 0}
  - workload: {kind: Deployment, name: machine-controller-manager}
    dependsOn: [kubelets]
    scaleDown: {level: 0, maxHold: 2h}
    scaleUp: {level: 1, delay: 30s}
  - workload: {kind: Deployment, name: cluster-autoscaler}
    optional: true
    dependsOn: [kubelets]
    scaleDown: {level: 0, maxHold: 2h}
    scaleUp: {level: 2}`)
}
