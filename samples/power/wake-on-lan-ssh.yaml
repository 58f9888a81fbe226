# A machine with no BMC, which is woken by Wake-on-LAN and shut down over SSH. Enable Wake-on-LAN in
# its firmware and on its network card, and give the SSH user this line in sudoers:
#   power ALL=(root) NOPASSWD: /usr/bin/systemctl poweroff
# Then put that user's private key in a Secret:
#   kubectl -n homelab-autoscaler-system create secret generic power-ssh \
#     --from-file=ssh-privatekey=id_ed25519
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: desktop-01
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: desktop-01.homelab.local
  pricing: {hourlyRate: 0.04, podRate: 0.001}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  power:
    wakeOnLan:
      mac: "02:00:5e:10:00:01"
      # The broadcast address of the machine's subnet.
      address: 192.168.1.255
    ssh:
      host: desktop-01.homelab.local
      username: power
      secretName: power-ssh
      # Replace this with the output of: ssh-keyscan -t ed25519 desktop-01.homelab.local
      hostKey: desktop-01.homelab.local ssh-ed25519 AAAA...
