# The soak's config. Each daemon has a copy, beside its own kubeconfig.
apiVersion: blackwatch.dev/v1
kind: Config
management: {kubeconfig: kubeconfig}
leaderElection: {namespace: default, name: blackwatch, leaseDuration: 6s, renewDeadline: 4s, retryPeriod: 1s}
targets:
- name: tenants
  discover: {secrets: {name: "{cluster}-kubeconfig", selector: tenant}}
  internal: {secret: {name: "{cluster}-kubeconfig", key: internal}}
  external: {secret: {name: "{cluster}-kubeconfig", key: external}}
  interval: 1s
  timeout: 3s
  initialDelay: 0s
  probes:
  - {name: load-balancer, apiserver: {via: external}}
  - {name: kubelets, nodeLeases: {gracePeriod: 8s, nodeSelector: "tenant={cluster}"}}
  dependents:
  - {workload: {kind: Deployment, name: machines}, dependsOn: [load-balancer, kubelets], scaleDown: {level: 0}, scaleUp: {level: 1, delay: 2s}}
  - {workload: {kind: Deployment, name: controllers}, dependsOn: [kubelets], scaleDown: {level: 1, maxHold: 15s}, scaleUp: {level: 0}}
  - {workload: {kind: Deployment, name: stopped}, dependsOn: [load-balancer, kubelets], scaleDown: {level: 0}, scaleUp: {level: 0}}
  - annotation: {object: {apiVersion: v1, kind: ConfigMap, name: health-check}, key: cluster.x-k8s.io/paused}
    dependsOn: [load-balancer]
    scaleDown: {}
    scaleUp: {}

- name: shop
  internal: {kubeconfig: kubeconfig}
  interval: 1s
  timeout: 3s
  initialDelay: 0s
  probes:
  - {name: controller, controllerLease: {namespace: shop, name: controller, staleAfter: 5s}}
  - {name: admission, webhooks: {}}
  zombies: {dependsOn: [controller], namespaces: [shop]}
  webhookBypass: {webhooks: [policy.example.com], maxDuration: 1h}
