# Fits any kubeadm control-plane host. Give every such host of the cluster the same file.
# Its roles are in /usr/share/blackwatch/rbac.yaml. `blackwatch init` writes a config that also holds your add-ons.
apiVersion: blackwatch.dev/v1
kind: Config
leaderElection: {namespace: kube-system, name: blackwatch}
targets:
- name: cluster
  internal:                                  # this host's own apiserver
    kubeconfig: /etc/blackwatch/kubeconfig
    server: https://127.0.0.1:6443
    serverName: kubernetes                   # kubeadm's certificate does not list 127.0.0.1
  external:                                  # the way that kubelets and people come in
    kubeconfig: /etc/blackwatch/kubeconfig

  defaultProbes: {}                          # whatever else `blackwatch check` looks at; they only report
  probes:
  - {name: apiserver, apiserver: {via: internal}}
  - {name: load-balancer, apiserver: {via: external}}
  - name: kubelets
    nodeLeases:
      gracePeriod: 50s                       # or that of the controller-manager's manifest, if it is shorter
      failureFraction: 0.6
      nodeSelector: "!node-role.kubernetes.io/control-plane"
  - {name: controller-manager, controllerLease: {name: kube-controller-manager, staleAfter: 60s}}
  - {name: scheduler, controllerLease: {name: kube-scheduler, staleAfter: 60s}}
  - {name: renewal, leaseRenewal: {}}

  # A node whose kubelet is cut off stays Ready, and keeps its pods. One that has died does not.
  nodeKeepAlive: {probe: kubelets, maxDuration: 1h}

  dependents:
  # The fallback: it is stopped only if most kubelets are cut off and their Leases cannot be renewed.
  - name: controller-manager
    staticPod: /etc/kubernetes/manifests/kube-controller-manager.yaml
    dependsOn: [kubelets]
    scaleDown: {level: 0, maxHold: 2h}
    scaleUp: {level: 0}
  - name: wedged-controller-manager
    staticPod: /etc/kubernetes/manifests/kube-controller-manager.yaml
    dependsOn: [controller-manager]
    restart: {when: Black, cooldown: 10m}
  - name: wedged-scheduler
    staticPod: /etc/kubernetes/manifests/kube-scheduler.yaml
    dependsOn: [scheduler]
    restart: {when: Black, cooldown: 10m}
