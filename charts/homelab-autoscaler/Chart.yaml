apiVersion: v2
name: homelab-autoscaler
description: Lets the stock Kubernetes cluster-autoscaler power physical machines on and off.
type: application
version: 0.1.0
appVersion: 0.1.0
# The webhooks need match conditions, and the operator's pod the preStop action `sleep`.
kubeVersion: ">=1.30.0-0"
keywords: [cluster-autoscaler, bare-metal, power, ipmi, redfish, wake-on-lan]
