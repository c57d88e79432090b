# What the webhooks probe sends. RBAC cannot tell a dry run from a real write, so a policy does (Kubernetes 1.30 or later).
# The policy comes first, so that the role is never in force without it.
#
# To reach a webhook on another resource, add that resource to BOTH the policy and the role. Never add "*",
# admission policies or webhook configurations, which no policy can guard, or Secrets: a dry run returns the object.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: blackwatch-dry-run
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [configmaps, pods, services, persistentvolumeclaims, namespaces, nodes, pods/status, nodes/status]
    - apiGroups: [apps]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [deployments, statefulsets, daemonsets, replicasets]
    - apiGroups: [batch]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [jobs, cronjobs]
    - apiGroups: [networking.k8s.io]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [ingresses]
    - apiGroups: [coordination.k8s.io]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [leases]
  matchConditions:
  # The same subjects as in the ClusterRoleBinding below.
  - name: blackwatch
    expression: has(request.userInfo.groups) && 'blackwatch' in request.userInfo.groups
  # The daemon has a few real writes to make. A role allows them with "limited-write" or "write", which only a policy reads.
  variables:
  - name: probeLease
    expression: >-
      request.resource.resource == 'leases' && [dyn(object), dyn(oldObject)].all(lease, lease == null ||
      lease.metadata.name.startsWith('blackwatch-') && lease.spec.?holderIdentity.orValue('') == lease.metadata.name)
  validations:
  - expression: >-
      request.dryRun ||
      variables.probeLease && authorizer.requestResource.check('limited-write').allowed() ||
      authorizer.requestResource.check('write').allowed()
    message: Blackwatch may send only dry runs here, unless a role grants it the verb "write"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: blackwatch-dry-run
spec:
  policyName: blackwatch-dry-run
  validationActions: [Deny]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: blackwatch-dry-run
rules:
# An update needs an object, and list finds one.
- apiGroups: [""]
  resources: [configmaps, pods, services, persistentvolumeclaims, namespaces, nodes]
  verbs: [create, patch, list]
- apiGroups: [""]
  resources: [pods/status, nodes/status]
  verbs: [patch]
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets]
  verbs: [create, patch, list]
- apiGroups: [batch]
  resources: [jobs, cronjobs]
  verbs: [create, patch, list]
- apiGroups: [networking.k8s.io]
  resources: [ingresses]
  verbs: [create, patch, list]
# update is for leaseRenewal under `check`.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create, patch, update, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: blackwatch-dry-run
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: blackwatch-dry-run}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: blackwatch}
