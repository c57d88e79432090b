package starter

import "fmt"

func (d *draft) dependents() {
	switch {
	case d.holdsAddOns() || d.holdsControllerManager() || d.restartsControllerManager() || d.restartsScheduler():
		d.add(`

  dependents:  # every hold ends, at its maxHold at the latest`)
		d.staticPodDependents()
		d.addOnDependents()
	case d.keepsNodes():
		d.add(`

  # Nothing was found to hold. docs/guides/recipes.md has dependents to add.`)
	default:
		d.add(`

  # Nothing was found to hold, so this target only reports. docs/guides/recipes.md has dependents to add.`)
	}
}

func (d *draft) staticPodDependents() {
	if d.holdsControllerManager() {
		purpose := "Keeps the pods of nodes that are cut off from being evicted"
		if d.keepsNodes() {
			purpose = "The fallback: it is stopped only if their Leases cannot be renewed"
		}
		d.add(`
  # %s. Run this config on every control-plane host.
  - name: controller-manager
    staticPod: %q
    dependsOn: [kubelets]
    scaleDown: {maxHold: 2h}
    scaleUp: {}`, purpose, d.Host.ControllerManager)
	}
	if d.restartsControllerManager() {
		d.add(`
  - name: wedged-controller-manager
    staticPod: %q
    dependsOn: [controller-manager]
    restart: {when: Black, cooldown: 10m}`, d.Host.ControllerManager)
	}
	if d.restartsScheduler() {
		d.add(`
  - name: wedged-scheduler
    staticPod: %q
    dependsOn: [scheduler]
    restart: {when: Black, cooldown: 10m}`, d.Host.Scheduler)
	}
}

func (d *draft) addOnDependents() {
	probe := "kubelets"
	if d.hasProbeForAddOns() {
		probe = "nodes"
	}
	if d.Autoscaler {
		d.add(`
  # Keeps the cluster autoscaler from removing nodes. An annotation works wherever it runs.
  - name: cluster-autoscaler
    annotation: {object: {apiVersion: v1, kind: Node, all: true}, key: cluster-autoscaler.kubernetes.io/scale-down-disabled, value: "true"}
    dependsOn: [%s]
    scaleDown: {maxHold: 2h}
    scaleUp: {}`, probe)
	}
	if d.Karpenter {
		d.add(`
  # Keeps Karpenter from consolidating nodes, which it does to Ready ones too.
  - name: karpenter-disruption
    annotation: {object: {apiVersion: v1, kind: Node, all: true}, key: karpenter.sh/do-not-disrupt, value: "true"}
    dependsOn: [%s]
    scaleDown: {maxHold: 2h}
    scaleUp: {}`, probe)
	}
	for i, cronJob := range d.Deschedulers {
		d.add(`
  - name: %s
    field:
      object: {apiVersion: batch/v1, kind: CronJob, namespace: %q, name: %q}
      path: spec.suspend
      value: true
    dependsOn: [%s]
    scaleDown: {maxHold: 2h}
    scaleUp: {delay: 5m}`, numbered("descheduler", i), cronJob.Namespace, cronJob.Name, probe)
	}
	for i, daemonSet := range d.Kureds {
		d.add(`
  # Takes kured's lock while no node has it, so that it starts no reboot.
  - name: %s
    annotation:
      object: {apiVersion: apps/v1, kind: DaemonSet, namespace: %q, name: %q}
      key: weave.works/kured-node-lock
      value: '{"nodeID":"manual"}'
    dependsOn: [%s]
    scaleDown: {maxHold: 2h}
    scaleUp: {delay: 5m}`, numbered("kured", i), daemonSet.Namespace, daemonSet.Name, probe)
	}
}

// numbered names the dependent of an add-on's install, which most clusters have only one of.
func numbered(name string, index int) string {
	if index == 0 {
		return name
	}
	return fmt.Sprintf("%s-%d", name, index+1)
}
