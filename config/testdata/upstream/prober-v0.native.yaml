apiVersion: blackwatch.dev/v1
kind: Config
x-dependent: &dependent {optional: true, dependsOn: [external]}
targets:
- name: shoot-kube-apiserver
  discover: {gardener: {}, namespaces: [shoot--a--b]}
  internal: {secret: {name: inside}}
  external: {secret: {name: outside}}
  interval: 25s
  timeout: 30s
  initialDelay: 5s
  failureThreshold: 2
  probes:
  - {name: internal, apiserver: {via: internal}}
  - {name: external, apiserver: {via: external}}
  dependents:
  - {<<: *dependent, workload: {kind: Deployment, name: second}, scaleDown: {level: 1, maxHold: never}, scaleUp: {level: 1, delay: 60s, timeout: 10s}}
  - {<<: *dependent, workload: {kind: Deployment, name: first}, scaleDown: {level: 0, delay: 3s, maxHold: never}, scaleUp: {level: 0, timeout: 10s}}
  - {<<: *dependent, workload: {kind: Deployment, name: third}, scaleDown: {level: 2, maxHold: never}, scaleUp: {level: 2, timeout: 10s}}
