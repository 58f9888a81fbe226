# A server whose BMC speaks Redfish. The user needs the Operator role.
# Create the Secret first:
#   kubectl -n homelab-autoscaler-system create secret generic rack-02-bmc \
#     --from-literal=password=...
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: rack-02
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: rack-02.homelab.local
  pricing: {hourlyRate: 0.04, podRate: 0.001}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  power:
    redfish:
      url: https://rack-02-bmc.homelab.local
      username: admin
      secretName: rack-02-bmc
      # A BMC's factory certificate is self-signed. To trust it, paste it or its CA here:
      # caBundle: |
      #   -----BEGIN CERTIFICATE-----
      #   ...
