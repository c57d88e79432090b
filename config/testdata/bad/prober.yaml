kubeConfigSecretName: Probe  # error: kubeConfigSecretName: "Probe" is not a Kubernetes name
probeInterval: 30  # error: probeInterval: the duration 30 has no unit
probeTimeot: 1s  # error: unknown key, ignored; did you mean "probeTimeout"?
nodeLeaseFailureFraction: 60  # error: nodeLeaseFailureFraction: 60 is not a fraction
kcmNodeMonitorGraceDuration: 0s  # error: kcmNodeMonitorGraceDuration: must be more than zero
dependentResourceInfos:
- ref: {apiVersion: apps/v1, kind: Deployment, name: a}
  scaleDown: {level: 0}
  scaleUp: {level: 0, initialDelay: -1s}  # error: dependentResourceInfos[0].scaleUp.initialDelay: cannot be negative
- ref: {apiVersion: apps/v1, kind: Deployment, name: a}  # error: this one and dependentResourceInfos[0].ref on line 7
  scaleDown: {level: 0}
  scaleUp: {level: 0}
- {scaleDown: {level: 0}, scaleUp: {level: 0}}  # error: dependentResourceInfos[2].ref: is missing
- {ref: {kind: Deployment, name: b}, scaleUp: {level: 0}}  # error: dependentResourceInfos[3].scaleDown: is missing
