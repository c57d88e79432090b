# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
- name: Black fires at once, lasts through Unknown and ends with Up
  interval: 1m
  input_series:
  - series: 'blackwatch_finding{instance="a", job="blackwatch", target="prod", finding="kubelets/all", probe="kubelets", kind="nodeLeases", state="Black"}'
    values: _ _ 1 stale
  - series: 'blackwatch_probe_state{instance="a", job="blackwatch", target="prod", probe="kubelets", kind="nodeLeases", state="Unknown"}'
    values: 1 0 0 1 1 0 1
  alert_rule_test:
  - {eval_time: 0m, alertname: BlackwatchProbeBlack, exp_alerts: []}
  - eval_time: 2m
    alertname: BlackwatchProbeBlack
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: critical, target: prod, finding: kubelets/all, probe: kubelets, kind: nodeLeases}
      exp_annotations:
        summary: "prod: kubelets/all is Black"
        description: "`blackwatch status` says what it blocks and where to look."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - eval_time: 4m
    alertname: BlackwatchProbeBlack
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: critical, target: prod, finding: kubelets/all, probe: kubelets, kind: nodeLeases}
      exp_annotations:
        summary: "prod: kubelets/all is Black"
        description: "`blackwatch status` says what it blocks and where to look."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 5m, alertname: BlackwatchProbeBlack, exp_alerts: []}
  - {eval_time: 6m, alertname: BlackwatchProbeBlack, exp_alerts: []}

- name: Blind for long, unless paused
  interval: 1m
  input_series:
  - series: 'blackwatch_probe_state{instance="a", job="blackwatch", target="prod", probe="kubelets", kind="nodeLeases", state="Unknown"}'
    values: 1x20
  - series: 'blackwatch_target_paused{instance="a", job="blackwatch", target="prod"}'
    values: 0x11 1x8
  alert_rule_test:
  - {eval_time: 9m, alertname: BlackwatchBlind, exp_alerts: []}
  - eval_time: 10m
    alertname: BlackwatchBlind
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: warning, target: prod}
      exp_annotations:
        summary: "prod: Blackwatch cannot look, so it will not act"
        description: "A probe is Unknown. Check the credential, its permissions and the path to the apiserver."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 13m, alertname: BlackwatchBlind, exp_alerts: []}

- name: Nodes are kept for long, and then renewing fails
  interval: 1m
  input_series:
  - series: 'blackwatch_kept_nodes{instance="a", job="blackwatch", target="prod"}'
    values: 0 2x34 0x3
  - series: 'blackwatch_kept_nodes_since_timestamp_seconds{instance="a", job="blackwatch", target="prod"}'
    values: _ 60x34 stale
  - series: 'blackwatch_keep_alive_failing{instance="a", job="blackwatch", target="prod"}'
    values: 0x35 1 0
  alert_rule_test:
  - {eval_time: 0m, alertname: BlackwatchNodesKept, exp_alerts: []}
  - eval_time: 1m
    alertname: BlackwatchNodesKept
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: warning, target: prod}
      exp_annotations:
        summary: "prod: silent nodes are being kept Ready"
        description: "Their kubelets are cut off, so they get no new pods. `blackwatch status` names them."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 36m, alertname: BlackwatchNodesKept, exp_alerts: []}
  - {eval_time: 31m, alertname: BlackwatchKeptTooLong, exp_alerts: []}
  - eval_time: 32m
    alertname: BlackwatchKeptTooLong
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: warning, target: prod}
      exp_annotations:
        summary: "prod: nodes have been kept Ready for over 30 minutes"
        description: "Reconnect their kubelets before maxDuration ends, or their pods are evicted. `blackwatch status` names them."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 36m, alertname: BlackwatchKeptTooLong, exp_alerts: []}
  - {eval_time: 35m, alertname: BlackwatchKeepAliveFailing, exp_alerts: []}
  - eval_time: 36m
    alertname: BlackwatchKeepAliveFailing
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: critical, target: prod}
      exp_annotations:
        summary: "prod: nodes that are cut off are not being kept Ready"
        description: "Unless the controller-manager is held, their pods will be evicted. `blackwatch status` says why."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 37m, alertname: BlackwatchKeepAliveFailing, exp_alerts: []}

