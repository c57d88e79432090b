apiVersion: blackwatch.dev/v2  # error: did you mean "blackwatch.dev/v1"?
kind: Config
leaderElecton: {namespace: a}  # error: unknown key; did you mean "leaderElection"?
colour: black  # error: unknown key; use one of: apiVersion, kind, management
targets:
- name: prod
  internal: /etc/kubeconfig  # error: found a single value; write {KEY: VALUE} with keys from: kubeconfig
  interval: 10  # error: targets[0].interval: the duration 10 has no unit; write 10s
  timeout: 1 day  # error: "1 day" is not a duration
  initial_delay: 1s  # error: did you mean "initialDelay"?
  failureThreshold: 2.5  # error: not a whole number
  successThreshold: many  # error: "many" is not a number
  probes:
  - {name: a, nodeLeases: {failureFraction: 60}}  # error: for 60% write 0.6
  - {name: b, nodeLeases: {failureFraction: 60%}}  # error: write 0.6
  - {name: c, nodeLeases: {failureFraction: "0,6"}}  # error: with a point for decimals
  - {name: d, nodeLeases: {failureFraction: 0}}  # error: more than zero; leave it out for the default, 0.6
  - {name: e, nodeLeases: {failureFraction: .nan}}  # error: is not a number
  - {name: f, interval: 0s, webhooks: {}}  # error: more than zero
  - {name: g, initialDelay: -1s, webhooks: {}}  # error: cannot be negative
  - {name: h, webhooks: {names: a.b.c}}  # error: expected a list
  - {name: i, nodeLeases: {gracePeriod:40s}}  # error: put a space after the colon
  - {name: j, nodeLeases: {nodeSelector: a=b,c=d}}  # error: put a selector that contains a comma in quotes
  - name: k
    nodeLeases:
      nodeSelector: !control-plane  # error: put the value in quotes
  - name: l
    webhooks: {}
    name: m  # error: is written twice
  - name: n
    <<: text  # error: only a set of keys can be merged
    controllerLease:
      name: {cluster}  # error: put text that begins with { or [ in quotes
  - ~  # error: is empty
  dependents:
  - {systemdUnit: a, optional: maybe, dependsOn: [a], restart: {when: Black}}  # error: neither true nor false
