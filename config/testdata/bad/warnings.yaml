apiVersion: blackwatch.dev/v1
kind: Config
targets:
- name: a
  internal: {}
  probes:
  - {name: leader, controllerLease: {name: a}}
  dependents:
  - {systemdUnit: a, dependsOn: [leader], restart: {when: Black}}
  webhookBypass: {webhooks: [a.b.c]}  # warning: no probe of this target can name a dead webhook
  zombies: {dependsOn: [leader], namespaces: []}  # warning: means all namespaces
- name: b
  discover: {services: [a]}
  probes:
  - {name: a, endpoints: {service: a}}
  dependents:
  - {workload: {kind: Deployment, namespace: a, name: a}, dependsOn: [a], scaleDown: {}, scaleUp: {}}  # warning: every discovered target would hold this one
  - {workload: {kind: Deployment, name: b}, dependsOn: [a], restart: {when: Black, window: 1m}}  # warning: has no effect
