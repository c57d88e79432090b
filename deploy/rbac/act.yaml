# The daemon's own Leases, and zombie marks. Dependents are granted by name, so their roles come from `blackwatch rbac`.
#
# The policy confines these writes where RBAC cannot (Kubernetes 1.30 or later). Only it reads the verbs "limited-write"
# and "write". It comes first, so that the roles are never in force without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: blackwatch-act}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
    - {apiGroups: [apps], apiVersions: ["*"], operations: [UPDATE], resources: [deployments/status, statefulsets/status, daemonsets/status]}
    - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [persistentvolumeclaims/status]}
  matchConditions:
  - name: blackwatch
    expression: has(request.userInfo.groups) && 'blackwatch' in request.userInfo.groups
  variables:
  - name: probeLease
    expression: >-
      request.resource.resource == 'leases' && [dyn(object), dyn(oldObject)].all(lease, lease == null ||
      lease.metadata.name.startsWith('blackwatch-') && lease.spec.?holderIdentity.orValue('') == lease.metadata.name)
  - name: statusOnly
    expression: >-
      request.?subResource.orValue('') == 'status' && ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(key,
      dyn(object).metadata[?key] == dyn(oldObject).metadata[?key])
  validations:
  - expression: >-
      request.dryRun ||
      (variables.probeLease || variables.statusOnly) && authorizer.requestResource.check('limited-write').allowed() ||
      authorizer.requestResource.check('write').allowed()
    message: Blackwatch may send only dry runs here, unless a role grants it the verb "write"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: blackwatch-act}
spec: {policyName: blackwatch-act, validationActions: [Deny]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: blackwatch-leases
  namespace: kube-system
rules:
# leaseRenewal has a Lease for each instance, and clears those of departed ones.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, create, update, delete, limited-write]
# The name of the config's leaderElection.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [blackwatch]
  verbs: [write]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: blackwatch-leases
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: blackwatch-leases}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: blackwatch}
---
# Zombie marks. It is bound to nobody; bind it in each of zombies.namespaces:
#   kubectl create rolebinding blackwatch-zombies -n shop --clusterrole blackwatch-zombies --group blackwatch
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: blackwatch-zombies
rules:
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [list]
- apiGroups: [apps]
  resources: [deployments/status, statefulsets/status, daemonsets/status]
  verbs: [patch, limited-write]
- apiGroups: [""]
  resources: [persistentvolumeclaims]
  verbs: [list]
- apiGroups: [""]
  resources: [persistentvolumeclaims/status]
  verbs: [patch, limited-write]
