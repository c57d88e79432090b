namespace: Shoot  # error: namespace: "Shoot" cannot be a namespace
probes:
- name: a
  probe:  # error: probes[0].probe.external.kubeconfigSecretName: is missing
    internal: {kubeconfigSecretName: a}
    periodSeconds: 30s  # error: periodSeconds: "30s" is not a number
  dependantScales:
  - scaleRef: &a {kind: Deployment, name: a}
    scaleRefDependsOn: [{kind: Deployment, name: b}]
  - scaleRef: {kind: Deployment, name: b}
    scaleRefDependsOn: [*a]  # error: depends on this resource in turn