- name: Cannot act
  interval: 1m
  input_series:
  - series: 'blackwatch_can_act{instance="a", job="blackwatch", target="prod"}'
    values: 0x6 1
  alert_rule_test:
  - {eval_time: 4m, alertname: BlackwatchCannotAct, exp_alerts: []}
  - eval_time: 5m
    alertname: BlackwatchCannotAct
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: critical, target: prod}
      exp_annotations:
        summary: "prod: Blackwatch could not act in an outage"
        description: "`blackwatch status` names the permission or dependent that is missing."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 7m, alertname: BlackwatchCannotAct, exp_alerts: []}

- name: An action keeps failing
  interval: 1m
  input_series:
  - series: 'blackwatch_dependent_state{instance="a", job="blackwatch", target="prod", dependent="autoscaler", state="Failed"}'
    values: 1 1 stale
  alert_rule_test:
  - {eval_time: 0m, alertname: BlackwatchActionFailing, exp_alerts: []}
  - eval_time: 1m
    alertname: BlackwatchActionFailing
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: critical, target: prod, dependent: autoscaler}
      exp_annotations:
        summary: "prod: acting on autoscaler fails"
        description: "`blackwatch status` shows the error. Until it is mended, act by hand."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 2m, alertname: BlackwatchActionFailing, exp_alerts: []}

- name: Held for long
  interval: 1m
  input_series:
  - series: 'blackwatch_dependent_held_since_timestamp_seconds{instance="a", job="blackwatch", target="prod", dependent="autoscaler"}'
    values: 0x31 stale
  alert_rule_test:
  - {eval_time: 30m, alertname: BlackwatchHeldTooLong, exp_alerts: []}
  - eval_time: 31m
    alertname: BlackwatchHeldTooLong
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: critical, target: prod, dependent: autoscaler}
      exp_annotations:
        summary: "prod: autoscaler has been held for over 30 minutes"
        description: "If the nodes are really gone, or the repair needs this controller, run `blackwatch release`."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 32m, alertname: BlackwatchHeldTooLong, exp_alerts: []}

- name: A bypass is active
  interval: 1m
  input_series:
  - series: 'blackwatch_webhook_bypass_active{instance="a", job="blackwatch", target="prod", webhook="policy.example.com"}'
    values: 0 1 0
  alert_rule_test:
  - {eval_time: 0m, alertname: BlackwatchWebhookBypassed, exp_alerts: []}
  - eval_time: 1m
    alertname: BlackwatchWebhookBypassed
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: warning, target: prod, webhook: policy.example.com}
      exp_annotations:
        summary: "prod: webhook policy.example.com is being bypassed"
        description: "The control plane's requests skip this dead webhook. Mend its backend."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 2m, alertname: BlackwatchWebhookBypassed, exp_alerts: []}

- name: A bypass has expired
  interval: 1m
  input_series:
  - series: 'blackwatch_webhook_bypass_expired{instance="a", job="blackwatch", target="prod", webhook="policy.example.com"}'
    values: 1 1 0
  alert_rule_test:
  - {eval_time: 0m, alertname: BlackwatchBypassExpired, exp_alerts: []}
  - eval_time: 1m
    alertname: BlackwatchBypassExpired
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: critical, target: prod, webhook: policy.example.com}
      exp_annotations:
        summary: "prod: the bypass of webhook policy.example.com has expired, and is still in force"
        description: "`blackwatch bypass policy.example.com --undo` removes it."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 2m, alertname: BlackwatchBypassExpired, exp_alerts: []}

- name: Faults of the daemon itself
  interval: 1m
  input_series:
  - series: 'blackwatch_config_last_reload_successful{instance="a", job="blackwatch"}'
    values: 0x5
  - series: 'blackwatch_problems{instance="a", job="blackwatch"}'
    values: 2x5
  - series: 'blackwatch_orphaned_holds{instance="a", job="blackwatch"}'
    values: 1x5
  alert_rule_test:
  - {eval_time: 4m, alertname: BlackwatchConfigRefused, exp_alerts: []}
  - {eval_time: 4m, alertname: BlackwatchProblem, exp_alerts: []}
  - {eval_time: 4m, alertname: BlackwatchOrphanedHold, exp_alerts: []}
  - eval_time: 5m
    alertname: BlackwatchConfigRefused
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: warning}
      exp_annotations:
        summary: "Blackwatch refused its config file"
        description: "The last good config stays in use, but a restart would fail. `blackwatch status` shows the errors."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - eval_time: 5m
    alertname: BlackwatchProblem
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: critical}
      exp_annotations:
        summary: "Blackwatch cannot find its targets or cannot act on any"
        description: "`blackwatch status` lists the problems at the top."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - eval_time: 5m
    alertname: BlackwatchOrphanedHold
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: warning}
      exp_annotations:
        summary: "Blackwatch holds something that its config does not cover"
        description: "It stays held until its maxHold ends. `blackwatch status` names it, and `blackwatch release` puts it back."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

