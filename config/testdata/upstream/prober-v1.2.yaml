kubeconfigSecretName: probe  # encoding/json takes a key in any case
probeInterval: 20s
initialDelay: 0s
probeTimeout: 7s
backoffJitterFactor: 0.2
kcmNodeMonitorGraceDuration: 2m
nodeLeaseFailureFraction: 0.5
dependentResourceInfos:
- ref: {apiVersion: apps/v1, kind: StatefulSet, name: store}
  optional: true
  scaleDown: {level: 1, initialDelay: 2s, timeout: 3s}
  scaleUp: {level: 2, initialDelay: 4s, timeout: 5s}
