{{- /* The webhooks probe's dry runs need write verbs. policy.yaml confines the same list. */}}
{{- $granted := list }}
{{- range include "blackwatch.dryRunRules" . | fromYamlArray }}
  {{- $granted = append $granted (dict "apiGroups" .apiGroups "resources" .resources "verbs" (list "create" "patch" "list")) }}
{{- end }}
{{- if and $granted .Values.rbac.create }}
{{ include "blackwatch.role" (dict "root" . "name" (printf "%s.dry-run" (include "blackwatch.qualifiedName" .)) "namespace" "*" "rules" $granted) }}
{{- end }}
