{{/*
blackwatch.grants reads the config and returns the permissions that it needs in this cluster, as a YAML list of
RBAC rules. Each has one more key, "in": the namespaces where it applies, or ["*"] for the whole cluster.
A rule that is needed to undo a change also has "undoes": the kinds that may be changed, for _upgrade.tpl.

The verbs "limited-write", "keep-alive" and "write" mean nothing to RBAC. They tell policy.yaml which real writes are meant.

Some grants are wider than their use. RBAC knows no labels or patterns, so a selector or a placeholder gets the whole kind, and it
cannot limit nodes/proxy to one path. The policy does not confine a dependent's patch to our fields: it sees a write after mutating
webhooks have added to it, and could then refuse a release in mid-outage. No policy applies to webhook configurations.
A dry run gets the same grants, so that its status can say whether the daemon could act.

The needs are declared in internal/act/preflight/needs.go. `go test ./internal/cli/rbac` names each rule that differs from them.
*/}}
{{- define "blackwatch.grants" -}}
{{- $config := include "blackwatch.config" . | fromYaml }}
{{- $managed := not $config.management.kubeconfig }}
{{- if $managed }}
- {in: [{{ $config.leaderElection.namespace | quote }}], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {in: [{{ $config.leaderElection.namespace | quote }}], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update, write], resourceNames: [{{ $config.leaderElection.name | quote }}]}
{{- end }}
{{- range $target := $config.targets }}
  {{- $internal := $target.internal | default dict }}
  {{- $local := and (hasKey $target "internal") (not (or $internal.kubeconfig $internal.secret)) }}
  {{- $found := ($target.discover | default dict).namespaces | default (list "*") }}
  {{- $t := dict "spec" $target "local" $local "managed" $managed "found" $found "values" $.Values }}
  {{- if $managed }}{{ include "blackwatch.grants.discovery" $t }}{{ end }}
  {{- range concat ($target.probes | default list) (include "blackwatch.defaultProbes" $target | fromYamlArray) }}
    {{- if $local }}{{ include "blackwatch.grants.controlPlaneProbe" . }}{{ end }}
    {{- if ternary $local $managed (eq (.in | default "") "target") }}{{ include "blackwatch.grants.objectProbe" (list $t .) }}{{ end }}
  {{- end }}
  {{- range $target.dependents }}
    {{- if ternary $local $managed (eq (.in | default "") "target") }}{{ include "blackwatch.grants.dependent" (list $t .) }}{{ end }}
  {{- end }}
  {{- if $local }}{{ include "blackwatch.grants.remedies" $t }}{{ end }}
{{- end }}
{{- end -}}

{{/* Given a target: the default probes that it has, as a YAML list. They are those of config/default_probes.go. */}}
{{- define "blackwatch.defaultProbes" -}}
{{- $probes := list }}
{{- if hasKey . "defaultProbes" }}
  {{- $all := dict
    "apiserver" (dict "apiserver" dict)
    "discovery" (dict "discovery" dict)
    "webhooks" (dict "webhooks" dict)
    "lease-renewal" (dict "leaseRenewal" dict)
    "kube-controller-manager" (dict "controllerLease" (dict "name" "kube-controller-manager"))
    "kube-scheduler" (dict "controllerLease" (dict "name" "kube-scheduler"))
    "pending-work" (dict "pendingWork" dict)
    "node-leases" (dict "nodeLeases" dict)
    "nodes" (dict "nodes" dict)
    "kubelet-api" (dict "tunnel" (dict "request" "logs"))
    "workloads-kube-system" (dict "workloads" dict "in" "target")
  }}
  {{- $skip := (.defaultProbes | default dict).skip | default list }}
  {{- range $name, $probe := $all }}
    {{- if not (has $name $skip) }}{{ $probes = append $probes $probe }}{{ end }}
  {{- end }}
{{- end }}
{{- toYaml $probes }}
{{- end -}}

{{/* Given a target, a namespace as the config writes it, and the default of a static target: the value of "in". */}}
{{- define "blackwatch.in" -}}
{{- $t := index . 0 -}}
{{- $namespace := index . 1 | default (ternary "{namespace}" (index . 2) (hasKey $t.spec "discover")) | toString -}}
{{- if eq $namespace "{namespace}" }}{{ toJson $t.found }}
{{- else if contains "{" $namespace }}["*"]
{{- else }}{{ toJson (list $namespace) }}{{ end -}}
{{- end -}}

{{/* Given a name as the config writes it: the end of a rule that confines it to that object, if it is one object. */}}
{{- define "blackwatch.names" -}}
{{- if and . (not (contains "{" (toString .))) }}, resourceNames: [{{ quote . }}]{{ end -}}
{{- end -}}

