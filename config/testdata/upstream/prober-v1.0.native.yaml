apiVersion: blackwatch.dev/v1
kind: Config
targets:
- name: shoots
  discover: {gardener: {}}
  internal: {secret: {name: inside}}
  external: {secret: {name: outside}}
  timeout: 30s
  initialDelay: 30s
  successThreshold: 2
  failureThreshold: 4
  probes:
  - {name: internal, apiserver: {via: internal}}
  - {name: external, apiserver: {via: external}}
  dependents:
  - {workload: {kind: Deployment, name: kube-controller-manager}, dependsOn: [external], scaleDown: {level: 1, racesGracePeriod: true, maxHold: never}, scaleUp: {}}
