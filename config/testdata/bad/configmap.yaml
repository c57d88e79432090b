apiVersion: v1
kind: ServiceAccount
metadata: {name: blackwatch}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: blackwatch}
data:
  notes.txt: for people
  config.yaml: |

    apiVersion: blackwatch.dev/v1
    kind: Config
    targets:
    - name: prod
      internal: {}
      timeout: 5  # error: has no unit
      probes: []  # error: has no probes
