# In a Cluster API management cluster: while a workload cluster's kubelets are cut off,
# keep its MachineHealthChecks from replacing machines that are fine.
apiVersion: blackwatch.dev/v1
kind: Config
leaderElection: {namespace: blackwatch, name: blackwatch}
targets:
- name: clusters
  discover:
    secrets: {name: "{cluster}-kubeconfig", selector: cluster.x-k8s.io/cluster-name}
    # namespaces: [tenant-a, tenant-b]  # with a list, Roles in those namespaces are enough
  internal:
    secret: {name: "{cluster}-kubeconfig", key: value}
  interval: 30s
  probes:
  - {name: apiserver, apiserver: {}}
  - {name: kubelets, nodeLeases: {gracePeriod: 50s}}
  dependents:
  - name: remediation
    annotation:
      key: cluster.x-k8s.io/paused
      object:
        apiVersion: cluster.x-k8s.io/v1beta2
        kind: MachineHealthCheck
        selector: "cluster.x-k8s.io/cluster-name={cluster}"
    optional: true
    dependsOn: [kubelets]
    scaleDown: {maxHold: 1h}
    scaleUp: {delay: 30s}
