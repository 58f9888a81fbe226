# A machine that is suspended to RAM over SSH, and resumed by Wake-on-LAN. Enable Wake-on-LAN in its
# firmware and on its network card, for magic packets alone, and give the SSH user this line in
# sudoers:
#   power ALL=(root) NOPASSWD: /usr/bin/systemctl suspend
# Then put that user's private key in a Secret:
#   kubectl -n homelab-autoscaler-system create secret generic power-ssh \
#     --from-file=ssh-privatekey=id_ed25519
apiVersion: infra.homecluster.dev/v2alpha1
kind: Node
metadata:
  name: desktop-02
  namespace: homelab-autoscaler-system
  labels:
    group: workers
spec:
  kubernetesNodeName: desktop-02.homelab.local
  pricing: {hourlyRate: 0.04, podRate: 0.001}
  nodeLabels:
    topology.kubernetes.io/zone: basement
  power:
    wakeOnLan:
      mac: "02:00:5e:10:00:03"
      # The broadcast address of the machine's subnet.
      address: 192.168.1.255
    ssh:
      host: desktop-02.homelab.local
      username: power
      secretName: power-ssh
      command: sudo -n systemctl suspend
      # Replace this with the output of: ssh-keyscan -t ed25519 desktop-02.homelab.local
      hostKey: desktop-02.homelab.local ssh-ed25519 AAAA...