{{/* Given a target and something with apiVersion and kind: its group and its resource, as a YAML map. */}}
{{- define "blackwatch.resource" -}}
{{- $object := index . 1 -}}
{{- $kind := required "config: a workload, annotation.object, field.object or resources probe has no kind" $object.kind -}}
{{- $version := $object.apiVersion | default "apps/v1" -}}
{{- $plural := printf "%ss" (lower $kind) -}}
{{- $plural = regexReplaceAll "(s|x|z|ch|sh)s$" $plural "${1}es" -}}
{{- $plural = regexReplaceAll "([^aeiou])ys$" $plural "${1}ies" -}}
group: {{ ternary (dir $version) "" (contains "/" $version) | quote }}
name: {{ get (index . 0).values.rbac.plurals $kind | default $plural | quote }}
{{- end -}}

{{- define "blackwatch.grants.discovery" -}}
{{- $t := . }}
{{- $discover := .spec.discover | default dict }}
{{- if hasKey $discover "gardener" }}
- {in: ["*"], apiGroups: [extensions.gardener.cloud], resources: [clusters], verbs: [get, list, watch]}
- {in: {{ toJson .found }}, apiGroups: [machine.sapcloud.io], resources: [machines], verbs: [list]}
{{- end }}
{{- if hasKey $discover "clusterAPI" }}
- {in: {{ toJson .found }}, apiGroups: [cluster.x-k8s.io], resources: [clusters, machines], verbs: [list, watch]}
{{- end }}
{{- if $discover.services }}
- {in: {{ toJson .found }}, apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
{{- end }}
{{- range $secret := compact (list $discover.secrets (.spec.internal | default dict).secret (.spec.external | default dict).secret) }}
- in: {{ include "blackwatch.in" (list $t $secret.namespace "*") }}
  apiGroups: [""]
  resources: [secrets]
  verbs: [list, watch]
  {{- if not (contains "{" $secret.name) }}
  resourceNames: [{{ $secret.name | quote }}]
  {{- end }}
{{- end }}
{{- end -}}

{{- define "blackwatch.grants.controlPlaneProbe" -}}
{{- if hasKey . "apiserver" }}
- {in: ["*"], nonResourceURLs: [/readyz/*, /openid/v1/jwks, /.well-known/openid-configuration], verbs: [get]}
- {in: ["*"], apiGroups: [""], resources: [namespaces], verbs: [list], resourceNames: [kube-system]}
- {in: [default], apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
- {in: [default], apiGroups: [""], resources: [services], verbs: [get], resourceNames: [kubernetes]}
- {in: [kube-system], apiGroups: [""], resources: [configmaps], verbs: [get], resourceNames: [kube-root-ca.crt]}
- {in: [kube-system], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
{{- end }}
{{- if hasKey . "discovery" }}
- {in: ["*"], apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}
{{- end }}
{{- if hasKey . "nodeLeases" }}
- {in: [kube-node-lease], apiGroups: [""], resources: [namespaces], verbs: [get]}
- {in: ["*"], apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list]}
{{- if eq ((.nodeLeases | default dict).askNodes | default "") "proxy" }}
- {in: ["*"], apiGroups: [""], resources: [nodes/proxy], verbs: [get]}
{{- end }}
{{- end }}
{{- if or (hasKey . "nodeLeases") (hasKey . "nodes") }}
- {in: ["*"], apiGroups: [""], resources: [nodes], verbs: [list]}
- {in: [kube-node-lease], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
{{- end }}
{{- with .controllerLease }}{{/* Without "write", its renewal can only be tried as a dry run. */}}
- {in: [{{ .namespace | default "kube-system" | quote }}], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [{{ .name | quote }}]}
{{- end }}
{{- if hasKey . "pendingWork" }}
{{- $controllers := (.pendingWork | default dict).controllers | default (list "kube-scheduler" "kube-controller-manager" "cloud-controller-manager") }}
- {in: [kube-system], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {in: [kube-system], apiGroups: [""], resources: [configmaps], verbs: [get], resourceNames: [kube-root-ca.crt]}
{{- if has "kube-scheduler" $controllers }}
- {in: ["*"], apiGroups: [""], resources: [pods], verbs: [list]}
{{- end }}
{{- if has "kube-controller-manager" $controllers }}
- {in: ["*"], apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [list]}
- {in: ["*"], apiGroups: [batch], resources: [jobs], verbs: [list]}
{{- end }}
{{- if has "cloud-controller-manager" $controllers }}
- {in: ["*"], apiGroups: [""], resources: [nodes], verbs: [list]}
{{- end }}
{{- end }}
{{- if hasKey . "leaseRenewal" }}
- {in: [{{ (.leaseRenewal | default dict).namespace | default "kube-system" | quote }}], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update, delete, limited-write]}
- {in: ["*"], apiGroups: [""], resources: [nodes], verbs: [list]}
{{- end }}
{{- if or (hasKey . "leaseRenewal") (hasKey . "controllerLease") }}
- {in: [kube-system], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get], resourceNames: [kube-controller-manager, kube-scheduler]}
- {in: [kube-system, kube-node-lease], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {in: ["*"], nonResourceURLs: [/metrics], verbs: [get]}
{{- end }}
{{- if hasKey . "tunnel" }}
{{- $namespace := (.tunnel | default dict).namespace | default "kube-system" | quote }}
- {in: [{{ $namespace }}], apiGroups: [""], resources: [pods], verbs: [list]}
{{- if eq ((.tunnel | default dict).request | default "") "logs" }}
- {in: [{{ $namespace }}], apiGroups: [""], resources: [pods/log], verbs: [get]}
- {in: ["*"], apiGroups: [""], resources: [nodes], verbs: [list]}
- {in: [kube-node-lease], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {in: ["*"], apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list]}
{{- else }}
- {in: [{{ $namespace }}], apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
{{- end }}
{{- end }}
{{- if hasKey . "webhooks" }}
- {in: ["*"], apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]}
- {in: ["*"], apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [list]}
- {in: ["*"], apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
- {in: ["*"], apiGroups: [""], resources: [namespaces], verbs: [list]}
- {in: ["*"], apiGroups: [""], resources: [services], verbs: [get]}
- {in: ["*"], apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
- {in: ["*"], nonResourceURLs: [/metrics], verbs: [get]}
{{- end }}
{{- end -}}

{{- define "blackwatch.grants.objectProbe" -}}
{{- $t := index . 0 }}
{{- $probe := index . 1 }}
{{- with $probe.endpoints }}
- {in: {{ include "blackwatch.in" (list $t .namespace "*") }}, apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
{{- end }}
{{- if hasKey $probe "workloads" }}
{{- $in := include "blackwatch.in" (list $t ($probe.workloads | default dict).namespace "kube-system") }}
- {in: {{ $in }}, apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list]}
- {in: {{ $in }}, apiGroups: [""], resources: [events], verbs: [list]}
{{- if not (hasKey $t.spec "discover") }}
- {in: {{ $in }}, apiGroups: [""], resources: [pods], verbs: [list]}
- {in: ["*"], apiGroups: [""], resources: [namespaces], verbs: [list], resourceNames: {{ $in }}}
{{- if has "kube-system" (fromJsonArray $in) }}
- {in: [kube-system], apiGroups: [""], resources: [services], verbs: [get]}
- {in: [kube-system], apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
{{- end }}
{{- end }}
{{- end }}
{{- with $probe.resources }}
{{- $resource := include "blackwatch.resource" (list $t .) | fromYaml }}
- {in: {{ include "blackwatch.in" (list $t .namespace "*") }}, apiGroups: [{{ quote $resource.group }}], resources: [{{ quote $resource.name }}], verbs: [list]}
{{- end }}
{{- end -}}

{{- define "blackwatch.grants.dependent" -}}
{{- $t := index . 0 }}
{{- $dependent := index . 1 }}
{{- if or $dependent.staticPod $dependent.systemdUnit }}
- {in: [default], apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}
{{- with $dependent.pods }}
- {in: {{ include "blackwatch.in" (list $t .namespace "*") }}, apiGroups: [""], resources: [pods], verbs: [list, delete, limited-write]}
{{- end }}
{{- with $subject := or $dependent.workload ($dependent.annotation | default $dependent.field | default dict).object }}
{{- $in := include "blackwatch.in" (list $t $subject.namespace "*") }}
{{- $resource := include "blackwatch.resource" (list $t $subject) | fromYaml }}
{{- $names := include "blackwatch.names" $subject.name }}
{{- $undoes := list }}
{{- if not $dependent.restart }}{{ $undoes = list (dict "change" "hold" "apiVersion" ($subject.apiVersion | default "apps/v1") "kind" $subject.kind) }}{{ end }}
- {in: {{ $in }}, apiGroups: [{{ quote $resource.group }}], resources: [{{ quote $resource.name }}], verbs: [get, list, watch, patch, write]{{ $names }}, undoes: {{ toJson $undoes }}}
{{- if $subject.name }}
- {in: {{ include "blackwatch.in" (list $t $subject.namespace "default") }}, apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}
{{- if $dependent.workload }}
- {in: {{ $in }}, apiGroups: [""], resources: [pods], verbs: [list]}
{{- end }}
{{- if and $dependent.workload (not $dependent.restart) }}
- {in: {{ $in }}, apiGroups: [{{ quote $resource.group }}], resources: [{{ printf "%s/scale" $resource.name | quote }}], verbs: [get, patch]{{ $names }}}
{{- if eq $resource.group "apps" }}{{/* To find holds that the config no longer covers. */}}
- {in: {{ $in }}, apiGroups: [apps], resources: [{{ quote $resource.name }}], verbs: [list]}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "blackwatch.grants.remedies" -}}
{{- if .spec.nodeKeepAlive }}
- {in: [kube-node-lease], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [patch, keep-alive]}
- {in: [kube-node-lease], apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create, delete, write], resourceNames: [blackwatch-keep-alive-released]}
- {in: ["*"], apiGroups: [""], resources: [nodes], verbs: [get, patch, keep-alive], undoes: [{change: taint, apiVersion: v1, kind: Node}]}
{{- end }}
{{- with .spec.zombies }}
{{- $in := .namespaces | default (list "*") | toJson }}
- {in: {{ $in }}, apiGroups: [apps], resources: [deployments, daemonsets, statefulsets], verbs: [list]}
- in: {{ $in }}
  apiGroups: [apps]
  resources: [deployments/status, daemonsets/status, statefulsets/status]
  verbs: [patch, limited-write]
  undoes:
  - {change: mark, apiVersion: apps/v1, kind: Deployment}
  - {change: mark, apiVersion: apps/v1, kind: DaemonSet}
  - {change: mark, apiVersion: apps/v1, kind: StatefulSet}
- {in: {{ $in }}, apiGroups: [""], resources: [persistentvolumeclaims], verbs: [list]}
- in: {{ $in }}
  apiGroups: [""]
  resources: [persistentvolumeclaims/status]
  verbs: [patch, limited-write]
  undoes: [{change: mark, apiVersion: v1, kind: PersistentVolumeClaim}]
{{- end }}
{{- $bypasses := (.spec.webhookBypass | default dict).webhooks }}
{{- if or $bypasses (not .spec.discover) }}{{/* Any daemon looks for a bypass that has outlived its time. */}}
- {in: ["*"], apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]}
{{- end }}
{{- if $bypasses }}
{{- if not .values.rbac.webhookConfigurations }}
  {{- fail (printf "target %v may bypass %s: set rbac.webhookConfigurations to the names of the configurations that have those webhooks, as `kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations` lists them" .spec.name (join ", " $bypasses)) }}
{{- end }}
- in: ["*"]
  apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [patch]
  resourceNames: {{ toJson .values.rbac.webhookConfigurations }}
  undoes:
  - {change: bypass, apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration}
  - {change: bypass, apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration}
{{- end }}
{{- end -}}

