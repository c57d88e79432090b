{{- if .Values.rbac.create }}
{{- $rules := dict }}
{{- range $grant := include "blackwatch.grants" . | fromYamlArray }}
  {{- if kindIs "string" $grant }}{{ fail (printf "cannot derive RBAC from config: %s" $grant) }}{{ end }}
  {{- range $namespace := $grant.in }}
    {{- $_ := set $rules $namespace (append (get $rules $namespace | default list) (omit $grant "in" "undoes")) }}
  {{- end }}
{{- end }}
{{- with .Values.rbac.extraRules }}
  {{- $_ := set $rules "*" (concat (get $rules "*" | default list) .) }}
{{- end }}
{{- range $namespace, $list := $rules }}
{{ include "blackwatch.role" (dict "root" $ "name" (include "blackwatch.qualifiedName" $) "namespace" $namespace "rules" (uniq $list)) }}
{{- end }}
{{- end }}
