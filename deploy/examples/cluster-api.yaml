# In a Cluster API management cluster: while a workload cluster's kubelets are cut off,
# keep their nodes Ready, and its MachineHealthChecks from replacing machines that are fine.
apiVersion: blackwatch.dev/v1
kind: Config
leaderElection: {namespace: blackwatch, name: blackwatch}
targets:
- name: clusters
  discover:
    clusterAPI: {}
    # namespaces: [tenant-a, tenant-b]  # with a list, Roles in those namespaces are enough
  internal:
    secret: {name: "{cluster}-kubeconfig", key: value}
  probes:
  # That kubeconfig leads to the endpoint that kubelets use. When it is down they are cut off too, and we cannot see it.
  - {name: endpoint, apiserver: {}}
  # Silent workers are asked whether they live through their own apiserver, so that dead ones are not kept Ready.
  - {name: kubelets, nodeLeases: {gracePeriod: 40s, askNodes: proxy}}
  # A zone or a MachineDeployment that does not answer may still come back, so this one asks nobody.
  - name: pools
    nodeLeases:
      gracePeriod: 40s
      # owner-name is a MachineSet's or a MachinePool's, so in a rollout the old and the new machines are counted apart.
      groupBy: topology.kubernetes.io/zone,cluster.x-k8s.io/owner-name
      waitForReady: 15m  # timeouts run on during a pause, so a node that is not Ready when it ends is replaced at once
  nodeKeepAlive: {probe: kubelets, maxDuration: 1h}
  dependents:
  # cluster.x-k8s.io/skip-remediation is no substitute: Cluster API reads it only from Machines.
  - name: remediation
    annotation:
      key: cluster.x-k8s.io/paused
      object:
        apiVersion: cluster.x-k8s.io/v1beta2
        kind: MachineHealthCheck
        selector: "cluster.x-k8s.io/cluster-name={cluster}"
    optional: true
    dependsOn: [endpoint, pools]
    scaleDown: {maxHold: 1h}
    scaleUp: {delay: 30s}
