# Configs that between them have every section, and leave out every key that can be left out.
# A section is here once for each default that it can get.
apiVersion: blackwatch.dev/v1
kind: Config
targets:
- name: a
  internal: {}
  defaultProbes: {}
  webhookBypass: {}
---
apiVersion: blackwatch.dev/v1
kind: Config
targets:
- name: a
  internal: {}
  external: {server: "https://a.example.com"}
  probes:
  - {name: a, apiserver: {}}
  - {name: b, discovery: {}}
  - {name: c, nodeLeases: {}}
  - {name: d, controllerLease: {name: a}}
  - {name: e, pendingWork: {}}
  - {name: f, leaseRenewal: {}}
  - {name: g, webhooks: {}}
  - {name: h, endpoints: {namespace: a, service: a}}
  - {name: i, workloads: {require: [{name: a}]}}
  - {name: j, nodes: {pools: [{name: a}]}}
  - {name: k, resources: {apiVersion: v1, kind: Pod}}
  - {name: l, tunnel: {}}
  nodeKeepAlive: {probe: c}
  zombies: {dependsOn: [d]}
  maintenance: [{schedule: "@daily", duration: 1h}]
  dependents:
  - {workload: {kind: Deployment, namespace: a, name: a}, dependsOn: [a], scaleDown: {}, scaleUp: {}}
  - {annotation: {object: {apiVersion: v1, kind: Node, name: a}, key: a}, dependsOn: [a], scaleDown: {}, scaleUp: {}}
  - {field: {object: {apiVersion: v1, kind: Node, all: true}, path: spec.a, value: true}, dependsOn: [a], scaleDown: {}, scaleUp: {}}
  - {systemdUnit: a, dependsOn: [a], restart: {when: Recovered}}
  - {pods: {namespace: a, selectors: [{matchExpressions: [{key: a, operator: Exists}]}]}, dependsOn: [a], restart: {when: Recovered}}
---
apiVersion: blackwatch.dev/v1
kind: Config
management: {}
leaderElection: {namespace: a}
notify:
- alertmanager: https://a.example.com
- webhook: https://a.example.com
targets:
- {name: a, internal: {secret: {namespace: a, name: a}}, probes: [{name: a, nodes: {}}]}
- {name: b, discover: {gardener: {}}, probes: [{name: a, workloads: {}}]}
- {name: c, discover: {clusterAPI: {}}, internal: {}, probes: [{name: a, nodeLeases: {}}]}
- {name: d, discover: {secrets: {name: a}}, probes: [{name: a, workloads: {}}]}
- name: e
  discover: {services: [a]}
  probes: [{name: a, workloads: {}}]
  dependents: [{pods: {namespace: a, selectors: [{matchLabels: {a: a}}]}, dependsOn: [a], restart: {when: Recovered}}]
