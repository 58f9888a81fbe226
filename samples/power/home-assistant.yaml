# A machine on any plug that Home Assistant has as a switch, with a long-lived access token. The
# machine is shut down over SSH, and the plug is switched off once its meter shows that the machine
# has stopped. Set the machine's firmware to boot when the power returns, since switching the plug
# on is what starts it. The SSH user needs the sudoers line in wake-on-lan-ssh.yaml. Create the two
# Secrets first:
#   kubectl -n homelab-autoscaler-system create secret generic home-assistant \
#     --from-literal=token=...
#   kubectl -n homelab-autoscaler-system create secret generic power-ssh \
#     --from-file=ssh-privatekey=id_ed25519
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: mini-03
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: mini-03.homelab.local
  pricing: {hourlyRate: 0.04, podRate: 0.001}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  power:
    allowPowerCut: true
    http:
      secretName: home-assistant
      headers:
        Authorization: Bearer ${token}
        Content-Type: application/json
      startup:
        url: http://home-assistant.homelab.local:8123/api/services/switch/turn_on
        body: '{"entity_id": "switch.mini_03"}'
      cut:
        url: http://home-assistant.homelab.local:8123/api/services/switch/turn_off
        body: '{"entity_id": "switch.mini_03"}'
      state:
        url: http://home-assistant.homelab.local:8123/api/states/switch.mini_03
        field: state
        onValue: "on"
        offValue: "off"
      # The plug's power sensor, whose unit must be W and not kW. Remove this if it has none, or if
      # the sensor takes more than 15 seconds to follow a change.
      meter:
        url: http://home-assistant.homelab.local:8123/api/states/sensor.mini_03_power
        field: state
        # Above what the machine draws when it is shut down, and well below what it draws when idle.
        offBelowWatts: 4
    ssh:
      host: mini-03.homelab.local
      username: power
      secretName: power-ssh
      # Replace this with the output of: ssh-keyscan -t ed25519 mini-03.homelab.local
      hostKey: mini-03.homelab.local ssh-ed25519 AAAA...
