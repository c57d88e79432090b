apiVersion: v1
kind: ConfigMap
metadata: {name: dependency-watchdog-prober-config, namespace: garden}
data:
  dep-config.yaml: |
    internalKubeConfigSecretName: inside
    externalKubeConfigSecretName: outside
    successThreshold: 2
    failureThreshold: 4
    internalProbeFailureBackoffDuration: 30s
    dependentResourceInfos:
    - ref: {apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager}
      scaleDown: {level: 1}
      scaleUp: {level: 0}
