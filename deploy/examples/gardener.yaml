# In a Gardener seed: the work of the prober and of the weeder, in one Deployment.
apiVersion: blackwatch.dev/v1
kind: Config
leaderElection: {namespace: garden, name: blackwatch}
targets:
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
    scaleDown: {level: 1, racesGracePeriod: true, maxHold: never}
    scaleUp: {level: 0}
  - workload: {kind: Deployment, name: machine-controller-manager}
    dependsOn: [kubelets]
    scaleDown: {level: 0, maxHold: never}
    scaleUp: {level: 1, delay: 30s}   # by then the controller-manager has seen the nodes again
  - workload: {kind: Deployment, name: cluster-autoscaler}
    optional: true
    dependsOn: [kubelets]
    scaleDown: {level: 0, maxHold: never}
    scaleUp: {level: 2}

- name: services
  discover: {services: [etcd-main-client, kube-apiserver]}
  probes:
  - {name: etcd-main-client, endpoints: {service: etcd-main-client}}
  - {name: kube-apiserver, endpoints: {service: kube-apiserver}}
  dependents:
  - name: etcd-main-client-clients
    pods:
      selectors:
      - matchLabels: {gardener.cloud/role: controlplane, role: apiserver}
    dependsOn: [etcd-main-client]
    restart: {when: Recovered}
  - name: kube-apiserver-clients
    pods:
      selectors:
      - matchLabels: {gardener.cloud/role: controlplane}
        matchExpressions:
        - {key: role, operator: NotIn, values: [main, apiserver]}
    dependsOn: [kube-apiserver]
    restart: {when: Recovered}
