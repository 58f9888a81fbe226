# A machine that you switch on and off yourself. The operator asks you to with the Event
# ButtonRequested, and with an alert if you use the chart's Prometheus rules.
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: tower-02
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: tower-02.homelab.local
  pricing: {hourlyRate: 0.04, podRate: 0.001}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  power:
    manual:
      instructions: The grey tower behind the printer.
