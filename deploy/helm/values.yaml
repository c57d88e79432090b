# Blackwatch's config, as in docs/reference/configuration.md. The chart adds apiVersion, kind, `management: {}` and
# leaderElection, and derives the RBAC from it. The default watches this cluster, and keeps nodes
# whose kubelets are cut off Ready. `blackwatch init --chart` writes one that fits your cluster.
# Write {} for a section with no keys. The config goes in a ConfigMap, or in a Secret if it has `notify`, so adding or
# removing that replaces the pods.
config:
  targets:
  - name: cluster
    internal: {}
    defaultProbes: {}  # all that `blackwatch check` looks at; they only report
    probes:
    - {name: kubelets, nodeLeases: {}}
    - {name: renewal, leaseRenewal: {}}
    nodeKeepAlive: {probe: kubelets}

# The namespaces of each `discover` and `zombies` that lists none of its own. A list gets Roles, so those namespaces
# must exist. Empty means all.
namespaces: []

# Report what would be done, and write nothing.
dryRun: false

image:
  # `make image` builds it.
  repository: blackwatch
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2

serviceAccount:
  create: true
  # Default: the release's full name.
  name: ""
  annotations: {}

rbac:
  create: true
  # The webhook configurations that webhookBypass may edit. A config with a bypass needs their names.
  webhookConfigurations: []
  # What a `webhooks` probe may list and send dry runs of; the default one, only of creations.
  # A ValidatingAdmissionPolicy refuses its real writes.
  dryRunRules:
  - {apiGroups: [""], resources: [configmaps, pods, services, persistentvolumeclaims, namespaces, nodes, pods/status, nodes/status]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets]}
  - {apiGroups: [batch], resources: [jobs, cronjobs]}
  - {apiGroups: [networking.k8s.io], resources: [ingresses]}
  - {apiGroups: [coordination.k8s.io], resources: [leases]}
  # The resource of each kind whose plural is irregular, such as {Endpoints: endpoints}.
  plurals: {}
  # More rules for the ClusterRole, as for a cluster-scoped dependent of a discovered target when `namespaces` is a list.
  # Add the verb "write" to one that writes Leases or Nodes, or deletes pods: see docs/reference/permissions.md.
  extraRules: []

podDisruptionBudget:
  enabled: true

service:
  port: 9643
  # Serve the page, /status and /history to every pod, with no authentication. Health and metrics always are.
  # An Ingress or a dashboard needs this. Choose who may connect with a NetworkPolicy.
  openReport: false

# These two need the Prometheus operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
prometheusRule:
  enabled: false
  labels: {}

resources:
  requests: {cpu: 50m, memory: 64Mi}
# A cluster in trouble must not evict or preempt its watchdog.
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations:
- {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
- {key: CriticalAddonsOnly, operator: Exists}
# With no time limit: what makes nodes look dead, such as a dead webhook, can also keep a replacement from starting.
# So the pod on a node that has really died is replaced only once it or its Node is deleted. The other leads meanwhile.
- {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute}
- {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute}
# Default: prefer different zones and nodes, and then control-plane nodes, which are not cut off with the workers.
affinity: {}
podAnnotations: {}
podLabels: {}

extraArgs: []
extraEnv: []
# For kubeconfigs of other clusters, and notify's headersFile.
extraVolumes: []
extraVolumeMounts: []
