# Prometheus alert rules for Blackwatch. docs/reference/metrics.md lists them.
groups:
# The daemon's `notify` pushes this group's alerts by itself.
- name: blackwatch
  rules:
  - alert: BlackwatchProbeBlack
    # One for each root cause. The rest keeps it firing through Unknown, and while a Cluster is paused:
    # losing sight of an outage is not its end.
    expr: |
      max without (state) (blackwatch_finding{state="Black", probe!=""})
      or (
        max without (alertname, alertstate, severity) (ALERTS{alertname="BlackwatchProbeBlack", alertstate="firing"})
        and on (instance, target, probe) blackwatch_probe_state{state="Unknown"} == 1
        unless on (instance, target, probe) blackwatch_finding{finding=~"untried/.*"}
        unless on (instance, target) blackwatch_target_paused == 1
      )
      or (
        max without (alertname, alertstate, severity) (ALERTS{alertname="BlackwatchProbeBlack", alertstate="firing"})
        and on (instance, target) blackwatch_target_muted == 1
        unless on (instance, target, probe) blackwatch_probe_state{state=~"Up|Degraded"} == 1
      )
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.target }}: {{ $labels.finding }} is Black"
      description: "`blackwatch status` says what it blocks and where to look."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchNodesDead
    # It keeps firing likewise.
    expr: |
      blackwatch_nodes_not_answering == 1
      or (
        max without (alertname, alertstate, severity) (ALERTS{alertname="BlackwatchNodesDead", alertstate="firing"})
        and on (instance, target, probe) blackwatch_probe_state{state="Unknown"} == 1
        unless on (instance, target, probe) blackwatch_finding{finding=~"untried/.*"}
        unless on (instance, target) blackwatch_target_paused == 1
      )
      or (
        max without (alertname, alertstate, severity) (ALERTS{alertname="BlackwatchNodesDead", alertstate="firing"})
        and on (instance, target) blackwatch_target_muted == 1
        unless on (instance, target, probe) blackwatch_probe_state{state="Up"} == 1
      )
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.target }}: many nodes are dead, and Kubernetes is left to replace their pods"
      description: "They neither renew their Leases nor answer. `blackwatch status` names them."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchDegraded
    expr: max without (state) (blackwatch_finding{state="Degraded", probe!=""})
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.target }}: {{ $labels.finding }} is Degraded"
      description: "`blackwatch status` says what is wrong and where to look."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchHeld
    expr: blackwatch_dependent_held == 1
    labels: {severity: info}
    annotations:
      summary: "{{ $labels.target }}: {{ $labels.dependent }} is held"
      description: "This ends when it is released. `blackwatch status` says why it is held."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchBlind
    # A probe that sees all that it may still acts.
    expr: |
      max without (probe, kind, state) (
        blackwatch_probe_state{state="Unknown"}
        unless on (instance, target, probe) blackwatch_finding{finding=~"untried/.*"}
      ) == 1
      unless on (instance, target) blackwatch_target_paused == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.target }}: Blackwatch cannot look, so it will not act"
      description: "A probe is Unknown. Check the credential, its permissions and the path to the apiserver."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchCannotAct
    expr: blackwatch_can_act == 0 unless on (instance, target) blackwatch_target_paused == 1
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.target }}: Blackwatch could not act in an outage"
      description: "`blackwatch status` names the permission or dependent that is missing."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchUnprotected
    # The first three reasons have alerts of their own. The last two are meant.
    expr: |
      max without (reason) (blackwatch_unprotected{reason!~"Blind|CannotAct|KeepAliveFailing"})
      unless on (instance, target) blackwatch_unprotected{reason=~"WatchOnly|Paused"}
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.target }}: an outage now would not be acted on in time"
      description: "`blackwatch status` says why it is not protected."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchActionFailing
    expr: max without (state) (blackwatch_dependent_state{state="Failed"}) == 1
    for: 1m
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.target }}: acting on {{ $labels.dependent }} fails"
      description: "`blackwatch status` shows the error. Until it is mended, act by hand."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchHoldNotInEffect
    # As short as lets every host stop its controller, and the leader Lease be seen to stand still.
    expr: max without (state) (blackwatch_dependent_state{state="Holding"}) == 1
    for: 15s
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.target }}: {{ $labels.dependent }} was told to stop, and has not"
      description: "`blackwatch status` says what still runs. Stop it by hand."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchHoldUndone
    expr: blackwatch_hold_undone_rounds >= 3
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.target }}: something keeps undoing the hold of {{ $labels.dependent }}"
      description: "`blackwatch status` names its field manager. Pause it, or leave the field out of what it applies."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchHeldTooLong
    expr: time() - blackwatch_dependent_held_since_timestamp_seconds > 30 * 60
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.target }}: {{ $labels.dependent }} has been held for over 30 minutes"
      description: "If the nodes are really gone, or the repair needs this controller, run `blackwatch release`."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchNodesKept
    expr: blackwatch_kept_nodes > 0
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.target }}: silent nodes are being kept Ready"
      description: "Their kubelets are cut off, so they get no new pods. `blackwatch status` names them."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchKeptTooLong
    expr: time() - blackwatch_kept_nodes_since_timestamp_seconds > 30 * 60
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.target }}: nodes have been kept Ready for over 30 minutes"
      description: "Reconnect their kubelets before maxDuration ends, or their pods are evicted. `blackwatch status` names them."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchKeepAliveFailing
    expr: blackwatch_keep_alive_failing == 1
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.target }}: nodes that are cut off are not being kept Ready"
      description: "Unless the controller-manager is held, their pods will be evicted. `blackwatch status` says why."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchWebhookBypassed
    expr: blackwatch_webhook_bypass_active == 1
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.target }}: webhook {{ $labels.webhook }} is being bypassed"
      description: "The control plane's requests skip this dead webhook. Mend its backend."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchBypassExpired
    expr: blackwatch_webhook_bypass_expired == 1
    for: 15s
    labels: {severity: critical}
    annotations:
      summary: "{{ $labels.target }}: the bypass of webhook {{ $labels.webhook }} has expired, and is still in force"
      description: "`blackwatch bypass {{ $labels.webhook }} --undo` removes it."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchCertificateExpiring
    expr: blackwatch_certificate_expiry_timestamp_seconds - time() < 7 * 24 * 3600
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.target }}: a certificate ({{ $labels.role }}) has under a week left"
      description: "`blackwatch status` says which one, and when it expires. Renew it."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchConfigRefused
    expr: blackwatch_config_last_reload_successful == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Blackwatch refused its config file
      description: "The last good config stays in use, but a restart would fail. `blackwatch status` shows the errors."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchProblem
    expr: blackwatch_problems > 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: Blackwatch cannot find its targets or cannot act on any
      description: "`blackwatch status` lists the problems at the top."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchOrphanedHold
    expr: blackwatch_orphaned_holds > 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Blackwatch holds something that its config does not cover
      description: "It stays held until its maxHold ends. `blackwatch status` names it, and `blackwatch release` puts it back."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

# What no single instance can say of itself.
- name: blackwatch-instances
  rules:
  - alert: BlackwatchAbsent
    expr: absent(blackwatch_build_info)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No instance of Blackwatch is being scraped
      description: "Nothing is protected, or nobody would hear of it."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchCannotNotify
    expr: blackwatch_receiver_up == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "Blackwatch cannot reach {{ $labels.receiver }}"
      description: "`blackwatch status` shows what the receiver answered."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md

  - alert: BlackwatchNoLeader
    # One for each Lease, since installations may share a job. The second half is for daemons that name none.
    expr: |
      max by (job, lease) (
        blackwatch_leader_lease
        or on (job, instance) (blackwatch_leader unless on (job, instance) blackwatch_dry_run == 1)
      ) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: "Every instance of {{ or $labels.lease $labels.job }} is standing by"
      description: "No API dependent will be held or released. Look for a webhook or permission that blocks the leader Lease."
      runbook_url: https://github.com/blackwatch-dev/blackwatch/blob/main/docs/on-call.md
