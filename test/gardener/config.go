package gardener

// The Leases, in Namespace.
const (
	ProberLease = "dwd-prober-leader-election"
	WeederLease = "dwd-weeder-leader-election"
)

// ProberConfig is what Gardener sets. A test may add top-level keys, such as
// initialDelay, whose default is 30s.
const ProberConfig = `kubeConfigSecretName: ` + ProbeSecret + `
probeInterval: 30s
dependentResourceInfos:
- ref: {apiVersion: apps/v1, kind: Deployment, name: kube-controller-manager}
  optional: false
  scaleUp: {level: 0}
  scaleDown: {level: 1}
- ref: {apiVersion: apps/v1, kind: Deployment, name: machine-controller-manager}
  optional: false
  scaleUp: {level: 1, initialDelay: 30s}
  scaleDown: {level: 0}
- ref: {apiVersion: apps/v1, kind: Deployment, name: cluster-autoscaler}
  optional: true
  scaleUp: {level: 2}
  scaleDown: {level: 0}
`

// WeederConfig is what Gardener sets.
const WeederConfig = `watchDuration: 5m
servicesAndDependantSelectors:
  etcd-main-client:
    podSelectors:
    - matchExpressions:
      - {key: gardener.cloud/role, operator: In, values: [controlplane]}
      - {key: role, operator: In, values: [apiserver]}
  kube-apiserver:
    podSelectors:
    - matchExpressions:
      - {key: gardener.cloud/role, operator: In, values: [controlplane]}
      - {key: role, operator: NotIn, values: [main, apiserver]}
`

// ProberArgs returns Gardener's command line, and a kubeconfig in place of the
// pod's token. A later flag overrides an earlier one. The default addresses are
// not on loopback, so add --metrics-bind-addr, --health-bind-addr and --pprof-bind-addr.
func ProberArgs(configFile, kubeconfig string) []string {
	return []string{
		"prober", "--config-file=" + configFile, "--kube-api-qps=20.0", "--kube-api-burst=100",
		"--zap-log-level=INFO", "--enable-leader-election=true", "--kubeconfig=" + kubeconfig,
	}
}

// WeederArgs is ProberArgs for the weeder.
func WeederArgs(configFile, kubeconfig string) []string {
	return []string{"weeder", "--config-file=" + configFile, "--enable-leader-election=true", "--kubeconfig=" + kubeconfig}
}
