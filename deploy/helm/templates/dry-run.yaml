{{- /* The webhooks probe's dry runs need write verbs. One list makes both the role and the policy that confines it. */}}
{{- $wanted := false }}
{{- range $target := .Values.config.targets }}
  {{- $internal := $target.internal | default dict }}
  {{- range $target.probes }}
    {{- if and (hasKey . "webhooks") (not (or $internal.kubeconfig $internal.secret)) }}{{ $wanted = true }}{{ end }}
  {{- end }}
{{- end }}
{{- if and $wanted .Values.rbac.create }}
{{- $name := printf "%s.dry-run" (include "blackwatch.qualifiedName" .) }}
{{- $rules := .Values.rbac.dryRunRules }}
{{- range $rules }}
  {{- range concat .apiGroups .resources }}
    {{- if or (contains "*" .) (has . (list "secrets" "admissionregistration.k8s.io")) }}
      {{- fail (printf "rbac.dryRunRules may not have %q: no policy can confine it, or a dry run would disclose it" .) }}
    {{- end }}
  {{- end }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "blackwatch.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    {{- range $rules }}
    - {apiGroups: {{ toJson .apiGroups }}, apiVersions: ["*"], operations: [CREATE, UPDATE], resources: {{ toJson .resources }}}
    {{- end }}
  matchConditions:
  - name: blackwatch
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "blackwatch.serviceAccount" . }}'
  validations:
  - expression: request.dryRun || authorizer.requestResource.check('write').allowed()
    message: Blackwatch may send only dry runs here, unless a role grants it the verb "write"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "blackwatch.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- $granted := list }}
{{- range $rules }}
  {{- $granted = append $granted (dict "apiGroups" .apiGroups "resources" .resources "verbs" (list "create" "patch" "list")) }}
{{- end }}
{{ include "blackwatch.role" (dict "root" . "name" $name "namespace" "*" "rules" $granted) }}
{{- end }}
