# In a pod: when a namespace's database returns, restart its crash-looping clients at once
# rather than wait out a back-off of up to five minutes.
apiVersion: blackwatch.dev/v1
kind: Config
leaderElection: {namespace: blackwatch, name: blackwatch}
targets:
- name: databases
  discover: {services: [postgres]}  # a target for each namespace that has this Service
  probes:
  - {name: postgres, endpoints: {service: postgres}}
  dependents:
  - name: clients
    pods:
      selectors:
      - matchLabels: {uses-postgres: "true"}
    dependsOn: [postgres]
    restart: {when: Recovered, window: 5m}
