# A machine on a Shelly plug of the second generation or later, whose user is always admin. The
# machine is shut down over SSH, and the plug is switched off once its meter shows that the machine
# has stopped. Set the machine's firmware to boot when the power returns, since switching the plug
# on is what starts it. The SSH user needs the sudoers line in wake-on-lan-ssh.yaml. Create the two
# Secrets first:
#   kubectl -n homelab-autoscaler-system create secret generic mini-01-plug \
#     --from-literal=password=...
#   kubectl -n homelab-autoscaler-system create secret generic power-ssh \
#     --from-file=ssh-privatekey=id_ed25519
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: mini-01
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: mini-01.homelab.local
  pricing: {hourlyRate: 0.04, podRate: 0.001}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  power:
    allowPowerCut: true
    http:
      username: admin
      secretName: mini-01-plug
      startup:
        method: GET
        url: http://mini-01-plug.homelab.local/rpc/Switch.Set?id=0&on=true
      cut:
        method: GET
        url: http://mini-01-plug.homelab.local/rpc/Switch.Set?id=0&on=false
      state:
        url: http://mini-01-plug.homelab.local/rpc/Switch.GetStatus?id=0
        field: output
        onValue: "true"
        offValue: "false"
      # Remove this if your Shelly does not measure power.
      meter:
        url: http://mini-01-plug.homelab.local/rpc/Switch.GetStatus?id=0
        field: apower
        # Above what the machine draws when it is shut down, and well below what it draws when idle.
        offBelowWatts: 4
    ssh:
      host: mini-01.homelab.local
      username: power
      secretName: power-ssh
      # Replace this with the output of: ssh-keyscan -t ed25519 mini-01.homelab.local
      hostKey: mini-01.homelab.local ssh-ed25519 AAAA...
