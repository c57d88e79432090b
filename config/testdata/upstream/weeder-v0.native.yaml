apiVersion: blackwatch.dev/v1
kind: Config
targets:
- name: services
  discover: {services: [postgres], namespaces: [shop]}
  probes:
  - {name: postgres, endpoints: {service: postgres}}
  dependents:
  - name: postgres-clients
    pods: {selectors: [{matchLabels: {app: web}}, {matchExpressions: [{key: queue, operator: Exists}]}]}
    dependsOn: [postgres]
    restart: {when: Recovered, window: 2m}
