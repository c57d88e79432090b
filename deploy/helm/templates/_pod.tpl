{{/* What the daemon and the uninstall hook share: of the pod's spec, and of its container. */}}
{{- define "blackwatch.pod" -}}
serviceAccountName: {{ include "blackwatch.serviceAccount" . | quote }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
volumes:
- name: config
  {{- if .Values.config.notify }}
  secret: {secretName: {{ include "blackwatch.fullname" . }}}
  {{- else }}
  configMap: {name: {{ include "blackwatch.fullname" . }}}
  {{- end }}
- name: state
  emptyDir: {}
{{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 0 }}
{{- end }}
{{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{- toYaml (dict $key .) | nindent 0 }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "blackwatch.container" -}}
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- with .Values.extraEnv }}
env:
  {{- toYaml . | nindent 0 }}
{{- end }}
resources:
  {{- toYaml .Values.resources | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
- {name: config, mountPath: /etc/blackwatch, readOnly: true}
- {name: state, mountPath: /var/lib/blackwatch}
{{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 0 }}
{{- end }}
{{- end -}}

{{- define "blackwatch.nodeAffinity" -}}
nodeAffinity:
  preferredDuringSchedulingIgnoredDuringExecution:
  - weight: 50
    preference:
      matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
{{- end -}}
