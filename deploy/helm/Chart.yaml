apiVersion: v2
name: blackwatch
description: Watches Kubernetes control planes, names what has gone black, and holds the controllers that would make it worse
type: application
version: 0.1.0
appVersion: 0.1.0
home: https://github.com/blackwatch-dev/blackwatch
annotations:
  licenses: Apache-2.0
