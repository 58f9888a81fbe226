# A machine on a Tasmota plug with one relay and a web password. The machine is shut down over SSH,
# and the plug is switched off once its meter shows that the machine has stopped. Set the machine's
# firmware to boot when the power returns, since switching the plug on is what starts it. The SSH
# user needs the sudoers line in wake-on-lan-ssh.yaml. Create the two Secrets first:
#   kubectl -n homelab-autoscaler-system create secret generic mini-02-plug \
#     --from-literal=password=...
#   kubectl -n homelab-autoscaler-system create secret generic power-ssh \
#     --from-file=ssh-privatekey=id_ed25519
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: mini-02
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: mini-02.homelab.local
  pricing: {hourlyRate: 0.04, podRate: 0.001}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  power:
    allowPowerCut: true
    http:
      secretName: mini-02-plug
      startup:
        method: GET
        url: http://mini-02-plug.homelab.local/cm?user=admin&password=${password}&cmnd=Power%20On
      cut:
        method: GET
        url: http://mini-02-plug.homelab.local/cm?user=admin&password=${password}&cmnd=Power%20Off
      state:
        url: http://mini-02-plug.homelab.local/cm?user=admin&password=${password}&cmnd=Power
        # With several relays, use Power2 in the URLs and POWER2 here, for the second.
        field: POWER
        onValue: "ON"
        offValue: "OFF"
      # Remove this if your plug does not measure power. Calibrate one that does.
      meter:
        url: http://mini-02-plug.homelab.local/cm?user=admin&password=${password}&cmnd=Status%2010
        field: StatusSNS.ENERGY.Power
        # Above what the machine draws when it is shut down, and well below what it draws when idle.
        offBelowWatts: 4
    ssh:
      host: mini-02.homelab.local
      username: power
      secretName: power-ssh
      # Replace this with the output of: ssh-keyscan -t ed25519 mini-02.homelab.local
      hostKey: mini-02.homelab.local ssh-ed25519 AAAA...
