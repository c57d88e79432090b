# dependency-watchdog's own format, for `blackwatch prober --config-file`.
kubeConfigSecretName: shoot-access-dependency-watchdog-probe
probeInterval: 30s
dependentResourceInfos:
- ref: {apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager}
  scaleDown: {level: 1}
  scaleUp: {level: 0}
- ref: {apiVersion: apps/v1, kind: Deployment, name: machine-controller-manager}
  scaleDown: {level: 0}
  scaleUp: {level: 1, initialDelay: 30s}
- ref: {apiVersion: apps/v1, kind: Deployment, name: cluster-autoscaler}
  optional: true
  scaleDown: {level: 0}
  scaleUp: {level: 2}
