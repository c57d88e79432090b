# dependency-watchdog's own format, for `blackwatch weeder --config-file`.
watchDuration: 5m
servicesAndDependantSelectors:
  etcd-main-client:
    podSelectors:
    - matchLabels: {gardener.cloud/role: controlplane, role: apiserver}
  kube-apiserver:
    podSelectors:
    - matchLabels: {gardener.cloud/role: controlplane}
      matchExpressions:
      - {key: role, operator: NotIn, values: [main, apiserver]}
