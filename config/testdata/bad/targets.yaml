apiVersion: blackwatch.dev/v1
kind: Config
leaderElection: {namespace: a, leaseDuration: 5s}  # error: make renewDeadline (10s) shorter than leaseDuration (5s)
notify:
- {interval: 1m}  # error: has no receiver
- {webhook: "chat.example.com/hook"}  # error: is not an http or https URL
x-probes: &probes [{name: a, apiserver: {}}]
targets:
- {name: a, internal: {}}  # error: has no probes
- {name: a, internal: {}, probes: *probes}  # error: another target is called "a"
- {name: b, probes: *probes}  # error: targets[2].internal: is missing
- {name: c, internal: {kubeconfig: ""}, probes: *probes}  # error: is empty
- {name: d, internal: {context: a}, probes: *probes}  # error: a service account has no contexts
- {name: e, internal: {server: "127.0.0.1:6443"}, probes: *probes}  # error: https://HOST:PORT
- {name: f, internal: {serverName: "https://a"}, probes: *probes}  # error: is not a host name
- {name: g, internal: {secret: {namespace: a, name: a}}, probes: *probes}  # error: add `management: {}`
- name: h
  internal: {}
  probes: *probes
  zombies: {dependsOn: [nothing]}  # error: unknown probe "nothing"; use one of: a
  conditionThresholds: {Ready: 1m}  # error: use one of: APIServerAvailable
  maintenance:
  - {schedule: "0 2 * * SUN"}  # error: duration: must be more than zero
  - {duration: 1h}  # error: schedule: is missing
  - {schedule: "0 2 * *", duration: 1h}  # error: is not a cron schedule
  - {schedule: "0 2 * * SUN", duration: 1h, timeZone: Berlin}  # error: timeZone: unknown time zone
