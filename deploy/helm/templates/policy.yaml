{{- /*
RBAC cannot tell a dry run from a real write, name what is yet to be created, or look at an object. This policy can.
It asks for the verbs "limited-write" and "write", so the roles alone say where real writes are meant.
*/}}
{{- if .Values.rbac.create }}
{{- include "blackwatch.refuseToStrand" . }}
{{- $name := include "blackwatch.qualifiedName" . }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "blackwatch.labels" . | nindent 4 }}
  annotations:
    blackwatch.dev/undoable: {{ include "blackwatch.undoable" . | quote }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
    - {apiGroups: [""], apiVersions: ["*"], operations: [DELETE], resources: [pods]}
    - {apiGroups: [apps], apiVersions: ["*"], operations: [UPDATE], resources: [deployments/status, statefulsets/status, daemonsets/status]}
    - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [persistentvolumeclaims/status]}
    {{- range include "blackwatch.dryRunRules" . | fromYamlArray }}
    - {apiGroups: {{ toJson .apiGroups }}, apiVersions: ["*"], operations: [CREATE, UPDATE], resources: {{ toJson .resources }}}
    {{- end }}
  matchConditions:
  - name: blackwatch
    expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "blackwatch.serviceAccount" . }}'
  variables:
  - name: probeLease
    expression: >-
      request.resource.resource == 'leases' && [dyn(object), dyn(oldObject)].all(lease, lease == null ||
      lease.metadata.name.startsWith('blackwatch-') && lease.spec.?holderIdentity.orValue('') == lease.metadata.name)
  - name: failingPod
    expression: >-
      request.resource.resource == 'pods' && request.operation == 'DELETE' &&
      dyn(oldObject).metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false)) &&
      !dyn(oldObject).status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
  - name: statusOnly
    expression: >-
      request.?subResource.orValue('') == 'status' && ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(key,
      dyn(object).metadata[?key] == dyn(oldObject).metadata[?key])
  validations:
  - expression: >-
      request.dryRun ||
      (variables.probeLease || variables.failingPod || variables.statusOnly) && authorizer.requestResource.check('limited-write').allowed() ||
      authorizer.requestResource.check('write').allowed()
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
{{- end }}
