{{- define "blackwatch.fullname" -}}
{{- ternary .Release.Name (printf "%s-blackwatch" .Release.Name) (contains "blackwatch" .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end -}}

{{/* For objects outside the release's namespace, where two releases of one name would collide. */}}
{{- define "blackwatch.qualifiedName" -}}
{{ include "blackwatch.fullname" . }}.{{ .Release.Namespace }}
{{- end -}}

{{- define "blackwatch.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "blackwatch.fullname" .) -}}
{{- end -}}

{{- define "blackwatch.selector" -}}
app.kubernetes.io/name: blackwatch
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "blackwatch.labels" -}}
{{ include "blackwatch.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{- define "blackwatch.metadata" -}}
name: {{ include "blackwatch.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "blackwatch.labels" . | nindent 2 }}
{{- end -}}

{{/* The config that the daemon gets. */}}
{{- define "blackwatch.config" -}}
{{- $election := dict "namespace" .Release.Namespace "name" (include "blackwatch.fullname" .) -}}
{{- $defaults := dict "apiVersion" "blackwatch.dev/v1" "kind" "Config" "management" dict "leaderElection" $election -}}
{{- $config := mergeOverwrite $defaults (deepCopy .Values.config) -}}
{{- range $target := $config.targets -}}
  {{- range $key := list "discover" "zombies" -}}
    {{- $section := get $target $key -}}
    {{- if and $section $.Values.namespaces -}}
      {{- $_ := set $section "namespaces" ($section.namespaces | default $.Values.namespaces) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- toYaml $config -}}
{{- end -}}
