namespace: shop
services:
  postgres:
    dependantPods:
    - name: web
      selector: {matchLabels: {app: web}}
    - name: workers
      selector:
        matchExpressions:
        - {key: queue, operator: Exists}
