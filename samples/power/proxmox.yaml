# The virtual machine 101 on the Proxmox VE node pve. The API token power@pve!autoscaler needs
# VM.PowerMgmt and VM.Audit on /vms/101. Put the token's secret value in a Secret first:
#   kubectl -n homelab-autoscaler-system create secret generic proxmox \
#     --from-literal=token=...
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: vm-101
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: vm-101.homelab.local
  pricing: {hourlyRate: 0.04, podRate: 0.001}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  power:
    # This stops a VM that ignores three shutdowns. To leave it on instead, remove this and `cut`.
    allowPowerCut: true
    http:
      secretName: proxmox
      # Unless Proxmox has a public certificate, paste its /etc/pve/pve-root-ca.pem:
      # caBundle: |
      #   -----BEGIN CERTIFICATE-----
      #   ...
      headers:
        Authorization: PVEAPIToken=power@pve!autoscaler=${token}
      startup:
        url: https://pve.homelab.local:8006/api2/json/nodes/pve/qemu/101/status/start
      shutdown:
        url: https://pve.homelab.local:8006/api2/json/nodes/pve/qemu/101/status/shutdown
      cut:
        url: https://pve.homelab.local:8006/api2/json/nodes/pve/qemu/101/status/stop
      state:
        url: https://pve.homelab.local:8006/api2/json/nodes/pve/qemu/101/status/current
        field: data.status
        onValue: running
        offValue: stopped
