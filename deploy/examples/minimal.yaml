# The least that is useful: watch one cluster, and change nothing in it.
apiVersion: blackwatch.dev/v1
kind: Config
targets:
- name: prod
  internal: {kubeconfig: kubeconfig}  # beside this file
  probes:
  - {name: apiserver, apiserver: {}}
  - {name: discovery, discovery: {}}
  - {name: kubelets, nodeLeases: {}}
  - {name: controller-manager, controllerLease: {name: kube-controller-manager}}