{{/*
rbac.dryRunRules with their verbs, as a YAML list. It is empty unless a webhooks probe looks at this cluster.
The default one gets only creations, which disclose no object.
*/}}
{{- define "blackwatch.dryRunRules" -}}
{{- $verbs := list }}
{{- range $target := .Values.config.targets }}
  {{- $internal := $target.internal | default dict }}
  {{- if not (or $internal.kubeconfig $internal.secret) }}
    {{- range include "blackwatch.defaultProbes" $target | fromYamlArray }}
      {{- if hasKey . "webhooks" }}{{ $verbs = $verbs | default (list "create") }}{{ end }}
    {{- end }}
    {{- range $target.probes }}
      {{- if hasKey . "webhooks" }}{{ $verbs = list "create" "patch" "list" }}{{ end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $rules := list }}
{{- range ternary $.Values.rbac.dryRunRules list (not (empty $verbs)) }}
  {{- $rules = append $rules (dict "apiGroups" .apiGroups "resources" .resources "verbs" $verbs) }}
  {{- range concat .apiGroups .resources }}
    {{- if or (contains "*" .) (has . (list "secrets" "admissionregistration.k8s.io")) }}
      {{- fail (printf "rbac.dryRunRules may not have %q: no policy can confine it, or a dry run would disclose it" .) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- toYaml $rules }}
{{- end -}}

{{/* A role and its binding. Given the root, the name, the namespace ("*" for the whole cluster) and the rules. */}}
{{- define "blackwatch.role" -}}
{{- $kind := ternary "ClusterRole" "Role" (eq .namespace "*") }}
{{- $metadata := dict "name" .name "labels" (include "blackwatch.labels" .root | fromYaml) }}
{{- if eq $kind "Role" }}{{ $_ := set $metadata "namespace" .namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
{{ toYaml .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ .name }}}
subjects:
- {kind: ServiceAccount, namespace: {{ .root.Release.Namespace | quote }}, name: {{ include "blackwatch.serviceAccount" .root | quote }}}
{{- end -}}
