apiVersion: blackwatch.dev/v1
kind: Config
targets:
- name: shoots
  discover: {gardener: {}}
  internal: {secret: {name: probe}}
  interval: 20s
  timeout: 7s
  probes:
  - {name: kubelets, nodeLeases: {gracePeriod: 2m, failureFraction: 0.5}}
  dependents:
  - workload: {kind: StatefulSet, name: store}
    optional: true
    dependsOn: [kubelets]
    scaleDown: {level: 1, delay: 2s, maxHold: never}
    scaleUp: {level: 2, delay: 4s, timeout: 5s}
