# What the packaged config needs, for certificates in the group blackwatch.
# Units and static pods are handled on the host, and need only their Events here.
#
# RBAC cannot tell a dry run from a real write, list the Leases that the hosts' probes name, or confine a patch to one field.
# This policy does (Kubernetes 1.30 or later).
# Only it reads the verbs "limited-write", "keep-alive" and "write". It comes first, so that the roles are never in force without it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: blackwatch-host}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [coordination.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [leases]}
    - {apiGroups: [""], apiVersions: ["*"], operations: [UPDATE], resources: [nodes]}
    # The same as in the role blackwatch-host-dry-run.
    - {apiGroups: [""], apiVersions: ["*"], operations: [CREATE], resources: [configmaps, pods, services, persistentvolumeclaims, namespaces, nodes]}
    - {apiGroups: [apps], apiVersions: ["*"], operations: [CREATE], resources: [deployments, statefulsets, daemonsets, replicasets]}
    - {apiGroups: [batch], apiVersions: ["*"], operations: [CREATE], resources: [jobs, cronjobs]}
    - {apiGroups: [networking.k8s.io], apiVersions: ["*"], operations: [CREATE], resources: [ingresses]}
  matchConditions:
  - name: blackwatch
    expression: has(request.userInfo.groups) && 'blackwatch' in request.userInfo.groups
  variables:
  - name: probeLease
    expression: >-
      request.resource.resource == 'leases' && [dyn(object), dyn(oldObject)].all(lease, lease == null ||
      lease.metadata.name.startsWith('blackwatch-') && lease.spec.?holderIdentity.orValue('') == lease.metadata.name)
  - name: sameMetadata
    expression: >-
      ['labels', 'annotations', 'ownerReferences', 'finalizers'].all(key, dyn(object).metadata[?key] == dyn(oldObject).metadata[?key])
  - name: changedInSpec
    expression: >-
      (dyn(object).spec.map(key, key) + dyn(oldObject).spec.map(key, key)).filter(key, dyn(object).spec[?key] != dyn(oldObject).spec[?key])
  - name: nodeRenewal
    expression: >-
      request.resource.resource == 'leases' && request.operation == 'UPDATE' && variables.sameMetadata &&
      variables.changedInSpec.all(key, key == 'renewTime') && has(dyn(object).spec.renewTime) && has(dyn(oldObject).spec.renewTime) &&
      timestamp(dyn(object).spec.renewTime) >= timestamp(dyn(oldObject).spec.renewTime) &&
      timestamp(dyn(object).spec.renewTime) <= timestamp(dyn(oldObject).spec.renewTime) + duration('1ms')
  - name: otherTaints
    expression: >-
      [dyn(object), dyn(oldObject)].map(node, node.spec.?taints.orValue([]).filter(taint,
      taint.key != 'status-taint.cluster-autoscaler.kubernetes.io/blackwatch-kept-ready' || taint.effect != 'NoSchedule'))
  - name: keptTaint
    expression: >-
      request.resource.resource == 'nodes' && request.?subResource.orValue('') == '' && request.operation == 'UPDATE' && variables.sameMetadata &&
      variables.changedInSpec.all(key, key == 'taints') && variables.otherTaints[0] == variables.otherTaints[1]
  validations:
  - expression: >-
      request.dryRun ||
      variables.probeLease && authorizer.requestResource.check('limited-write').allowed() ||
      (variables.nodeRenewal || variables.keptTaint) && authorizer.requestResource.check('keep-alive').allowed() ||
      (request.operation != 'CREATE' || request.resource.resource == 'leases') && authorizer.requestResource.check('write').allowed()
    message: Blackwatch may send only dry runs here, unless a role grants it the verb "write"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: blackwatch-host}
spec: {policyName: blackwatch-host, validationActions: [Deny]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: blackwatch-host}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get, list, patch, keep-alive]}
- {nonResourceURLs: [/metrics, /readyz/*, /openid/v1/jwks, /.well-known/openid-configuration], verbs: [get]}
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list]}
- {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list]}
- {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [list]}
# The default probes: what webhooks and policies cover and call, and the work that waits for a controller.
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [list]}
- {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list]}
- {apiGroups: [""], resources: [services], verbs: [get]}
- {apiGroups: [""], resources: [namespaces, pods], verbs: [list]}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [list]}
- {apiGroups: [batch], resources: [jobs], verbs: [list]}
---
# Dry runs through the webhooks. The policy refuses every real creation.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: blackwatch-host-dry-run}
rules:
- {apiGroups: [""], resources: [configmaps, pods, services, persistentvolumeclaims, namespaces, nodes], verbs: [create]}
- {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets, replicasets], verbs: [create]}
- {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [create]}
- {apiGroups: [networking.k8s.io], resources: [ingresses], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: blackwatch-host-dry-run}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: blackwatch-host-dry-run}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: blackwatch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: blackwatch-host}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: blackwatch-host}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: blackwatch}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: blackwatch-host, namespace: kube-node-lease}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list, patch, keep-alive]}
# The record of `blackwatch release`.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [blackwatch-keep-alive-released], verbs: [create, delete, write]}
- {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: blackwatch-host, namespace: kube-node-lease}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: blackwatch-host}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: blackwatch}
---
# A held static pod gets an Event on its Node, and those live in this namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: blackwatch-host, namespace: default}
rules:
- {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: blackwatch-host, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: blackwatch-host}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: blackwatch}
---
# The controllers' Leases are read, and their renewals tried as dry runs.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: blackwatch-host, namespace: kube-system}
rules:
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, list, create, update, limited-write]}
- {apiGroups: [""], resources: [events], verbs: [list]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [kube-root-ca.crt], verbs: [get]}
# The name of the config's leaderElection.
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [blackwatch], verbs: [write]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: blackwatch-host, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: blackwatch-host}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: blackwatch}
