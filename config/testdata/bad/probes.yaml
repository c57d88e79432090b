apiVersion: blackwatch.dev/v1
kind: Config
targets:
- name: prod
  internal: {kubeconfig: a}
  probes:
  - {name: a, apiserver: {via: external}}  # error: has no external connection
  - {name: a, apiserver: {}}  # error: another probe is called "a"
  - {apiserver: {}}  # error: give the probe a name
  - {name: b}  # error: has no kind; add one of: apiserver, discovery
  - {name: c, apiserver: {}, webhooks: {}}  # error: more than one kind (apiserver, webhooks)
  - {name: d, nodeLease: {}}  # error: did you mean "nodeLeases"?
  - {name: e, apiserver: {via: Internal}}  # error: did you mean "internal"?
  - {name: f, discovery: {require: [metrics.k8s.io/v1beta1]}}  # error: leave out the version: metrics.k8s.io
  - {name: g, nodeLeases: {nodeSelector: "a in b"}}  # error: is not a label selector
  - {name: h, nodeLeases: {nodeSelector: ""}}  # error: an empty selector
  - {name: i, controllerLease: {}}  # error: controllerLease.name: is missing
  - {name: j, endpoints: {service: db}}  # error: endpoints.namespace: is missing
  - {name: k, endpoints: {namespace: a, service: "{cluster}"}}  # error: only in a target that has discover
  - {name: l, endpoints: {namespace: A, service: db}}  # error: cannot be a namespace
  - {name: m, endpoints: {namespace: a, service: ../secrets}}  # error: is not a Kubernetes name
  - {name: n, in: management, endpoints: {namespace: a, service: db}}  # error: there is no management cluster
  - {name: o, in: management, nodes: {}}  # error: always looks at the target
  - {name: p, webhooks: {names: ["*"]}}  # error: no wildcard
  - {name: q, webhooks: {names: [a.b, a.b]}}  # error: listed twice
  - {name: r, webhooks: {}, schedule: "0 0 30 2 *"}  # error: never fires
  - {name: s, webhooks: {}, schedule: TZ=UTC}  # error: schedule
  - {name: t, webhooks: {}, condition: EveryNodesReady}  # error: did you mean "EveryNodeReady"?
  - {name: u, workloads: {require: [{kind: Job, name: a}]}}  # error: use one of: Deployment, StatefulSet, DaemonSet
  - {name: v, nodes: {pools: [{name: a, min: -1}]}}  # error: more than zero
  - {name: w, resources: {apiVersion: example.com, kind: A}}  # error: write GROUP/VERSION
  - {name: x, resources: {apiVersion: v1, kind: pods}}  # error: is not a kind
  - {name: y, resources: {apiVersion: v1, kind: A, readyField: "{.status.ready}"}}  # error: such as status.ready
  - {name: z, resources: {apiVersion: v1, kind: A, readyField: status.ready, maxAge: 1m}}  # error: only conditions have an age
  - {name: tunnel, tunnel: {port: 65536}}  # error: is not a port
  - {name: "bell\a", webhooks: {}}  # error: "bell\a" is not a usable name
