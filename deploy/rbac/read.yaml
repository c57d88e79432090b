# What the probes read. The group suits a client certificate with O=blackwatch; bind your own subject otherwise.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: blackwatch-read
rules:
# apiserver, discovery
- nonResourceURLs: [/readyz, /readyz/*, /api, /api/*, /apis, /apis/*, /openid/v1/jwks, /.well-known/openid-configuration]
  verbs: [get]
- apiGroups: [apiregistration.k8s.io]
  resources: [apiservices]
  verbs: [list]
# nodeLeases, controllerLease, nodes
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list]
- apiGroups: [""]
  resources: [nodes]
  verbs: [list]
- apiGroups: [certificates.k8s.io]
  resources: [certificatesigningrequests]
  verbs: [list]
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [kube-node-lease]
  verbs: [get]
# webhooks
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, validatingadmissionpolicies, validatingadmissionpolicybindings]
  verbs: [list]
- apiGroups: [apiextensions.k8s.io]
  resources: [customresourcedefinitions]
  verbs: [list]
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list]
- nonResourceURLs: [/metrics]
  verbs: [get]
# webhooks, endpoints
- apiGroups: [""]
  resources: [services]
  verbs: [get]
- apiGroups: [discovery.k8s.io]
  resources: [endpointslices]
  verbs: [list, watch]
# pendingWork
- apiGroups: [""]
  resources: [pods]
  verbs: [list]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [kube-root-ca.crt]
  verbs: [get]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
# workloads, pendingWork
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets, replicasets]
  verbs: [list]
- apiGroups: [""]
  resources: [events]
  verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: blackwatch-read
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: blackwatch-read}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: blackwatch}
---
# kubelet-api asks for an empty piece of a log, to see that the apiserver reaches the kubelets.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: blackwatch-read, namespace: kube-system}
rules:
- apiGroups: [""]
  resources: [pods/log]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: blackwatch-read, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: blackwatch-read}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: blackwatch}
