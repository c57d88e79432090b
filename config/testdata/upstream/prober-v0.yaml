namespace: shoot--a--b
probes:
- name: shoot-kube-apiserver
  probe:
    internal: {kubeconfigSecretName: inside}
    external: {kubeconfigSecretName: outside}
    periodSeconds: 25
    initialDelaySeconds: 5
    failureThreshold: 2
  dependantScales:
  - scaleRef: {apiVersion: apps/v1, kind: Deployment, name: second}
    scaleRefDependsOn: [{apiVersion: apps/v1, kind: Deployment, name: first}]
    scaleUpDelaySeconds: 60
  - scaleRef: {apiVersion: apps/v1, kind: Deployment, name: first}
    scaleDownDelaySeconds: 3
    replicas: 1
  - scaleRef: {apiVersion: apps/v1, kind: Deployment, name: third}
