apiVersion: blackwatch.dev/v1
kind: Config
x-anchors:
- &hold {dependsOn: [kubelets], scaleDown: {}, scaleUp: {}}
- &restart {dependsOn: [kubelets], restart: {when: Recovered}}
targets:
- name: prod
  internal: {kubeconfig: a}
  probes: &probes
  - {name: kubelets, nodeLeases: {}}
  dependents:
  - {<<: *hold, name: web, workload: {kind: Deployment, namespace: a, name: web}}
  - {<<: *hold, workload: {apiVersion: apps/v1, kind: Deployment, namespace: a, name: web}}  # error: held by two entries, this one and targets[0].dependents[0].workload on line 12
  - {<<: *restart, name: web, systemdUnit: web}  # error: another dependent is called "web"
  - {<<: *hold, systemdUnit: etcd}
  - {<<: *hold, systemdUnit: etcd.service}  # error: held by two entries
  - {<<: *hold, staticPod: /m/a.yaml}
  - {<<: *hold, staticPod: /m/../m/a.yaml}  # error: held by two entries
  - {<<: *hold, staticPod: /m/.b.yaml}  # error: a dot file
  - {<<: *hold, systemdUnit: a b}  # error: is not the name of a unit
  - {<<: *hold, systemdUnit: b, in: target}  # error: lives on this host
  - {<<: *hold, systemdUnit: c, dependsOn: [kubelet]}  # error: unknown probe "kubelet"; did you mean "kubelets"?
  - {<<: *hold, systemdUnit: d, dependsOn: []}  # error: names no probe
  - {<<: *hold}  # error: has no subject
  - {<<: *hold, systemdUnit: e, staticPod: /m/e.yaml}  # error: more than one subject
  - {<<: *hold, workload: {kind: Deployment, name: a}}  # error: workload.namespace: is missing
  - {<<: *hold, workload: {kind: deployment, namespace: a, name: a}}  # error: did you mean "Deployment"?
  - {<<: *hold, workload: {kind: DaemonSet, namespace: a, name: a}}  # error: has no replicas to scale
  - {<<: *hold, pods: {namespace: a, selectors: [{matchLabels: {a: b}}]}}  # error: pods cannot be scaled
  - {<<: *restart, pods: {namespace: a, selectors: []}}  # error: there is no selector
  - {<<: *restart, pods: {namespace: a, selectors: [{}]}}  # error: an empty selector would match every pod
  - {<<: *restart, pods: {namespace: a, selectors: [{matchLabels: {}}]}}  # error: an empty selector would match every pod
  - {<<: *restart, pods: {namespace: a, selectors: [{matchLabel: {a: b}}]}}  # error: did you mean "matchLabels"?
  - {<<: *restart, pods: {namespace: a, selectors: [{matchLabels: {a: "b,c"}}]}}  # error: is not a label's value
  - {<<: *restart, pods: {namespace: a, selectors: [{matchLabels: {"a b": c}}]}}  # error: is not a label's key
  - {<<: *restart, pods: {namespace: a, selectors: [{matchExpressions: [{key: a, operator: In}]}]}}  # error: In needs values
  - {<<: *restart, pods: {namespace: a, selectors: [{matchExpressions: [{key: a, operator: Exists, values: [b]}]}]}}  # error: takes no values
  - {<<: *restart, restart: {when: Black}, annotation: {key: a, object: {apiVersion: v1, kind: A, name: a}}}  # error: an annotation cannot be restarted
  - {<<: *hold, annotation: {key: a, object: {apiVersion: v1, kind: A}}}  # error: add one of: name, selector
  - {<<: *hold, annotation: {key: a, object: {apiVersion: v1, kind: A, selector: " "}}}  # error: an empty selector
  - {<<: *hold, annotation: {key: a/b/c, object: {apiVersion: v1, kind: A, name: b}}}  # error: is not an annotation's key
  - {<<: *hold, systemdUnit: f, restart: {when: Black}}  # error: either scales or restarts
  - {systemdUnit: g, dependsOn: [kubelets]}  # error: has nothing to do
  - {systemdUnit: h, dependsOn: [kubelets], scaleDown: {}}  # error: add `scaleUp: {}`
  - {systemdUnit: i, dependsOn: [kubelets], scaleUp: {}}  # error: add `scaleDown: {}`
  - {<<: *hold, systemdUnit: j, scaleDown: {maxHold: 0s}}  # error: write never for a hold with no limit
  - {<<: *hold, systemdUnit: k, scaleUp: {level: -1}}  # error: cannot be negative
  - {<<: *restart, systemdUnit: l, restart: {}}  # error: restart.when: is missing; use one of: Recovered, Black
  - {<<: *restart, systemdUnit: m, restart: {when: Black, budget: 0}}  # error: more than zero
  - {<<: *restart, systemdUnit: n, restart: {when: Black, atStart: true}}  # error: applies only to pods
- name: the-same-cluster
  internal: {kubeconfig: ./a}
  probes: *probes
  dependents:
  - {<<: *hold, workload: {kind: Deployment, namespace: a, name: web}}  # error: held by two entries
- name: another-cluster
  internal: {kubeconfig: a, context: another}
  probes: *probes
  dependents:
  - {<<: *hold, workload: {kind: Deployment, namespace: a, name: web}}
