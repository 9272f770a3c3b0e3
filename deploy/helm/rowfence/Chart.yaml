apiVersion: v2
name: rowfence
description: A tool server bound to loopback, with the rowfence gateway beside it in the same pod
type: application
version: 0.1.0
appVersion: 0.1.0
# For init containers that keep running, and the sleep of a preStop hook.
kubeVersion: ">=1.30.0-0"
