apiVersion: blackwatch.dev/v1
kind: Config
management: {secret: {name: a}}  # error: it cannot come from one
leaderElection: {namespace: a, retryPeriod: 9s}  # error: a leader needs time to retry
x-anchors:
- &probes [{name: a, endpoints: {service: a}}]
- &hold {dependsOn: [a], scaleDown: {}, scaleUp: {}}
targets:
- {name: a, discover: {}, probes: *probes}  # error: has no source
- {name: b, discover: {gardener: {}, services: [a]}, probes: *probes}  # error: more than one source
- {name: c, discover: {secrets: {name: "{name}-kubeconfig"}}, probes: *probes}  # error: {name} is not a placeholder
- {name: d, discover: {secrets: {name: a, selector: "a={cluster}"}}, probes: *probes}  # error: no value until a target is found
- name: e
  discover: {gardener: {}}
  internal: {kubeconfig: a, secret: {name: a}}  # error: remove one
  probes: *probes
  dependents:
  - {<<: *hold, systemdUnit: a}  # error: move it to a target without discover
  - {<<: *hold, in: target, workload: {kind: Deployment, name: a}}  # error: workload.namespace: is missing
  - {<<: *hold, workload: {kind: Deployment, name: web}}
- name: f
  discover: {gardener: {}}
  probes: *probes
  dependents:
  - {<<: *hold, workload: {kind: Deployment, namespace: "{namespace}", name: web}}  # error: held by two entries