- name: Nothing is scraped
  interval: 1m
  input_series:
  - series: 'blackwatch_build_info{instance="a", job="blackwatch"}'
    values: 1x9 stale
  alert_rule_test:
  - {eval_time: 14m, alertname: BlackwatchAbsent, exp_alerts: []}
  - eval_time: 15m
    alertname: BlackwatchAbsent
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: "No instance of Blackwatch is being scraped"
        description: "Nothing is protected, or nobody would hear of it."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

- name: One leader is enough, and a dry run needs none
  interval: 1m
  input_series:
  - series: 'blackwatch_leader{instance="a", job="blackwatch"}'
    values: 0x20
  - series: 'blackwatch_leader{instance="b", job="blackwatch"}'
    values: 1x9 0x10
  - series: 'blackwatch_leader{instance="c", job="trial"}'
    values: 0x20
  - series: 'blackwatch_dry_run{instance="c", job="trial"}'
    values: 1x20
  alert_rule_test:
  - {eval_time: 14m, alertname: BlackwatchNoLeader, exp_alerts: []}
  - eval_time: 15m
    alertname: BlackwatchNoLeader
    exp_alerts:
    - exp_labels: {job: blackwatch, severity: critical}
      exp_annotations:
        summary: "Every instance of blackwatch is standing by"
        description: "No API dependent will be held or released. Look for a webhook or permission that blocks the leader Lease."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

- name: The leader of one Lease does not stand in for another's
  interval: 1m
  input_series:
  - series: 'blackwatch_leader{instance="a", job="blackwatch"}'
    values: 1x10
  - series: 'blackwatch_leader_lease{instance="a", job="blackwatch", lease="garden/prober"}'
    values: 1x10
  - series: 'blackwatch_leader{instance="b", job="blackwatch"}'
    values: 0x10
  - series: 'blackwatch_leader_lease{instance="b", job="blackwatch", lease="garden/prober"}'
    values: 0x10
  - series: 'blackwatch_leader{instance="c", job="blackwatch"}'
    values: 0x10
  - series: 'blackwatch_leader_lease{instance="c", job="blackwatch", lease="garden/weeder"}'
    values: 0x10
  alert_rule_test:
  - eval_time: 5m
    alertname: BlackwatchNoLeader
    exp_alerts:
    - exp_labels: {job: blackwatch, lease: garden/weeder, severity: critical}
      exp_annotations:
        summary: "Every instance of garden/weeder is standing by"
        description: "No API dependent will be held or released. Look for a webhook or permission that blocks the leader Lease."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

- name: A hold that does not take effect
  interval: 1m
  input_series:
  - series: 'blackwatch_dependent_state{instance="a", job="blackwatch", target="prod", dependent="autoscaler", state="Holding"}'
    values: 1 1 stale
  alert_rule_test:
  - {eval_time: 0m, alertname: BlackwatchHoldNotInEffect, exp_alerts: []}
  - eval_time: 1m
    alertname: BlackwatchHoldNotInEffect
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: critical, target: prod, dependent: autoscaler}
      exp_annotations:
        summary: "prod: autoscaler was told to stop, and has not"
        description: "`blackwatch status` says what still runs. Stop it by hand."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 2m, alertname: BlackwatchHoldNotInEffect, exp_alerts: []}

- name: A hold that keeps being undone
  interval: 1m
  input_series:
  - series: 'blackwatch_hold_undone_rounds{instance="a", job="blackwatch", target="prod", dependent="autoscaler"}'
    values: 2 3 stale
  alert_rule_test:
  - {eval_time: 0m, alertname: BlackwatchHoldUndone, exp_alerts: []}
  - eval_time: 1m
    alertname: BlackwatchHoldUndone
    exp_alerts:
    - exp_labels: {instance: a, job: blackwatch, severity: critical, target: prod, dependent: autoscaler}
      exp_annotations:
        summary: "prod: something keeps undoing the hold of autoscaler"
        description: "`blackwatch status` names its field manager. Pause it, or leave the field out of what it applies."
        runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
  - {eval_time: 2m, alertname: BlackwatchHoldUndone, exp_alerts: []}
