# A server whose BMC speaks IPMI over LAN. The user needs the Operator privilege.
# Create the Secret first:
#   kubectl -n homelab-autoscaler-system create secret generic rack-01-bmc \
#     --from-literal=password=...
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: rack-01
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: rack-01.homelab.local
  pricing: {hourlyRate: 0.04, podRate: 0.001}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  power:
    ipmi:
      host: rack-01-bmc.homelab.local
      username: admin
      secretName: rack-01-bmc
